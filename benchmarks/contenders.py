"""widemargin and its peers, each behind the same few methods. A `Runner` lives in a worker process."""

import ctypes
import gc
import pickle
import re
import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.metrics import accuracy_score, r2_score

from benchmarks import timing
from benchmarks.cases import Case, Split, narrow_csr
from benchmarks.kkt import Dual, kkt_gaps

PEER_CACHE_MB = 4000
_WARM_UP_ROWS = 200
_MODULES = {
    "widemargin": "widemargin",
    "oneDAL": "sklearnex.svm",
    "LIBSVM": "sklearn.svm",
    "onnxruntime": "sklearn.svm",
}


class Contender(NamedTuple):
    library: str
    container: str = "float64"
    sparse: bool = False
    avx2: bool = False

    def __str__(self) -> str:
        precision = f" {self.container}" if self.library == "oneDAL" else ""
        return self.library + precision + " CSR" * self.sparse + " AVX2" * self.avx2

    @property
    def environment(self) -> dict[str, str]:
        return {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"} if self.avx2 else {}

    def converted(self, rows: Any) -> Any:
        if self.container == "frame":
            return import_module("pandas").DataFrame(rows).add_prefix("x")
        if self.sparse:
            return narrow_csr(rows).astype(self.container)
        return np.asarray(rows.toarray() if issparse(rows) else rows, self.container)


def _status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


class Runner:
    """Converting the data to the contender's liking is never timed."""

    def load(self, contender: Contender, case: Case, split: Split) -> None:
        warnings.simplefilter("ignore", FutureWarning)
        self._contender, self._case, self._split = contender, case, split
        self._train_rows, self._test_rows = map(contender.converted, (split.train_rows, split.test_rows))
        generator = np.random.default_rng(0)
        self._weights = generator.uniform(0.2, 3, len(split.train_target)) if case.weighted else None
        self._order = generator.permutation(len(split.train_target))
        self._keep(self._fitted(self._sample(_WARM_UP_ROWS)))
        self._predict(self._test_rows[:16])

    def _sample(self, count: int) -> Any:
        """About `count` seeded row numbers, with every class among them."""
        target = self._split.train_target
        firsts = [] if self._case.is_regression else np.unique(target, return_index=True)[1]
        return np.union1d(self._order[:count], firsts).astype(np.int64)

    def _fitted(self, chosen: Any = None) -> Any:
        rows, target, weights = self._train_rows, self._split.train_target, self._weights
        if chosen is not None:
            rows = rows.iloc[chosen] if hasattr(rows, "iloc") else rows[chosen]
            target, weights = target[chosen], None if weights is None else weights[chosen]
        library = self._contender.library
        cache = {} if library == "widemargin" else {"cache_size": PEER_CACHE_MB}
        estimator = getattr(import_module(_MODULES[library]), self._case.estimator)(**self._case.parameters, **cache)
        return estimator.fit(rows, target, sample_weight=weights)

    def _keep(self, fitted: Any) -> None:
        self._estimator, self._predict = fitted, fitted.predict

    def fit(self) -> float:
        return timing.sample(lambda: self._keep(self._fitted()))

    def heat(self, row_count: int) -> float:
        """Seconds to fit a sample of the rows. That fit is not kept."""
        return timing.seconds(partial(self._fitted, self._sample(row_count)))

    def forget(self) -> None:
        """Give the last fit's memory back to the system, and start the peak afresh from what is left."""
        del self._estimator, self._predict
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        self._resident = _status_bytes("VmRSS")

    def growth(self) -> int:
        """The peak of resident bytes since `forget`, above what was resident then."""
        return _status_bytes("VmHWM") - self._resident

    def predict(self, row_count: int | None = None) -> float:
        """Seconds to predict all the test rows, or the first of them."""
        rows = self._test_rows if row_count is None else self._test_rows[:row_count]
        return timing.sample(partial(self._predict, rows))

    def predict_through_model(self) -> None:
        """From now on, skip the estimator's checks as a loaded model does."""
        self._predict = self._estimator.model_.predict

    def timed_score(self) -> tuple[float, float]:
        """Seconds to predict the test rows once, and their R² or accuracy."""
        start = time.perf_counter()
        predictions = self._predict(self._test_rows)
        seconds, metric = time.perf_counter() - start, r2_score if self._case.is_regression else accuracy_score
        return seconds, float(metric(self._split.test_target, predictions))

    def dual(self) -> Dual:
        return Dual.of(self._estimator)

    def kkt_gaps(self, duals: list[Dual]) -> list[float]:
        return kkt_gaps(self._case, self._split.train_rows, self._split.train_target, duals)

    def file_size(self) -> int:
        ours = self._contender.library == "widemargin"
        return len(self._estimator.model_.to_bytes() if ours else pickle.dumps(self._estimator))

    def adopt(self, dual: Dual) -> None:
        """Put another solver's fit in scikit-learn's estimator, so that predicting needs no wait for LIBSVM's fit."""
        fitted = self._estimator
        sign = -1 if len(getattr(fitted, "classes_", ())) == 2 else 1  # LIBSVM's own sign for two classes.
        coefficients = dual.dual_coef
        if self._contender.sparse:  # With its zeros stored.
            coefficients = narrow_csr(np.ones_like(coefficients))
            coefficients.data = dual.dual_coef.ravel()
        fitted.support_, fitted.support_vectors_ = dual.support, self._train_rows[dual.support].astype(np.float64)
        fitted._n_support = np.resize(dual.n_support, len(fitted._n_support))
        fitted.dual_coef_, fitted._dual_coef_ = coefficients, coefficients if sign > 0 else -coefficients
        fitted.intercept_, fitted._intercept_ = dual.intercept, sign * dual.intercept
        if self._contender.library == "onnxruntime":
            self._predict = _onnx_predictor(fitted, self._test_rows[:1])
        self._predict(self._test_rows[:1])


def _onnx_predictor(fitted: Any, example: Any) -> Callable[[Any], Any]:
    from onnxruntime import InferenceSession
    from skl2onnx import to_onnx

    options = {"zipmap": False} if hasattr(fitted, "classes_") else None
    session = InferenceSession(to_onnx(fitted, example, options=options).SerializeToString())
    label, rows_name = [session.get_outputs()[0].name], session.get_inputs()[0].name
    return lambda rows: session.run(label, {rows_name: rows})[0]
