"""What a model records of its origin. It holds no time or folder, so a rerun gives the same file."""

import hashlib
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from widemargin.kernels.matrix import is_dense
from widemargin.training.plan import Plan
from widemargin.training.preprocessing import TrainingData


def _data_identity(path: Path, data: TrainingData) -> dict[str, str]:
    """The file's SHA-256, as `sha256sum` gives it. A pipe cannot be read twice, so there it is that of the rows."""
    if path.is_file():
        with path.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256")
        return {"data": path.name.encode(errors="replace").decode(), "data_sha256": digest.hexdigest()}
    digest, raw = hashlib.sha256(repr((data.schema, data.classes)).encode()), data.raw
    for array in (data.target, data.weights, *([raw] if is_dense(raw) else [raw.indptr, raw.indices, raw.data])):
        digest.update(np.ascontiguousarray(array).data)
    return {"rows_sha256": digest.hexdigest()}


def provenance_of(path: Path, data: TrainingData, plan: Plan) -> dict[str, Any]:
    return {**_data_identity(path, data), "scale": data.scale, "seed": plan.seed, "widemargin": version("widemargin")}
