"""The one trained model, and the one prediction path behind the estimators, the command line and the server."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from widemargin.atomic import atomic_writer
from widemargin.errors import InputError
from widemargin.kernels.binding import PickledByFields
from widemargin.kernels.expansion import Expansion
from widemargin.kernels.matrix import Doubles, Indexes, Matrix
from widemargin.kernels.threads import parallel_map, thread_count
from widemargin.model import file
from widemargin.model.decision import Decision
from widemargin.model.inputs import Inputs
from widemargin.model.record import Record
from widemargin.model.shortcut import Shortcut, shortcut

_OUTPUTS_PER_SLICE = 1 << 18
_VALUES_PER_SLICE = 1 << 17
_LARGEST_ANSWER = 1e300


class Wanted(NamedTuple):
    """What to compute beside the predictions."""

    scores: bool = False
    probabilities: bool = False
    margins: bool = False


_PREDICTIONS, _SCORES, _PROBABILITIES = Wanted(), Wanted(scores=True), Wanted(probabilities=True)


class Answer(msgspec.Struct, gc=False):
    predictions: NDArray[Any]
    positions: Indexes | None
    """Each prediction's position in `classes`; None for regression."""
    scores: Doubles | None
    probabilities: Doubles | None
    margins: Doubles | None
    """The functional margin of the predicted class, so below 1 inside the margin. None but for classification."""


@dataclass(frozen=True, eq=False, repr=False)
class Model(PickledByFields):
    """Raw rows → `inputs` → features → `expansion` → outputs → `decision` → answers."""

    inputs: Inputs
    expansion: Expansion
    decision: Decision
    record: Record

    def __repr__(self) -> str:
        vectors = self.record.support_vectors
        return f"<Model {self.record.kind}, {self.expansion.kernel.name} kernel, {vectors} support vectors>"

    @property
    def classes(self) -> NDArray[Any]:
        return self.decision.labels

    def predict(self, rows: Any, n_jobs: int | None = None) -> NDArray[Any]:
        """A label or a number for each row of an array, a sparse matrix or a data frame."""
        return self._answer_rows(rows, _PREDICTIONS, n_jobs).predictions

    def decision_function(self, rows: Any, n_jobs: int | None = None) -> Doubles:
        """One score for each row or, with more than two classes, for each row and class."""
        scores = self._answer_rows(rows, _SCORES, n_jobs).scores
        assert scores is not None
        return scores

    def predict_proba(self, rows: Any, n_jobs: int | None = None) -> Doubles:
        """A probability for each row and each of `classes`."""
        shares = self._answer_rows(rows, _PROBABILITIES, n_jobs).probabilities
        assert shares is not None
        return shares

    def outputs(self, features: Matrix, threads: int = 1, first_row: int = 0) -> Doubles:
        """The expansion's raw outputs, which must stay finite as they are scaled and summed."""
        outputs, peak = self.expansion.scores_and_peak(features, threads)
        if peak >= self._largest_output:
            row = first_row + int((np.abs(outputs) < self._largest_output).all(axis=1).argmin())
            raise InputError(f"row {row}: its values are so large that its score overflows")
        return outputs

    def answer(self, features: Matrix, wanted: Wanted, threads: int = 1) -> Answer:
        """Everything that is wanted, from one pass over the support vectors. `features` come from `inputs`."""
        if features.shape[0] <= self._slice_rows:
            return self._decide(self.outputs(features, threads), wanted)
        return self._answer_in_slices(features, wanted, threads)

    def _answer_rows(self, rows: Any, wanted: Wanted, n_jobs: int | None) -> Answer:
        if (outputs := self._shortcut(rows)) is not None:
            return self._decide(outputs, wanted)
        threads = thread_count(n_jobs)
        if type(rows) is np.ndarray and rows.ndim == 2 and rows.size > _VALUES_PER_SLICE:
            with suppress(InputError):  # It is raised again below, with the row's number in the whole array.
                return self._answer_array(rows, wanted, threads)
        return self.answer(self.inputs.features(rows), wanted, threads)

    def _answer_array(self, rows: NDArray[Any], wanted: Wanted, threads: int) -> Answer:
        """Each thread makes features of one slice at a time, so the array is never copied whole."""
        step = 48 * (1 + _VALUES_PER_SLICE // (48 * rows.shape[1]))

        def answer_slice(start: int) -> Answer:
            return self.answer(self.inputs.features(rows[start : start + step]), wanted, threads)

        return _joined(answer_slice, range(0, len(rows), step), threads)

    @cached_property
    def _shortcut(self) -> Shortcut:
        return shortcut(self.inputs, self.expansion, self._largest_output)

    @cached_property
    def _largest_output(self) -> float:
        return _LARGEST_ANSWER / max(1.0, abs(self.decision.target_scale))

    @cached_property
    def _slice_rows(self) -> int:
        return 48 + _OUTPUTS_PER_SLICE // len(self.expansion.intercepts)

    def _answer_in_slices(self, features: Matrix, wanted: Wanted, threads: int) -> Answer:
        def answer_slice(start: int) -> Answer:
            return self._decide(self.outputs(features[start : start + self._slice_rows], threads, start), wanted)

        return _joined(answer_slice, range(0, features.shape[0], self._slice_rows), threads)

    def _decide(self, outputs: Doubles, wanted: Wanted) -> Answer:
        decision = self.decision
        if wanted.probabilities and not decision.probability:
            raise InputError("this model has no probabilities; train it with probability=True or --probability")
        if decision.task == "regression":
            values = decision.scores(outputs)
            return Answer(values, None, values if wanted.scores else None, None, None)
        positions = decision.winners(outputs)
        return Answer(
            decision.labels[positions],
            positions,
            decision.scores(outputs) if wanted.scores else None,
            decision.probabilities(outputs) if wanted.probabilities else None,
            decision.margins(outputs, positions) if wanted.margins and decision.task == "classification" else None,
        )

    def to_bytes(self) -> bytes:
        return file.encode(self.inputs, self.expansion, self.decision, self.record)

    def save(self, path: str | os.PathLike[str], *, replace: bool = True) -> None:
        """Write the model file atomically. With `replace=False`, an existing file raises FileExistsError."""
        with atomic_writer(path, replace=replace) as stream:
            stream.write(self.to_bytes())


def _joined(answer_slice: Callable[[int], Answer], starts: range, threads: int) -> Answer:
    slices = map(msgspec.structs.astuple, parallel_map(answer_slice, starts, threads))
    joined: list[Any] = [None if parts[0] is None else np.concatenate(parts) for parts in zip(*slices, strict=True)]
    return Answer(*joined)


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model file. A damaged, truncated or newer file raises ModelFileError."""
    return Model(*file.read(path))
