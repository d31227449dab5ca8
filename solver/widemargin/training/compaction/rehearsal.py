"""An honest opponent. A model scores too well on its own training rows for a loss to be measured against it there.

So the search is rehearsed on an understudy: the same kind of model, trained again without the held-out rows.
"""

import warnings
from dataclasses import replace

from sklearn.exceptions import ConvergenceWarning

from widemargin.errors import InputError
from widemargin.model.model import Model
from widemargin.training.compaction.samples import Sample, found_among, stacked
from widemargin.training.kinds import KINDS

_SHARE_OF_VECTORS_IN_TRAINING_DATA = 0.9


def understudy_of(model: Model, fitted: Sample, held_out: Sample, threads: int) -> Model | None:
    """None if the rows are not the model's training rows, or its record does not say how to train it again."""
    record, vectors = model.record, model.expansion.vectors
    if record.kind not in KINDS or (record.convergence and not record.convergence.converged):
        return None
    if not record.parameters.keys() >= set(KINDS[record.kind].searched[:1]):  # A LIBSVM file does not keep C or ν.
        return None
    if fitted.target is None and model.decision.task != "novelty":
        return None
    seen = found_among(vectors, stacked(fitted.features, held_out.features))
    if len(seen) < _SHARE_OF_VECTORS_IN_TRAINING_DATA * vectors.shape[0]:
        return None

    estimator = KINDS[record.kind].estimator()
    settings = {name: float("inf") if value == "inf" else value for name, value in record.parameters.items()}
    settings["n_jobs"] = threads
    if isinstance(settings.get("class_weight"), dict):
        settings["class_weight"] = dict(enumerate(settings["class_weight"].values()))
    if record.margins and record.margins.epsilon is not None:
        settings["epsilon"] = record.margins.epsilon
    estimator.set_params(**{name: settings[name] for name in settings.keys() & estimator.get_params().keys()})
    with warnings.catch_warnings():
        warnings.simplefilter("error", ConvergenceWarning)
        try:
            expansion = estimator.fit(fitted.features, fitted.target, sample_weight=fitted.weight).model_.expansion
        except (InputError, ConvergenceWarning):  # Such as a ν that the remaining rows make infeasible.
            return None
    same_shape = len(expansion.intercepts) == len(model.expansion.intercepts) and expansion.vectors.shape[0] > 1
    return replace(model, expansion=expansion) if same_shape else None
