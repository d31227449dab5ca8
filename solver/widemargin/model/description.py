"""A model as JSON values, for `widemargin inspect` and the server's metadata."""

from typing import Any

import msgspec

from widemargin.model.model import Model


def describe(model: Model) -> dict[str, Any]:
    decision, expansion = model.decision, model.expansion
    return {
        **msgspec.to_builtins(model.record),
        "task": decision.task,
        "classes": list(decision.classes),
        "probabilities": decision.probability is not None,
        "label_by": decision.label_by,
        "kernel": expansion.kernel.name,
        "features": expansion.width,
        "stored_vectors": expansion.vectors.shape[0],
        "precision": "float32" if expansion.single_precision else "float64",
        "schema": msgspec.to_builtins(model.inputs.schema),
    }
