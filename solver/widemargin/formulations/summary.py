"""What a user can read off a fit: how well it was solved, and where the rows lie."""

import math
from collections.abc import Sequence

import numpy as np

from widemargin.formulations.canonical import Examples
from widemargin.formulations.parts import Part
from widemargin.model.record import Convergence, Margins


def convergence_of(parts: Sequence[Part]) -> Convergence:
    solutions = [part.machine.solution for part in parts]
    return Convergence(
        stop=next((solution.stop for solution in solutions if solution.stop != "converged"), "converged"),
        kkt_gap=max(float(solution.gap) for solution in solutions),
        objective=math.fsum(part.machine.objective for part in parts),
        iterations=sum(int(solution.steps) for solution in solutions),
    )


def margins_of(examples: Examples, parts: Sequence[Part], tolerance: float, is_tube: bool) -> Margins:
    machines = [part.machine for part in parts]
    copies = examples.copies[np.concatenate([part.members for part in parts])]
    excess = np.concatenate([machine.excess for machine in machines])
    width = max(tolerance * machines[0].tolerance_factor, *(machine.score_gap for machine in machines))
    violating, clear = int(copies[excess > width].sum()), int(copies[excess < -width].sum())
    squared_norm = max(machine.squared_norm for machine in machines)
    duality_gap = math.fsum(machine.duality_gap for machine in machines)
    return Margins(
        geometric_margin=squared_norm**-0.5 if squared_norm > 0 else None,
        primal_objective=duality_gap - math.fsum(machine.objective for machine in machines),
        duality_gap=duality_gap,
        rows_on=int(copies.sum()) - violating - clear,
        rows_inside=clear if is_tube else violating,
        rows_beyond=violating if is_tube else clear,
        epsilon=float(machines[0].epsilon) if is_tube else None,
    )
