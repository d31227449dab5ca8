"""Each of the solvers' branches runs on a problem that suits it, and leaves the optimum where it was."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn import svm
from sklearn.base import clone, is_classifier

from tests.oracles import class_data, dual_objective, features, kkt_gap, regression_data
from widemargin import SVC, SVR, LinearSVC, NuSVC, NuSVR
from widemargin.runtime.simd import MULTIPLIES_PAIRS
from widemargin.solvers.policy import Method, without


def narrow(rows=3000, **options):
    return class_data(rows, 5, **options)


def wide():
    X, y = class_data(2600, 6, noise=0.05)
    return X @ features(6, 160, seed=7) + 0.3 * features(2600, 160, seed=8), y


def unscaled():
    X, y = class_data(700, 4)
    return X * [1, 30, 1000, 1], y


def sparse():
    X, y = class_data(600, 900, density=0.1)
    return csr_array(X), y


def methods_of(estimator, X, y, capsys):
    estimator.set_params(verbose=True).fit(X, y)
    return capsys.readouterr().out.splitlines()[-1].removeprefix("methods: ").split(", ")


BRANCHES = {
    Method.SHRINKING: (SVC(C=10), narrow),
    Method.SINGLE: (SVC(C=10), narrow),
    Method.COARSE: (SVC(), wide),
    Method.ROW_CACHE: (SVC(), wide),
    Method.NEWTON: (SVC(kernel="poly", degree=2, gamma=1, C=1e6), lambda: narrow(500)),
    Method.MODEST_WORKING_SET: (SVC(gamma=5), narrow),
    Method.LOOKAHEAD: (SVC(), lambda: narrow(9000, noise=1.0)),
    Method.WHOLE_MATRIX: (SVC(), sparse),
    Method.SMALL_PROBLEMS: (SVC(), lambda: narrow(200)),
}


@pytest.mark.parametrize("method", BRANCHES, ids=lambda method: method.name)
def test_a_branch_runs_and_can_be_turned_off(method, capsys):
    if method is Method.COARSE and not MULTIPLIES_PAIRS:
        pytest.skip("this processor gains nothing from int16")
    estimator, (X, y) = clone(BRANCHES[method][0]), BRANCHES[method][1]()
    assert method in methods_of(estimator, X, y, capsys)
    assert kkt_gap(estimator, X, y) <= 2e-3
    objective, steps = estimator.objective_, int(estimator.n_iter_[0])
    if method is Method.NEWTON:  # SMO alone zigzags.
        with without(method, Method.INTERIOR_POINT), pytest.warns(match="terminated early"):
            estimator.set_params(max_iter=3 * steps).fit(X, y)
        return
    with without(method):
        assert method not in methods_of(estimator, X, y, capsys)
    assert estimator.objective_ == pytest.approx(objective, rel=1e-4)


@pytest.mark.parametrize(
    "estimator",
    [SVC(C=300), NuSVC(nu=0.2), SVR(C=30), NuSVR(C=30), SVR(C=300, loss="squared_epsilon_insensitive")],
    ids=repr,
)
def test_momentum_saves_steps_and_keeps_the_optimum(estimator, capsys):
    X, y = class_data(1500, 5, noise=1.0) if is_classifier(estimator) else regression_data(1000, 4, noise=0.3)
    assert Method.SMO_MOMENTUM in methods_of(estimator, X, y, capsys)
    assert kkt_gap(estimator, X, y) <= 2e-3
    assert abs(estimator.dual_coef_.sum()) <= 1e-12 * np.abs(estimator.dual_coef_).sum()
    with without(Method.SMO_MOMENTUM):
        plain = clone(estimator).fit(X, y)
    optimum = pytest.approx(dual_objective(plain, X, y), rel=1e-3 if estimator.kind == "nu-svc" else 1e-6)
    assert dual_objective(estimator, X, y) == optimum
    assert np.sum(estimator.n_iter_) < 0.6 * np.sum(plain.n_iter_)


def test_pairs_of_classes_of_a_few_hundred_narrow_rows_share_a_block(capsys):
    X, y = class_data(840, 5, classes=3)
    assert np.bincount(np.unique(y, return_inverse=True)[1]).min() > 384 / 2
    ours, theirs = (kind(C=10, tol=1e-6, decision_function_shape="ovo") for kind in (SVC, svm.SVC))
    assert Method.SMALL_PROBLEMS in methods_of(ours, X, y, capsys)
    np.testing.assert_allclose(ours.decision_function(X), theirs.fit(X, y).decision_function(X), atol=1e-3)


def test_a_fit_that_float32_cannot_finish_goes_on_in_float64(capsys):
    (X, y), estimator = unscaled(), SVC(kernel="linear", C=10)
    assert {Method.SINGLE, Method.DOUBLE_FALLBACK} <= set(methods_of(estimator, X, y, capsys))
    assert estimator.stop_reason_ == "converged" and kkt_gap(estimator, X, y) <= 2e-3
    assert Method.DOUBLE_FALLBACK not in methods_of(SVC(), *narrow(), capsys)


@pytest.mark.parametrize("estimator", [SVR(epsilon=0), NuSVR(), SVC(C=10)], ids=repr)
@pytest.mark.parametrize("decades", [2, 4])
def test_a_linear_kernel_on_unscaled_rows_jumps_to_an_interior_point(estimator, decades, capsys):
    X, y = (class_data if estimator.kind == "svc" else regression_data)(1700, 135, noise=1.0)
    X = X * np.logspace(0, decades, 135) + 50
    assert Method.INTERIOR_POINT in methods_of(estimator.set_params(kernel="linear"), X, y, capsys)
    assert estimator.stop_reason_ == "converged" and kkt_gap(estimator, X, y) <= 2e-3
    assert np.sum(estimator.n_iter_) < 1_000_000


def test_shrinking_is_the_callers_choice(capsys):
    assert Method.SHRINKING not in methods_of(SVC(C=10, shrinking=False), *narrow(), capsys)


def test_a_linear_model_names_its_methods_too(capsys):
    assert Method.COORDINATE_DESCENT in methods_of(LinearSVC(C=0.1), *sparse(), capsys)
    assert methods_of(LinearSVC(), *narrow(), capsys) == [Method.FACTORED_HESSIAN]
