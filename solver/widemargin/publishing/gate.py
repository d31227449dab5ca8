"""What a new version must show against the one that is being served. Each check returns its objection, or None."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.columns.histograms import BINS, count_bins, stability_index
from widemargin.formulations.canonical import row_hashes
from widemargin.kernels.matrix import Doubles, Matrix
from widemargin.model.model import Model
from widemargin.model.outputs import available_outputs
from widemargin.model_selection.observed import UNSEEN, Observed, observe
from widemargin.model_selection.scores import SCORES, Score
from widemargin.publishing.comparison import Comparison, against_record, paired
from widemargin.runtime.threads import thread_count
from widemargin.text import listed

AFRESH = "to start afresh, pass `new_schema=True`"
ANYWAY = "to publish all the same, pass `allow_worse=True`"

_FEWEST_PAIRED_ROWS = 30
_LARGE_DRIFT = 1.0
_REVERSED_AUC = 0.3
_ABOUT_THE_POSITIVE_CLASS = "precision", "recall", "average_precision"


@dataclass(frozen=True)
class Gate:
    number: int
    served: Model
    trained_on: NDArray[np.uint64] | None
    """The hashes of the served version's training rows, as its own features, if they are known."""
    notes: list[str] = field(default_factory=list)
    """For the user. The checks add to them."""

    def __str__(self) -> str:
        return f"version {self.number}"

    @property
    def positive(self) -> int | None:
        """None if it never chose one. Older files do not record the choice, but a precision or a 0 shows it."""
        positive, provenance = self.served.decision.positive, self.served.record.provenance
        has_precision = any("precision" in provenance.get(part, ()) for part in ("test", "cv", "holdout"))
        return positive if "positive" in provenance or has_precision or positive == 0 else None

    def check_classes(self, classes: Sequence[Any]) -> str | None:
        before = self.served.decision.classes
        if self.served.decision.task != "classification" or _as_answered(classes) == _as_answered(before):
            return None
        return f"the classes changed: {self} has {listed(before)}, and this data {listed(classes)}; {AFRESH}"

    def check_rows(self, rows: int) -> str | None:
        if 2 * rows >= (before := self.served.record.training_rows or 0):
            return None
        return f"the rows fell by more than half, from {before:,} in {self} to {rows:,}; {ANYWAY}"

    def check_outputs(self, model: Model) -> str | None:
        lost = [name for name in available_outputs(self.served) if name not in available_outputs(model)]
        return f"callers of {self} can ask for {listed(lost)}, which this model lacks; {ANYWAY}" if lost else None

    def check_values(self, values: Doubles) -> str | None:
        """Without names, a change in the order of columns shows only in their values."""
        inputs, counts = self.served.inputs, np.zeros((values.shape[1], BINS))
        if inputs.histograms is None:
            return None
        count_bins(values, inputs.histograms, counts)
        drifted = (stability_index(inputs.histograms, counts) > _LARGE_DRIFT).nonzero()[0]
        moved = [inputs.schema.name(int(position)) for position in drifted]
        change = f"the values of {listed(moved, 5)} are very unlike those that {self} was trained on"
        if len(moved) > 1 and (inputs.schema.is_numbered or inputs.schema.source == "array"):
            return f"{change}, and with no header the columns may have changed places; {ANYWAY}"
        if moved:
            self.notes.append(f"{change}; if their units changed, callers must change too")
        return None

    def check_score(self, score: Score, observed: Observed, features: Matrix | None, is_test: bool) -> str | None:
        """`observed` is the new model on held-out rows, and `features` are those rows as the served version takes them.

        A paired test finds a worse model. It cannot find worse data, such as shuffled labels, on which both models
        fail alike, so the score is also held against the one that the served version recorded.
        """
        provenance = self.served.record.provenance
        recorded = provenance.get("test" if is_test else "cv") or provenance.get("test") or provenance.get("cv") or {}
        if observed.positive not in (None, self.served.decision.positive):
            recorded = {name: value for name, value in recorded.items() if name not in _ABOUT_THE_POSITIVE_CLASS}
        old, side_by_side = None, []
        if features is not None:
            old = observe(self.served, features, observed.truth, observed.weight, thread_count(None))
            side_by_side = self._paired(score, observed, old, features, is_test, recorded)
        findings = [(each, f"for {self}, on {each.rows:,} rows that neither was trained on") for each in side_by_side]
        findings += [(each, f"that {self} recorded") for each in against_record(score, observed, recorded)]
        for comparison, basis in findings:
            if comparison.verdict == "worse":
                return f"it scores worse beyond noise: its {comparison} {basis}; {ANYWAY}"
        if old is not None and (objection := self._check_target(old, recorded)):
            return objection
        if findings:
            self.notes.append("the new model's {} {}".format(*findings[0]))
        else:
            self.notes.append(
                f"the scores were not compared: {self} recorded none, and may have been trained on these rows"
            )
        return None

    def _check_target(self, old: Observed, recorded: dict[str, Any]) -> str | None:
        """A model learns swapped labels or new units just as well, so they show only in the served version's score."""
        if len(self.served.decision.classes) > 2:
            return self._check_many_labels(old, recorded)
        is_regression = self.served.decision.task == "regression"
        for fall in against_record(SCORES["r2" if is_regression else "roc_auc"], old, recorded):
            finding = f"on these rows, {self}'s {fall} that it recorded"
            if fall.verdict == "worse" and is_regression and fall.value < 0:
                self.notes.append(f"{finding}; if the target's units changed, callers must change too")
            elif fall.verdict == "worse" and not is_regression and fall.value < _REVERSED_AUC:
                return f"the two labels seem to have changed places: {finding}; {ANYWAY}"
        return None

    def _check_many_labels(self, old: Observed, recorded: dict[str, Any]) -> str | None:
        """Labels changed places if the served version's score fell, and renaming its answers wins the score back."""
        classes, score = self.served.decision.classes, SCORES["balanced_accuracy"]
        fall = next(against_record(score, old, recorded), None)
        if fall is None or fall.verdict != "worse":
            return None
        from scipy.optimize import linear_sum_assignment  # Slow to import, and few jobs get this far.

        confusion, known = np.zeros((len(classes), len(classes))), old.take((old.truth != UNSEEN).nonzero()[0])
        shares = known.weight / np.bincount(known.truth, known.weight)[known.truth]
        np.add.at(confusion, (known.predictions, known.truth), shares)
        _, renaming = linear_sum_assignment(confusion, maximize=True)
        renamed = old._replace(predictions=renaming[old.predictions])
        (gain,), (recovery,) = paired(score, renamed, old), against_record(score, renamed, recorded)
        if gain.verdict != "better" or recovery.verdict == "worse":
            return None
        moved = [label for at, label in enumerate(classes) if confusion[renaming == at, at] > confusion[at, at]]
        finding = f"on these rows, {self}'s {fall} that it recorded"
        return f"the labels {listed(moved)} seem to have changed places: {finding}; {ANYWAY}"

    def _paired(
        self, score: Score, observed: Observed, old: Observed, features: Matrix, is_test: bool, recorded: dict[str, Any]
    ) -> list[Comparison]:
        """On the rows that the served version was not trained on, since it would have the advantage on the others."""
        if self.trained_on is None:
            fresh = np.arange(len(observed.truth) if is_test else 0)
        else:
            fresh = (~np.isin(row_hashes(features), self.trained_on)).nonzero()[0]
        if len(fresh) < _FEWEST_PAIRED_ROWS:
            return []
        new, old = observed.take(fresh), old.take(fresh)
        # A row that was edited has a new hash. If the served version beats its own record, it has seen their like.
        if not is_test and any(each.verdict == "better" for each in against_record(score, old, recorded)):
            return []
        return list(paired(score, new, old))


def _as_answered(classes: Sequence[Any]) -> list[tuple[bool, Any]]:
    """True equals 1 in Python, but not in an answer."""
    return [(isinstance(label, bool), label) for label in classes]
