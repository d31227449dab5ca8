"""What every solver gives back, and may be given again as a warm start."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from widemargin.kernels.matrix import Doubles

type Stop = Literal["converged", "max_iter", "stalled", "unbounded", "no_margin"]


class Result(NamedTuple):
    point: Doubles
    """A dual's β. For a primal, a column for each output: weights or rows' coefficients, and last the constant's."""
    gap: Any
    steps: Any
    """Numbers or, from SMO, which takes several problems at once, arrays with an entry for each."""
    stop: Stop
    objective: float = math.nan
    """A primal's. That of a dual follows from its scores."""
    multipliers: Doubles = np.empty(0)
    """Lagrange's: for a dual, the bias of each group; for a primal, each row's, which is minus its loss's slope."""
    scores: Doubles = np.empty(0)
    """K β, for a dual."""
    squared_path: float = 0.0
    """Σ change² over all the updates that built the scores, which measures their rounding error."""
