"""LinearSVC and LinearSVR beside scikit-learn's (LIBLINEAR): python -m benchmarks.linear DATA

Both run with their defaults. LIBLINEAR often stops at max_iter short of the optimum, so widemargin is also timed at
the loosest tol that reaches LIBLINEAR's objective.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from sklearn import svm
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize

import widemargin
from benchmarks import cases, timing
from benchmarks.cases import Split
from benchmarks.table import Table, duration, hardware, ratio

_TOLERANCES = (1e-2, 3e-3, 1e-3, 3e-4, 1e-4)
_SAME_OBJECTIVE = 1e-6


def objective(fitted: Any, rows: Any, target: Any) -> float:
    """The primal objective of either library's model, from its public attributes."""
    weights, intercepts = np.atleast_2d(fitted.coef_), np.atleast_1d(fitted.intercept_)
    every = np.append(weights, intercepts / fitted.intercept_scaling)
    penalty = np.abs(every).sum() if getattr(fitted, "penalty", None) == "l1" else every @ every / 2
    return float(penalty + fitted.C * _losses(fitted, rows @ weights.T + intercepts, target[:, None]).sum())


def _losses(fitted: Any, scores: Any, target: Any) -> Any:
    if is_classifier(fitted):
        is_own = target == fitted.classes_[-scores.shape[1] :]
        if fitted.multi_class == "crammer_singer":  # Of three or more classes.
            return (scores + ~is_own).max(axis=1) - scores[is_own]
        excess = 1 - np.where(is_own, scores, -scores)
    else:
        excess = np.abs(target - scores) - fitted.epsilon
    return excess.clip(0) ** (2 if fitted.loss.startswith("squared") else 1)


def synthetic_dense(_: Path) -> Split:
    return cases.held_out(*make_classification(125_000, 100, n_informative=30, random_state=0))


def synthetic_text(_: Path, count: int = 125_000, words: int = 50_000, length: int = 60) -> Split:
    """Rows like TF-IDF: a few common words and many rare ones, with a noisy linear label."""
    random = np.random.default_rng(0)
    columns = (words * random.random(count * length) ** 4).astype(np.int64)
    values = random.random(len(columns)) * np.log(2 + columns)
    rows = csr_array((values, (np.arange(len(columns)) // length, columns)), (count, words))
    rows = cases.narrow_csr(normalize(rows))
    scores = rows @ random.normal(size=words) + 0.3 * random.normal(size=count)
    return cases.held_out(rows, scores > np.median(scores))


class Case(NamedTuple):
    load: Callable[[Path], Split]
    estimator: str = "LinearSVC"
    parameters: dict[str, Any] = {}  # noqa: RUF012


_HINGE, _L1, _JOINT = {"loss": "hinge"}, {"penalty": "l1"}, {"multi_class": "crammer_singer"}
CASES = {
    "dense": Case(synthetic_dense),
    "text": Case(synthetic_text),
    "text-hinge": Case(synthetic_text, parameters=_HINGE),
    "text-svr": Case(synthetic_text, "LinearSVR"),
    "fashion-tops": Case(cases.fashion_tops),
    "cod-rna": Case(partial(cases.standardised, "cod-rna")),
    "cod-rna-hinge": Case(partial(cases.standardised, "cod-rna"), parameters=_HINGE),
    "a9a": Case(partial(cases.sparse, "a9a")),
    "a9a-hinge": Case(partial(cases.sparse, "a9a"), parameters=_HINGE),
    "w8a": Case(partial(cases.sparse, "w8a")),
    "sector": Case(partial(cases.sparse, "sector")),
    "diamonds": Case(partial(cases.standardised_with_target, "diamonds"), "LinearSVR"),
    "wide-text-l1": Case(partial(synthetic_text, count=25_000, words=200_000, length=100), parameters=_L1),
    "polarity-l1": Case(partial(cases.sparse, "polarity"), parameters=_L1),
    "ijcnn1-l1": Case(partial(cases.dense, "ijcnn1"), parameters=_L1),
    "letter-crammer-singer": Case(partial(cases.dense, "letter"), parameters=_JOINT),
    "usps": Case(partial(cases.dense, "usps")),
    "text-small-c": Case(synthetic_text, parameters={"C": 0.01}),
    "w8a-hinge": Case(partial(cases.sparse, "w8a"), parameters=_HINGE),
    "skin-hinge-large-c": Case(partial(cases.standardised, "skin"), parameters={**_HINGE, "C": 100}),
    "magic-unscaled": Case(partial(cases.dense, "magic")),
}


def compare(name: str, case: Case, split: Split, table: Table) -> None:
    data = split.train_rows, split.train_target
    ours, theirs = (getattr(home, case.estimator)(**case.parameters, random_state=0) for home in (widemargin, svm))
    first = timing.seconds(partial(theirs.fit, *data))
    goal, excess = objective(theirs, *data), objective(ours.fit(*data), *data) / objective(theirs, *data) - 1
    looser = (clone(ours).set_params(tol=tol).fit(*data) for tol in _TOLERANCES)
    matched = next((fit for fit in looser if objective(fit, *data) <= goal * (1 + _SAME_OBJECTIVE)), ours)
    fits = {"ours": ours, "matched": matched, "theirs": theirs}
    timers = {key: partial(timing.sample, partial(estimator.fit, *data)) for key, estimator in fits.items()}
    seconds = timing.interleaved(timers, budget=0.5, most=5, earlier={"theirs": first})
    table.row(
        name,
        "{:,} × {:,}".format(*data[0].shape),
        duration(seconds["theirs"]),
        duration(seconds["ours"]),
        ratio(seconds["theirs"] / seconds["ours"]),
        f"{excess:+.0e}",
        f"{ratio(seconds['theirs'] / seconds['matched'])} at tol={matched.tol:g}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds libsvm/")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES), metavar="CASE", help=" ".join(CASES))
    parser.add_argument("--most-rows", type=int, help="thin the data, to try the benchmark itself")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    print(hardware())
    table = Table("Case", "Shape", "LIBLINEAR", "widemargin", "Speed-up", "Objective over theirs", "To their objective")
    for name in options.cases:
        compare(name, CASES[name], CASES[name].load(options.data).thinned(options.most_rows), table)


if __name__ == "__main__":
    main()
