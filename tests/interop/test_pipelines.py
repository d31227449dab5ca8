"""Whole pipelines. scikit-learn's own answers are the oracle."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, assume, given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.feature_selection import RFE, SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, Normalizer, OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.svm import SVC, SVR, LinearSVC

from tests.interop import pipelines
from tests.interop.pipelines import chain, table, target
from widemargin import InputError, from_sklearn, load
from widemargin.columns.statistics import InputStatistics
from widemargin.interop.libsvm_export import export_libsvm
from widemargin.interop.scikit_learn.checking import check_answers
from widemargin_service.inference.version import load_version

pytestmark = pytest.mark.filterwarnings("ignore")

ROWS, NEW = table(90, 0), table(50, 1, is_new=True)
LABELS = target(ROWS, 3)
WINE, CULTIVARS = load_wine(return_X_y=True)
NUMBERS = ["age", "income", "weight"]


def assert_converts(fitted, rows, reference=None):
    """Through a file, which the server must be willing to load."""
    with tempfile.TemporaryDirectory() as folder:
        from_sklearn(fitted, reference).save(path := Path(folder, "model.wm"))
        model = load_version("model", 1, path).model
    for method in "decision_function", "predict_proba", "predict":
        if hasattr(fitted, method):
            ours, theirs = getattr(model, method)(rows), getattr(fitted, method)(rows)
            if method == "predict" and len(model.classes):
                assert ours.tolist() == theirs.tolist()
            else:
                np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-6)
            np.testing.assert_array_equal(getattr(model, method)(rows[-1:]), ours[-1:])
    return model


def usual_columns(**encoding):
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    words = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(**encoding))
    return make_column_transformer((words, ["colour"]), (numbers, NUMBERS))


@pytest.mark.parametrize("task", pipelines.ESTIMATORS)
@settings(max_examples=50, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_random_pipelines(task, data):
    pipeline = clone(chain(data.draw(pipelines.preprocessors()), data.draw(pipelines.ESTIMATORS[task])))
    try:
        pipeline.fit(ROWS, target(ROWS, task))
    except ValueError as error:
        assume("makes constant predictions" not in str(error))  # Then there is no threshold to tune.
        raise
    assert_converts(pipeline, NEW, data.draw(st.sampled_from([None, ROWS])))


def test_the_usual_pipeline_needs_only_columns():
    model = assert_converts(make_pipeline(usual_columns(handle_unknown="ignore"), SVC()).fit(ROWS, LABELS), NEW)
    assert (model.inputs.schema.names, model.inputs.steps) == (("age", "colour", "income", "weight"), ())
    for rows in NEW.to_numpy(), NEW.to_numpy().tolist(), NEW[list(model.inputs.schema.names)].to_numpy():
        assert model.predict(rows).tolist() == model.predict(NEW).tolist()


@pytest.mark.parametrize("encoder", [OneHotEncoder(), OrdinalEncoder()])
def test_a_row_that_scikit_learn_refuses_is_refused(encoder):
    model = from_sklearn(make_pipeline(encoder, SVC()).fit(ROWS[["size"]], LABELS))
    for cell, expected in (7, "'7'"), (None, "a blank"):
        with pytest.raises(InputError, match=f"row 1, column 'size': expected one of .* but got {expected}"):
            model.predict([[1], [cell]])
    model = from_sklearn(make_pipeline(FunctionTransformer(np.log), SVC()).fit(WINE, CULTIVARS))
    with pytest.raises(InputError, match="row 1: one of its values has no log"):
        model.predict([WINE[0], -WINE[0]])


@pytest.mark.parametrize("container", [np.asarray, csr_array])
@pytest.mark.parametrize(
    "steps",
    [
        [Normalizer()],
        [SelectKBest(k=3), TfidfTransformer()],
        [RFE(LinearSVC(), step=4), Normalizer("max"), TruncatedSVD(3)],
        [FunctionTransformer(np.log1p), PCA(4, whiten=True)],
        [make_union(Normalizer("l1"), "passthrough", StandardScaler(with_mean=False))],
        [make_column_transformer((Normalizer(), slice(2, 5)), remainder="passthrough")],
    ],
)
def test_unnamed_columns(steps, container):
    rows = np.where(np.random.default_rng(0).random(WINE.shape) < 0.6, 0, WINE / WINE.mean(axis=0))
    model = assert_converts(
        make_pipeline(*steps, SVC()).fit(container(rows), CULTIVARS), container(rows * 1.1), container(rows)
    )
    assert model.inputs.schema.source == "array" and model.inputs.high.tolist() == rows.max(axis=0).tolist()


@pytest.mark.parametrize("marker", [np.nan, -1])
@pytest.mark.parametrize("add_indicator", [False, True])
def test_missing_values_in_an_array(marker, add_indicator):
    rows = np.where(np.random.default_rng(0).random(WINE.shape) < 0.1, marker, WINE)
    imputer = SimpleImputer(missing_values=marker, add_indicator=add_indicator)
    assert_converts(make_pipeline(imputer, StandardScaler(), SVC()).fit(rows, CULTIVARS), rows, rows)


@pytest.mark.parametrize(
    "imputer",
    [
        SimpleImputer(missing_values="NA", strategy="most_frequent", add_indicator=True),
        SimpleImputer(strategy="constant"),
    ],
)
def test_categories_in_an_array_of_objects(imputer):
    rows, new = (
        each.fillna({"colour": "NA"}).to_numpy() if imputer.add_indicator else each.to_numpy() for each in (ROWS, NEW)
    )
    columns = make_column_transformer(
        (make_pipeline(imputer, OneHotEncoder(handle_unknown="ignore")), [2]), (SimpleImputer(), [1])
    )
    assert_converts(make_pipeline(columns, SVC()).fit(rows, LABELS), new, rows)


def test_columns_of_which_only_the_blanks_matter():
    columns = make_column_transformer((MissingIndicator(), ["colour", "age"]), (SimpleImputer(), ["income"]))
    assert_converts(make_pipeline(columns, SVC()).fit(ROWS, LABELS), NEW, ROWS)


def test_columns_by_type_slice_and_mask_with_frames_between_steps():
    columns = make_column_transformer(
        (SimpleImputer(), make_column_selector(dtype_include="float")),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), slice("colour", "colour")),
        ("passthrough", ROWS.columns == "member"),
        verbose_feature_names_out=False,
    )
    second = make_column_transformer((StandardScaler(), ["income", "colour_red"]), remainder="passthrough")
    assert_converts(make_pipeline(columns, second, SVC()).set_output(transform="pandas").fit(ROWS, LABELS), NEW)


@pytest.mark.parametrize(
    "pipeline",
    [
        make_pipeline(TfidfVectorizer(), LinearSVC(fit_intercept=False)),
        make_pipeline(make_union(TfidfVectorizer(), TfidfVectorizer(analyzer="char")), SVC()),
        CalibratedClassifierCV(make_pipeline(TfidfVectorizer(min_df=5), LinearSVC())),
        OneVsRestClassifier(make_pipeline(TfidfVectorizer(), SVC())),
    ],
)
@pytest.mark.parametrize("classes", [2, 3])
def test_a_list_of_texts(pipeline, classes):
    model = assert_converts(pipeline.fit(ROWS["note"], target(ROWS, classes)), [*NEW["note"], ""], ROWS["note"])
    assert model.inputs.schema.names == ("text",)


def test_wrappers_around_whole_pipelines():
    linear, kernel = (
        make_pipeline(usual_columns(handle_unknown="ignore"), end) for end in (LogisticRegression(), SVC())
    )
    assert_converts(CalibratedClassifierCV(linear).fit(ROWS, LABELS), NEW)
    assert_converts(OneVsRestClassifier(kernel).fit(ROWS, LABELS), NEW)
    assert_converts(CalibratedClassifierCV(kernel, ensemble=False).fit(ROWS, LABELS), NEW)
    assert_converts(CalibratedClassifierCV(FrozenEstimator(kernel.fit(ROWS, LABELS))).fit(ROWS, LABELS), NEW)


@pytest.mark.parametrize("ensemble", [False, True])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("method", ["sigmoid", "isotonic", "temperature"])
@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        OneVsRestClassifier(LogisticRegression()),
        CalibratedClassifierCV(LinearSVC(), cv=2),
        SVC(gamma=0.1, probability=True, decision_function_shape="ovo", random_state=0),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_probabilities_are_recalibrated(estimator, method, classes, ensemble):
    calibrated = CalibratedClassifierCV(estimator, method=method, ensemble=ensemble, cv=2)
    fitted = make_pipeline(usual_columns(handle_unknown="ignore"), calibrated).fit(ROWS, target(ROWS, classes))
    assert_converts(fitted, NEW, ROWS).explain(NEW[:2])


@pytest.mark.parametrize(
    ("estimator", "named"),
    [
        (CalibratedClassifierCV(SVC()), "CalibratedClassifierCV .* different kernels.*ensemble=False"),
        (CalibratedClassifierCV(make_pipeline(StandardScaler(), SVC(gamma=1))), "ensemble of pipelines"),
        (make_pipeline(FunctionTransformer(np.tanh), SVC()), "FunctionTransformer .* tanh"),
        (make_pipeline(StandardScaler(), OneHotEncoder(), SVC()), "OneHotEncoder .* earlier step"),
        (make_pipeline(make_union(OneHotEncoder(), "passthrough"), SVC()), "column '1' .* numbers, categories"),
        (make_pipeline(make_union(SimpleImputer(missing_values=0), "passthrough"), SVC()), "missing_values=0"),
        (TransformedTargetRegressor(SVR(), func=np.sinh, inverse_func=np.arcsinh), "arcsinh"),
    ],
)
def test_refusals_name_the_cause(estimator, named):
    with pytest.raises(InputError, match=named):
        from_sklearn(estimator.fit(WINE, CULTIVARS))


@pytest.mark.parametrize("option", [{"tokenizer": str.split}, {"token_pattern": "(a+)+"}])
def test_a_vectorizer_with_code_of_its_own_is_refused(option):
    with pytest.raises(InputError, match=f"TfidfVectorizer .* {next(iter(option))}"):
        from_sklearn(make_pipeline(TfidfVectorizer(**option), SVC()).fit(ROWS["note"], LABELS))


def test_reference_rows_give_ranges_and_a_typical_row():
    model = from_sklearn(make_pipeline(usual_columns(), SVC()).fit(ROWS, LABELS), reference=ROWS)
    example = model.inputs.example_row()
    assert example.pop("colour") == "red" and example == pytest.approx(dict(ROWS[NUMBERS].median()), rel=1e-5)
    model.inputs.features(ROWS.assign(age=[1e9, *ROWS["age"][1:]]), statistics := InputStatistics())
    assert statistics.out_of_range == 1
    assert model.inputs.histograms[:, -1].tolist() == ROWS[list(model.inputs.schema.names)].isna().sum().tolist()


def test_reference_rows_catch_a_wrong_conversion():
    fitted = make_pipeline(StandardScaler(), SVC()).fit(WINE, CULTIVARS == 1)
    model = from_sklearn(fitted)
    with pytest.raises(InputError, match="decision_function differs"):
        check_answers(replace(model, inputs=replace(model.inputs, scale=1.1 * model.inputs.scale)), fitted, WINE, 0)
    fitted.predict = lambda rows: np.zeros(len(rows), bool)
    with pytest.raises(InputError, match="71 of 178 labels differ"):
        from_sklearn(fitted, WINE)


def test_steps_are_neither_exported_nor_trusted_in_a_file(tmp_path):
    model = from_sklearn(make_pipeline(PCA(2), SVC()).fit(WINE, CULTIVARS))
    with pytest.raises(InputError, match="PCA"):
        export_libsvm(model, tmp_path / "model.txt", tmp_path / "range.txt")
    (step,) = model.inputs.steps
    replace(model, inputs=replace(model.inputs, steps=(replace(step, matrix=step.matrix[:, 1:]),))).save(
        tmp_path / "m.wm"
    )
    with pytest.raises(InputError, match=r"steps\.0\.matrix has shape"):
        load(tmp_path / "m.wm")
