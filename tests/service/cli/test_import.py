"""`widemargin import`, for scikit-learn's files."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
import skops.io
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import dump_svmlight_file
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, OneHotEncoder
from sklearn.svm import SVC

import widemargin
from tests.interop.pipelines import table, target
from widemargin_service.cli.main import run

ROWS, NEW = (each.replace({"colour": {"NA": "green"}}) for each in (table(90, 0), table(50, 1, is_new=True)))
LABELS = target(ROWS, 2)


def pipeline(estimator):
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), FunctionTransformer(np.log1p)), ["age", "income", "weight"]),
        (OneHotEncoder(handle_unknown="ignore"), ["colour", "size", "member"]),
        (TfidfVectorizer(), "note"),
    )
    return make_pipeline(columns, SelectKBest(k=15), estimator).fit(ROWS, LABELS)


@pytest.fixture
def convert(tmp_path, capsys):
    def convert(path, *options, status=0):
        assert run(["import", str(path), "--out", str(tmp_path / "m.wm"), *map(str, options)]) == status
        assert (tmp_path / "m.wm").exists() == (status == 0)
        return capsys.readouterr().err if status else widemargin.load(tmp_path / "m.wm")

    return convert


@pytest.mark.parametrize(
    "estimator",
    [
        TunedThresholdClassifierCV(CalibratedClassifierCV(SVC(), ensemble=False, cv=2), cv=2),
        GridSearchCV(widemargin.SVC(), {"C": [1, 3]}, scoring="accuracy", cv=2),
    ],
)
def test_a_skops_file_with_reference_rows(estimator, convert, tmp_path):
    skops.io.dump(fitted := pipeline(estimator), tmp_path / "m.skops")
    ROWS.assign(label=LABELS).to_csv(tmp_path / "rows.csv", index=False)
    model = convert(tmp_path / "m.skops", "--reference", tmp_path / "rows.csv")
    assert model.predict(NEW).tolist() == fitted.predict(NEW).tolist()
    assert model.inputs.schema.columns[0].high == ROWS["age"].max()
    NEW.replace({"colour": {" red": "?!", "?": "??"}}).to_csv(new := tmp_path / "new.csv", index=False)
    assert run(["predict", str(tmp_path / "m.wm"), str(new), "--out", str(tmp_path / "out.csv")]) == 0
    expected = fitted.predict(pd.read_csv(new).fillna({"note": ""}))
    assert pd.read_csv(tmp_path / "out.csv")["prediction"].tolist() == expected.tolist()


@pytest.mark.parametrize("name", ["rows.svm", "rows.csv"])
def test_reference_rows_for_unnamed_columns(name, convert, tmp_path):
    rows = ROWS[["weight", "size"]].to_numpy()
    skops.io.dump(make_pipeline(MaxAbsScaler(), SVC()).fit(rows, LABELS), tmp_path / "m.skops")
    dump_svmlight_file(rows, LABELS == "b", str(tmp_path / "rows.svm"), zero_based=False)
    np.savetxt(tmp_path / "rows.csv", np.c_[rows, LABELS == "b"], delimiter=",")
    model = convert(tmp_path / "m.skops", "--reference", tmp_path / name)
    assert model.inputs.low.tolist() == pytest.approx(rows.min(axis=0))


def leave_a_mark(path):
    path.touch()


class Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return leave_a_mark, (self.path,)


@pytest.mark.parametrize("name", ["m.pkl", "m.joblib", "model", "m.skops"])
def test_a_pickle_is_never_loaded_unless_it_is_trusted(name, convert, tmp_path):
    (tmp_path / name).write_bytes(pickle.dumps(Marker(tmp_path / "mark")))
    assert ("not a skops file" if name == "m.skops" else "--trust-pickle") in convert(tmp_path / name, status=2)
    assert not (tmp_path / "mark").exists()


def test_a_skops_file_holds_only_trusted_types(convert, tmp_path):
    fitted = SVC().fit(ROWS[["weight"]], LABELS)
    fitted.extra = leave_a_mark
    skops.io.dump(fitted, tmp_path / "m.skops")
    message = convert(tmp_path / "m.skops", "--trust-pickle", status=2)
    assert "leave_a_mark" in message and "--trust" in message
    assert convert(tmp_path / "m.skops", "--trust", f"{__name__}.leave_a_mark").record.kind == "svc"


@pytest.mark.parametrize(("name", "dump"), [("m.joblib.gz", joblib.dump), ("m.skops", skops.io.dump)])
def test_provenance_names_the_version_that_trained_the_model(name, dump, convert, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sklearn.base, "__version__", "1.2.3")
        dump(pipeline(SVC()), tmp_path / name)
    assert convert(tmp_path / name, "--trust-pickle").record.provenance == {"imported_from": "scikit-learn 1.2.3"}


def test_a_calibration_that_this_version_would_misread_is_refused(convert, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sklearn.base, "__version__", "1.9.1")
        for name, estimator in ("probabilities", LogisticRegression()), ("scores", SVC()):
            joblib.dump(pipeline(CalibratedClassifierCV(estimator, ensemble=False, cv=2)), tmp_path / f"{name}.joblib")
    assert "works differently" in convert(tmp_path / "probabilities.joblib", "--trust-pickle", status=2)
    assert convert(tmp_path / "scores.joblib", "--trust-pickle").record.kind == "svc"


def test_faults(convert, tmp_path):
    joblib.dump({"model": 1}, path := tmp_path / "m.joblib")
    assert "dict (from builtins) cannot be converted" in convert(path, "--trust-pickle", status=2)
    assert "for LIBSVM files" in convert(path, "--trust-pickle", "--zero-based", status=2)
    path.write_bytes(path.read_bytes()[:9])
    assert "cannot be loaded" in convert(path, "--trust-pickle", status=2)
    assert "absent.pkl" in convert(tmp_path / "absent.pkl", status=2)
