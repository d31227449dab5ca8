"""Look-ahead and segments, on working sets so small that a few thousand rows need both."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from tests.estimators.test_long_jobs import Killed, kill_after
from tests.oracles import class_data, kernel_matrix, kkt_gap, regression_data
from tests.solvers.test_policy import methods_of
from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from widemargin.estimators import progress
from widemargin.kernels.cpu.operator import TileOperator
from widemargin.solvers import policy
from widemargin.solvers.policy import Method, without

pytestmark = pytest.mark.filterwarnings("error")
BOTH = {Method.LOOKAHEAD, Method.SEGMENTS}
ESTIMATORS = [
    SVC(),
    SVC(kernel="linear"),
    SVC(loss="squared_hinge", kernel="laplacian", C=0.1),
    SVC(shrinking=False),
    NuSVC(nu=0.7),
    SVR(),
    NuSVR(),
    OneClassSVM(),
]


@pytest.fixture(autouse=True)
def small_working_sets(monkeypatch):
    monkeypatch.setattr(policy, "SMALLEST_WORKING_SET", 128)
    monkeypatch.setattr(policy, "LARGEST_WORKING_SET", 128)
    monkeypatch.setattr(policy, "_COST_OF_LOOKING_AHEAD", 1)
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_REPORTS", 0)


def data_for(estimator, rows=4000):
    """A third of the rows come again with another target, so that a row has up to four variables."""
    X, y = (regression_data if "svr" in estimator.kind else class_data)(rows, 5, noise=1.0)
    X[-rows // 3 :] = X[: -(-rows // 3)]
    return X, y


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_the_optimum_is_that_of_plain_rounds_on_any_number_of_threads(estimator, capsys, monkeypatch):
    estimator, (X, y) = clone(estimator), data_for(estimator)
    assert set(methods_of(estimator, X, y, capsys)) >= BOTH
    assert kkt_gap(estimator, X, y) <= 2e-3
    assert clone(estimator).set_params(n_jobs=1).fit(X, y).model_.to_bytes() == estimator.model_.to_bytes()
    for starts_early in (False, True):
        monkeypatch.setattr(policy.Policy, "outlasts_lead", lambda *_, answer=starts_early: answer)
        assert clone(estimator).fit(csr_array(X), y).model_.to_bytes() == estimator.model_.to_bytes()
    objective = estimator.objective_
    for method in BOTH:
        with without(method):
            assert method not in methods_of(estimator, X, y, capsys)
        assert estimator.objective_ == pytest.approx(objective, rel=1e-2 if estimator.kind == "nu-svc" else 1e-5)


@pytest.mark.parametrize("steps", [1, 150, 700, 1500])
def test_a_fit_that_is_cut_short_reports_the_gap_of_all_its_rows(steps):
    X, y = class_data(4000, 5, noise=1.0)
    with pytest.warns(ConvergenceWarning):
        fitted = SVC(max_iter=steps).fit(X, y)
    assert fitted.n_iter_[0] == steps
    assert fitted.kkt_gap_ == pytest.approx(kkt_gap(fitted, X, y), abs=2e-3)


@pytest.mark.parametrize("estimator", [SVC(), NuSVR(), SVR(loss="squared_epsilon_insensitive", C=0.1)], ids=repr)
@pytest.mark.parametrize("rounds", [2, 9, 30])
def test_a_checkpoint_holds_what_each_segment_has_missed(estimator, rounds, tmp_path):
    X, y = data_for(estimator, 3000)
    with pytest.raises(Killed), kill_after(rounds):
        estimator.fit_resumably(X, y, tmp_path, seconds=0)
    assert kkt_gap(estimator.fit_resumably(X, y, tmp_path), X, y) <= 2e-3


def test_saving_checkpoints_changes_nothing(tmp_path):
    X, y = data_for(SVC(), 3000)
    assert SVC().fit_resumably(X, y, tmp_path, seconds=0).model_.to_bytes() == SVC().fit(X, y).model_.to_bytes()


def test_segments_save_kernel_values(monkeypatch):
    counts, matmat = [], TileOperator.matmat
    monkeypatch.setattr(TileOperator, "matmat", lambda *a: counts.append(len(a[1]) * len(a[2])) or matmat(*a))
    X, y = class_data(12_000, 5, noise=1.0)
    SVC().fit(X, y)
    in_turns = sum(counts)
    with without(Method.LOOKAHEAD):
        SVC().fit(X, y)
    assert in_turns < 0.9 * (sum(counts) - in_turns)


@pytest.mark.parametrize(
    "estimator", [SVC(loss="squared_hinge", C=0.1), SVC(gamma=5), NuSVC(nu=0.7), OneClassSVM(nu=0.2)], ids=repr
)
def test_looking_ahead_costs_few_more_rounds(estimator):
    """Most variables are free in the first two. The others start with some rows at their bound and the rest at 0."""
    (X, y), ahead, plain = class_data(5000, 5, noise=1.0), [], []
    with progress.watching(ahead.append):
        estimator.fit(X, y)
    with progress.watching(plain.append), without(Method.LOOKAHEAD):
        estimator.fit(X, y)
    assert len(ahead) < 1.3 * len(plain)


def test_a_precomputed_matrix_is_read_once_a_round(capsys):
    X, y = class_data(1500, 5, noise=1.0)
    assert BOTH.isdisjoint(methods_of(SVC(kernel="precomputed"), kernel_matrix(X, X, "rbf", 0.2), y, capsys))


@pytest.mark.parametrize("estimator", [SVC(device="cuda"), NuSVR(device="cuda")], ids=repr)
def test_only_the_scores_that_a_round_reads_leave_the_gpu(estimator, cupy):
    (X, y), totals = data_for(estimator, 6000), []
    with progress.watching(lambda _: totals.append(sum(size for size in cupy.downloads if size < 100**2))):
        estimator.fit(X, y)
    assert kkt_gap(estimator, X, y) <= 2e-3
    assert np.diff(totals[:20]).max() < len(np.unique(X, axis=0)) / 3
