"""From raw rows to the features that the kernel sees."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from widemargin.errors import InputError
from widemargin.kernels.matrix import Doubles, Matrix, as_matrix, is_dense, to_dense
from widemargin.model.schema import Column, Schema


@dataclass(frozen=True, eq=False)
class Inputs:
    """feature = (raw − shift) × scale."""

    schema: Schema
    shift: Doubles | None = None
    scale: Doubles | None = None

    @classmethod
    def plain(cls, width: int, names: Sequence[str] | None = None) -> Self:
        """Numbers that are used as they are."""
        if names is None:
            return cls(Schema("array", width))
        return cls(Schema("table", width, tuple(Column(str(name)) for name in names)))

    @classmethod
    def restore(cls, schema: Schema, arrays: dict[str, NDArray[Any]]) -> Self:
        """The inverse of `arrays`, for a file that is not trusted. Raises ValueError."""
        if not arrays.keys() <= {"shift", "scale"} or any(a.shape != (schema.width,) for a in arrays.values()):
            raise ValueError("the scaling does not match the schema")
        return cls(schema, **arrays)

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {name: array for name, array in (("shift", self.shift), ("scale", self.scale)) if array is not None}

    @property
    def feature_count(self) -> int:
        return self.schema.width

    def features(self, rows: Any) -> Matrix:
        """An array, a sparse matrix or a data frame as finite features."""
        if self.schema.columns and hasattr(rows, "columns"):
            rows = rows[[column.name for column in self.schema.columns]]
        rows = rows if issparse(rows) else np.asarray(rows)
        if rows.ndim != 2 or rows.shape[1] != self.schema.width:
            raise InputError(f"expected rows of {self.schema.width} values, but got shape {rows.shape}")
        matrix = as_matrix(rows)
        if not np.isfinite(matrix if is_dense(matrix) else matrix.data).all():
            raise InputError("the rows hold NaN or infinity")
        if self.shift is not None:
            matrix = to_dense(matrix) - self.shift
        return matrix if self.scale is None else as_matrix(matrix * self.scale)
