"""What a model records of its origin. It holds no time or folder, so a rerun gives the same file."""

import hashlib
import os
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from widemargin.training.plan import TrainingPlan
from widemargin.training.preprocessing import TrainingData


def _data_identity(source: Any, data: TrainingData) -> dict[str, str]:
    """The file's SHA-256, as `sha256sum` gives it. For a pipe, a folder or a frame, it is that of the rows."""
    if isinstance(source, str | os.PathLike) and (path := Path(source)).is_file():
        with path.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256")
        return {"data": path.name.encode(errors="replace").decode(), "data_sha256": digest.hexdigest()}
    digest, matrix = hashlib.sha256(repr((data.schema, data.classes)).encode()), data.matrix
    arrays = [data.target, data.weights, *([] if matrix is None else [matrix.indptr, matrix.indices, matrix.data])]
    for cells in data.table:
        if cells.typed is None:
            digest.update(repr(cells.values()).encode())
        else:
            arrays.append(cells.typed.view(np.int64))
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return {"rows_sha256": digest.hexdigest()}


def provenance_of(source: Any, data: TrainingData, plan: TrainingPlan) -> dict[str, Any]:
    choices: dict[str, Any] = {"scale": data.scale, "seed": plan.seed}
    if len(data.classes) == 2:  # A decision always has a positive class, so it cannot show that one was chosen.
        choices["positive"] = data.classes[plan.positive_position(data)]
    return {**_data_identity(source, data), **choices, "widemargin": version("widemargin")}
