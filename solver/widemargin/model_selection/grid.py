"""The candidates of a search, as paths. Along a path only the regularisation changes, so each fit can start warm."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from widemargin.errors import InputError
from widemargin.estimators.kinds import KINDS
from widemargin.formulations.canonical import unmerged
from widemargin.formulations.gamma import scaled_gamma
from widemargin.kernels.functions import KERNEL_PARAMETERS, KERNELS
from widemargin.model_selection.folds import TrainingSet

type Values = Mapping[str, Sequence[Any]]

_MOST_CANDIDATES = 100_000
_FALLS_TO_WEAKEN = ("nu", "alpha")
_DEFAULTS: Values = {
    "C": [4.0**power for power in range(-2, 8)],
    "alpha": [4.0**power for power in range(-7, 4)],
    "nu": [0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8],
    "max_iter": [1, 4, 16, 64, 256, 1000],
    "degree": [2, 3],
}
_EPSILON_FACTORS = (0.01, 0.03, 0.1, 0.2, 0.4)
"""These multiply the target's standard deviation."""


class Path(NamedTuple):
    """One kernel, and a position on each of that kernel's axes."""

    kernel_number: int
    position: tuple[int, ...]


class _KernelGrid(NamedTuple):
    axes: Values
    centre: tuple[int | None, ...]
    """Where the search starts on each axis. None for values with no order, which are all tried."""


class Grid:
    """`values` lists what to try for some parameters. With `complete`, the others get default lists."""

    def __init__(self, estimator: Any, values: Values, training_set: TrainingSet, complete: bool) -> None:
        current, kind = estimator.get_params(), KINDS[estimator.kind]
        for name, listed in values.items():
            if name not in current:
                raise InputError(f"{kind.name} has no parameter {name}")
            if not len(listed):
                raise InputError(f"the grid lists no value for {name}")
        (features, _, weight), spread = training_set.rows, training_set.rows.spread
        examples, typical = unmerged(features, np.zeros(len(weight)), weight), {**current, "epsilon": 0.1 * spread}
        kernel_grids, gammas = [], []
        for kernel in dict.fromkeys(values.get("kernel", [current.get("kernel", "linear")])):
            if kernel not in KERNELS:
                raise InputError(f"a search needs one of the kernels {', '.join(KERNELS)}, not {kernel!r}")
            gammas.append(scaled_gamma(kernel, examples))
            defaults = _default_values(kernel, gammas[-1], spread)
            searched = (*kind.searched, *KERNELS[kernel].parameters) if complete else ()
            unused = set(KERNEL_PARAMETERS) - set(KERNELS[kernel].parameters)
            axes = {name: defaults[name] for name in searched} | dict(values)
            axes = {name: _in_order(listed) for name, listed in axes.items() if name not in unused}
            kernel_grids.append(axes | ({"kernel": [kernel]} if "kernel" in current else {}))

        name = kind.searched[0]
        along, *_ = (axes.pop(name, []) for axes in kernel_grids)  # Every kernel has the same list.
        self.steps: list[dict[str, Any]] = [{name: value} for value in along] or [{}]
        """From the strongest regularisation to the weakest."""
        if name in _FALLS_TO_WEAKEN:
            self.steps.reverse()
        self.usual_step = (nearest([step[name] for step in self.steps], typical[name]) if along else 0) or 0
        self._kernel_grids = [
            _KernelGrid(
                axes, tuple(nearest(listed, (typical | {"gamma": gamma})[name]) for name, listed in axes.items())
            )
            for axes, gamma in zip(kernel_grids, gammas, strict=True)
        ]
        self.size = len(self.steps) * sum(int(np.prod([len(v) for v in axes.values()])) for axes in kernel_grids)
        if self.size > _MOST_CANDIDATES:
            raise InputError(f"the grid has {self.size:,} candidates, over the limit of {_MOST_CANDIDATES:,}")

    def parameters(self, path: Path) -> dict[str, Any]:
        axes = self._kernel_grids[path.kernel_number].axes
        return {name: listed[place] for (name, listed), place in zip(axes.items(), path.position, strict=True)}

    def first_paths(self) -> Iterator[Path]:
        for number, (axes, centre) in enumerate(self._kernel_grids):
            places = (range(len(v)) if c is None else (c,) for v, c in zip(axes.values(), centre, strict=True))
            yield from (Path(number, position) for position in product(*places))

    def neighbours(self, path: Path, is_best: bool) -> Iterator[Path]:
        """Any path may lead on to the next γ. The other parameters matter less, so only the best path varies those."""
        axes, centre = self._kernel_grids[path.kernel_number]
        places = zip(axes, path.position, centre, strict=True)
        is_central = all(name == "gamma" or start in (None, place) for name, place, start in places)
        for axis, (name, listed) in enumerate(axes.items()):
            if not (is_best or (name == "gamma" and is_central)):
                continue
            for place in (path.position[axis] + 1, path.position[axis] - 1):
                if 0 <= place < len(listed):
                    yield Path(path.kernel_number, (*path.position[:axis], place, *path.position[axis + 1 :]))


def _default_values(kernel: str, gamma: float, spread: float) -> Values:
    return {
        **_DEFAULTS,
        "gamma": [float(f"{gamma * 4.0**power:.3g}") for power in KERNELS[kernel].searched_gammas],
        "epsilon": [float(f"{spread * factor:.3g}") for factor in _EPSILON_FACTORS],
        "coef0": [KERNELS[kernel].searched_coef0],
    }


def is_ordered(listed: Sequence[Any]) -> bool:
    return all(isinstance(value, Real) and not isinstance(value, bool) for value in listed)


def _in_order(listed: Sequence[Any]) -> list[Any]:
    plain = [value.item() if isinstance(value, np.generic) else value for value in listed]
    return sorted(set(plain)) if is_ordered(plain) else plain


def nearest(listed: Sequence[Any], typical: Any) -> int | None:
    if not is_ordered([*listed, typical]):
        return None
    values = np.array(listed, np.float64)
    with np.errstate(all="ignore"):  # C may be infinite.
        distances = np.log(values / typical) if min(values.min(), typical) > 0 else values - typical
    return int(np.abs(distances).argmin())
