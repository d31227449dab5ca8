"""Converting a pipeline that was saved with skops, joblib or pickle."""

import math
import re
import tempfile
import warnings
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import msgspec
import numpy as np
import sklearn
from sklearn.exceptions import InconsistentVersionWarning

from widemargin.errors import InputError, ModelFileError
from widemargin.interop.reference import with_reference
from widemargin.interop.scikit_learn.checking import check_answers
from widemargin.interop.scikit_learn.convert import from_sklearn
from widemargin.interop.scikit_learn.estimators import every_step, is_recalibrated
from widemargin.io.raw_rows import read_raw_rows
from widemargin.kernels.matrix import to_dense
from widemargin.model.model import Model, load
from widemargin.model.schema import Schema
from widemargin.text import listed

_MOST_DENSE_VALUES = 1 << 25
_TRUSTED = re.compile(
    r"""numpy\.(dtype|number) | scipy\.sparse\._csr\.csr_(array|matrix)
    | sklearn\.(
        calibration\._(CalibratedClassifier|SigmoidCalibration|TemperatureScaling)
      | compose\._column_transformer\.make_column_selector
      | feature_selection\._univariate_selection\.(chi2|f_classif|[fr]_regression)
      | feature_selection\._mutual_info\.mutual_info_(classif|regression)
      | metrics\._scorer\._(Curve|Multimetric|Passthrough)?Scorer
      | metrics\._(classification|ranking|regression)\.[a-z]\w+_(score|error|loss)
      | model_selection\._split\.[A-Z]\w*(Fold|Split|Out)
      | utils\._metadata_requests\.(Method)?MetadataRequest
    )
    | widemargin\.(
        estimators\.\w+\.((Nu|Linear)?SV[CR]|LSSVC|OneClassSVM|KernelRidge|KernelLogisticRegression|Perceptron)
      | columns\.number\.Number | kernels\.expansion\.Expansion | kernels\.functions\.Kernel
      | model\.(decision\.Decision|inputs\.Inputs|model\.Model|record\.(Record|Convergence|Margins)|schema\.Schema)
    )""",
    re.VERBOSE,
)
"""Beside skops' own list: what ordinary pipelines hold. These only store values or compute scores."""


class Imported(NamedTuple):
    model: Model
    notes: list[str]


def import_sklearn(
    path: Path,
    reference: Path | None = None,
    *,
    trust_pickle: bool = False,
    trust: Sequence[str] = (),
    tolerance: float = 0.0,
) -> Imported:
    """`trust` names more types that a skops file may hold."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fitted = _load_skops(path, trust) if zipfile.is_zipfile(path) else _load_pickle(path, trust_pickle)
    messages = (each.message for each in caught)
    others = {each.original_sklearn_version for each in messages if isinstance(each, InconsistentVersionWarning)}
    trained_with, notes = " and ".join(sorted(others)) or sklearn.__version__, []
    try:
        model = _validated(from_sklearn(fitted, tolerance=tolerance), path)
    except (AttributeError, KeyError) as error:
        if not others:
            raise
        problem = f"scikit-learn {sklearn.__version__} cannot read all that {trained_with} saved ({error})"
        raise InputError(f"{path}: {problem}; fit the pipeline again with this version") from None
    for version in others:
        _require_same_calibration(fitted, version, path)
    if others:
        notes.append(f"{path} was trained with scikit-learn {trained_with}, and read with {sklearn.__version__}")
    if reference is not None:
        rows = read_raw_rows(model.inputs, reference)
        if (theirs := _for_sklearn(rows, model.inputs.schema, fitted)) is None:
            notes.append("the answers were not checked, since scikit-learn needs pandas to take named columns")
        else:
            check_answers(model, fitted, theirs, tolerance)
        model = with_reference(model, rows)
    provenance = model.record.provenance | {"imported_from": f"scikit-learn {trained_with}"}
    return Imported(replace(model, record=msgspec.structs.replace(model.record, provenance=provenance)), notes)


def _require_same_calibration(fitted: Any, version: str, path: Path) -> None:
    """scikit-learn itself would give probabilities to curves that were fitted to scores, or the reverse."""
    for fold in (fold for step in every_step(fitted) for fold in getattr(step, "calibrated_classifiers_", ())):
        if is_recalibrated(fold.estimator, version) != is_recalibrated(fold.estimator, sklearn.__version__):
            problem = f"CalibratedClassifierCV works differently in scikit-learn {version} and {sklearn.__version__}"
            raise InputError(f"{path}: {problem}; import it with the first, or fit it again with the second")


def _validated(model: Model, path: Path) -> Model:
    """The file was not checked as a model file is, and compiled code checks no bounds."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(copy := Path(folder, "model.wm"))
        try:
            return load(copy)
        except ModelFileError as error:
            raise InputError(str(error).replace(str(copy), str(path))) from None


def _load_skops(path: Path, trust: Sequence[str]) -> Any:
    if not find_spec("skops"):
        raise InputError(f"reading {path} needs skops: pip install 'widemargin[skops]'")
    from skops import io

    data = path.read_bytes()
    try:
        types = io.get_untrusted_types(data=data)
        if not (untrusted := [name for name in types if name not in trust and not _TRUSTED.fullmatch(name)]):
            return io.loads(data, trusted=types)
    except Exception as error:  # Whatever a damaged file makes the library raise.
        raise InputError(f"{path} cannot be read as a skops file: {type(error).__name__}: {error}") from None
    raise InputError(f"{path} holds types that could run code: {listed(untrusted)}; name each safe one with `trust`")


def _load_pickle(path: Path, is_trusted: bool) -> Any:
    path.stat()
    if path.suffix.lower() == ".skops":
        raise InputError(f"{path} is not a skops file, which is a zip archive")
    if not is_trusted:
        raise InputError(
            f"loading {path} would run any code in it; pass `trust_pickle` if you trust where it came from"
        )
    try:
        return joblib.load(path)
    except Exception as error:  # A pickle can raise anything.
        raise InputError(f"{path} cannot be loaded: {type(error).__name__}: {error}") from None


def _for_sklearn(rows: Any, schema: Schema, fitted: Any) -> Any:
    """The rows in the container that the pipeline was fitted on, or None if that needs pandas and it is absent."""
    if not schema.columns:  # A pipeline that was fitted on dense rows may take no others.
        return to_dense(rows) if math.prod(rows.shape) <= _MOST_DENSE_VALUES else rows
    names = schema.file_columns or schema.names
    if not hasattr(fitted, "feature_names_in_") and schema.columns[0].role == "text" and not schema.is_numbered:
        return [text for (text,) in rows]
    whole = np.full((len(rows), len(names)), np.nan, object)
    whole[:, schema.locate(names)] = np.array(rows, object)
    if schema.is_numbered:
        return whole
    if not find_spec("pandas"):
        return None
    import pandas

    return pandas.DataFrame(whole, columns=names).infer_objects()
