"""What probabilities cost, and how good they are: python -m benchmarks.probability DATA [--cases ...]

The cost is beside a plain fit, and the test log loss beside LIBSVM's. LIBSVM takes minutes, and its loss is not a time,
so it is kept between runs.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import sklearn.svm
from joblib import Memory
from sklearn.metrics import log_loss

import widemargin
from benchmarks.cases import CASES, Split
from benchmarks.contenders import PEER_CACHE_MB
from benchmarks.table import Table, duration, geometric_mean, hardware, ratio
from benchmarks.timing import medians

_DEFAULT_CASES = ["ijcnn1", "cod-rna", "magic", "letter", "usps", "polarity", "magic-poly", "magic-nu"]


def held_out_loss(fitted: Any, split: Split) -> float:
    return float(log_loss(split.test_target, fitted.predict_proba(split.test_rows), labels=fitted.classes_))


def libsvm_loss(estimator: str, parameters: dict[str, Any], split: Split, version: str) -> float:
    """`version` is scikit-learn's, so that a kept loss is not reused after an upgrade."""
    peer = getattr(sklearn.svm, estimator)(**parameters, probability=True, random_state=0, cache_size=PEER_CACHE_MB)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return held_out_loss(peer.fit(split.train_rows, split.train_target), split)


def main() -> None:
    classifiers = [name for name, case in CASES.items() if not case.is_regression]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds libsvm/")
    parser.add_argument("--cases", nargs="+", choices=classifiers, default=_DEFAULT_CASES, metavar="CASE")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/widemargin-benchmarks")
    parser.add_argument("--peer-only", action="store_true", help="only work out LIBSVM's losses, and time nothing")
    parser.add_argument("--most-rows", type=int, help="thin the data, to try the benchmark itself")
    options = parser.parse_args()
    kept_loss, costs = Memory(options.cache, verbose=0).cache(libsvm_loss), []
    print(hardware())
    table = Table("Case", "Plain fit", "With probabilities", "Cost", "Test log loss", "LIBSVM's", "Difference")
    for case in map(CASES.__getitem__, options.cases):
        split = case.load(options.data).thinned(options.most_rows)
        theirs = kept_loss(case.estimator, case.parameters, split, sklearn.__version__)
        if options.peer_only:
            table.row(case.name, None, None, None, None, f"{theirs:.5f}", None)
            continue
        estimator = partial(getattr(widemargin, case.estimator), **case.parameters)
        models = {"plain": estimator(), "calibrated": estimator(probability=True)}
        times = medians({name: partial(m.fit, split.train_rows, split.train_target) for name, m in models.items()})
        costs.append(times["calibrated"] / times["plain"])
        ours = held_out_loss(models["calibrated"], split)
        losses = f"{ours:.5f}", f"{theirs:.5f}", f"{ours / theirs - 1:+.1%}"
        table.row(case.name, *map(duration, times.values()), ratio(costs[-1]), *losses)
    if costs:
        table.row("Geometric mean", None, None, ratio(geometric_mean(costs)), None, None, None)


if __name__ == "__main__":
    main()
