"""What the one fit gives all eleven kinds: paths, progress and cancellation."""

import numpy as np
import pytest
from sklearn.base import clone

from tests.oracles import class_data, regression_data
from widemargin import LSSVC, KernelLogisticRegression, KernelRidge, LinearSVC
from widemargin.estimators import progress
from widemargin.estimators.kinds import KINDS

pytestmark = pytest.mark.filterwarnings("ignore:The perceptron did not")

VARIANTS = [
    LinearSVC(loss="hinge"),
    LinearSVC(penalty="l1"),
    LinearSVC(multi_class="crammer_singer"),
    KernelRidge(),
    LSSVC(kernel="linear"),
    KernelLogisticRegression(kernel="linear"),
]
EVERY_KIND = pytest.mark.parametrize("estimator", [*(kind.estimator() for kind in KINDS.values()), *VARIANTS], ids=repr)
PATHS = {"C": [0.5, 2, 1], "alpha": [2, 0.5, 1], "nu": [0.5, 0.3, 0.4], "max_iter": [2, 8, 4]}


def data_for(estimator):
    return regression_data(1500, 4) if KINDS[estimator.kind].task == "regression" else class_data(1500, 4, classes=3)


def scores(fitted, X):
    return fitted.model_.expansion.scores(X)


@EVERY_KIND
def test_a_path_reaches_what_separate_fits_do(estimator):
    (X, y), name = data_for(estimator), KINDS[estimator.kind].searched[0]
    if estimator.kind == "nu-svc":  # Its objective is divided by the margin's square, so it errs by a few times `tol`.
        estimator = clone(estimator).set_params(tol=1e-4)
    steps = [{name: value} for value in PATHS[name]]
    for step, fitted in zip(steps, list(estimator.fit_path(X, y, steps)), strict=True):
        alone = clone(estimator).set_params(**step).fit(X, y)
        assert fitted.stop_reason_ == "converged"
        assert fitted.objective_ == pytest.approx(alone.objective_, rel=1e-3)
        np.testing.assert_allclose(scores(fitted, X), scores(alone, X), atol=0.02 * scores(alone, X).std())


@pytest.mark.parametrize("estimator", [KernelLogisticRegression(), LinearSVC(loss="hinge"), VARIANTS[1]], ids=repr)
def test_a_path_starts_warm(estimator):
    cold, warm = estimator.fit_path(*data_for(estimator), [{"C": 1}, {"C": 1.01}])
    assert warm.model_.record.convergence.iterations < cold.model_.record.convergence.iterations


@EVERY_KIND
def test_a_watcher_hears_of_a_fit_and_can_cancel_it(estimator, monkeypatch):
    def cancel(report):
        raise TimeoutError(report)

    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_REPORTS", 0)
    with progress.watching(cancel), pytest.raises(TimeoutError, match=r"gap .* \(goal"):
        clone(estimator).fit(*data_for(estimator))
