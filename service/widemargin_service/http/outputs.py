"""The outputs that a caller can ask for, under the same names in every protocol."""

from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

from widemargin.errors import InputError
from widemargin.model.model import Answer, Wanted
from widemargin.model.schema import listed, shown
from widemargin_service.models.version import Version
from widemargin_service.predictor import PLAIN


def arrays(answer: Answer, version: Version) -> dict[str, NDArray[Any]]:
    """The outputs that `answer` holds."""
    classes = version.model.classes if version.model.decision.classes else None
    every = {
        "predict": answer.predictions,
        "scores": answer.scores,
        "probabilities": answer.probabilities,
        "classes": classes,
    }
    return {name: array for name, array in every.items() if array is not None}


def wanted(names: Iterable[str], version: Version) -> Wanted:
    offered, asked = arrays(version.sample, version), list(names)
    for name in asked:
        if name not in offered:
            advice = "; train it with --probability" if name == "probabilities" and "classes" in offered else ""
            raise InputError(f"this model has no output {shown(name)}, only {listed(list(offered))}{advice}")
    return PLAIN._replace(scores="scores" in asked, probabilities="probabilities" in asked)
