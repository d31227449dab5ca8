"""What a user can read off a fit: how well it was solved, and where the rows lie."""

from collections.abc import Sequence

import numpy as np

from widemargin.formulations.batches import Batch, by_output
from widemargin.formulations.canonical import Examples
from widemargin.model.record import Convergence, Margins


def convergence_of(batches: Sequence[Batch]) -> Convergence:
    solutions = [batch.machine.solution for batch in batches]
    return Convergence(
        stop=next((solution.stop for solution in solutions if solution.stop != "converged"), "converged"),
        kkt_gap=float(np.concatenate([solution.gaps for solution in solutions]).max()),
        objective=float(by_output(batches, lambda batch: batch.machine.objective).sum()),
        iterations=int(np.concatenate([solution.steps for solution in solutions]).sum()),
    )


def margins_of(
    examples: Examples, batches: Sequence[Batch], tolerance: float, objective: float, is_tube: bool
) -> Margins:
    rows = violating = clear = 0
    squared_norm = duality_gap = 0.0
    for batch in batches:
        machine, copies = batch.machine, examples.copies[batch.members]
        width = max(tolerance * machine.tolerance_factor, machine.score_gap.max())
        rows += int(copies.sum())
        violating += int(copies @ (machine.excess > width))
        clear += int(copies @ (machine.excess < -width))
        squared_norm = max(squared_norm, float(machine.squared_norm.max()))
        duality_gap += float(machine.duality_gap.sum())
    return Margins(
        geometric_margin=squared_norm**-0.5 if squared_norm > 0 else None,
        primal_objective=duality_gap - objective,
        duality_gap=duality_gap,
        rows_on=rows - violating - clear,
        rows_inside=clear if is_tube else violating,
        rows_beyond=violating if is_tube else clear,
        epsilon=batches[0].machine.epsilon if is_tube else None,
    )
