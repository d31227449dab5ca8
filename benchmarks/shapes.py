"""Seeded synthetic data of other shapes, beside the fastest right peer: python -m benchmarks.shapes [--only ...]

It needs Linux and benchmarks/requirements.txt. The "batches" part times Model.predict beside onnxruntime.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from sklearn.datasets import make_classification, make_friedman1
from sklearn.preprocessing import normalize, scale

from benchmarks.cases import Case, Split, held_out, narrow_csr
from benchmarks.race import ONNXRUNTIME, Race
from benchmarks.table import Table, duration, hardware, ratio
from benchmarks.timing import interleaved
from benchmarks.training import SPEED_HEADINGS, speed_cells, speed_ratios, summary
from benchmarks.worker import Failed, TooSlow, prepare_environment

_BATCH_SIZES = (1, 16, 256, 100_000)
_FEWEST_TEST_ROWS = 2000


def _split(rows: Any, target: Any, count: int) -> Split:
    return Split(rows[:count], target[:count], rows[count:], target[count:])


def _with_test_rows(count: int) -> int:
    return count + max(_FEWEST_TEST_ROWS, count // 4)


def clusters(_: Path, count: int, width: int = 20, classes: int = 2, rare_share: float | None = None) -> Split:
    rows, target = make_classification(
        _with_test_rows(count),
        width,
        n_informative=min(width - 2, 10 + width // 10),
        n_classes=classes,
        weights=None if rare_share is None else [1 - rare_share],
        flip_y=0.01 if rare_share is None else 0,
        class_sep=1.0 if classes == 2 else 2.0,
        random_state=0,
    )
    return _split(scale(rows), target, count)


def surface(_: Path, count: int) -> Split:
    rows, target = make_friedman1(_with_test_rows(count), noise=1.0, random_state=0)
    return _split(scale(rows), scale(target), count)


def outliers(_: Path, count: int) -> Split:
    generator = np.random.default_rng(0)
    target = generator.choice([1, -1], _with_test_rows(count), p=[0.95, 0.05])
    return _split(generator.normal(size=(len(target), 20)) * np.where(target > 0, 1, 2)[:, None], target, count)


def documents(_: Path, count: int = 6000, vocabulary: int = 200_000, length: int = 120) -> Split:
    """Unit-length bags of words with Zipf's frequencies. Each class has its own form of a few words."""
    generator = np.random.default_rng(0)
    target = generator.integers(2, size=count)
    words = (vocabulary ** generator.random((count, length))).astype(np.int64) - 1
    words = np.where(generator.random(words.shape) < 0.06, words & ~1 | target[:, None], words)
    counts = coo_array((np.ones(words.size), (np.arange(count).repeat(length), words.ravel())), (count, vocabulary))
    return held_out(narrow_csr(normalize(counts.tocsr().log1p())), target)


def _clusters(count: int, **shape: Any) -> Any:
    return partial(clusters, count=count, **shape)


_USUAL = {"C": 1, "gamma": 0.05}
SHAPES = {
    case.name: case
    for case in (
        *(Case(f"rows-{count}", _clusters(count), "SVC", _USUAL) for count in (100, 250, 500, 1000, 2000)),
        *(Case(f"svr-rows-{count}", partial(surface, count=count), "SVR", _USUAL) for count in (100, 1000)),
        Case("rows-150-3-classes", _clusters(150, classes=3), "SVC", _USUAL),
        Case("large-C", _clusters(8000, width=8), "SVC", {"C": 1000, "gamma": 0.125}),
        Case("tiny-gamma", _clusters(10_000), "SVC", {"C": 100, "gamma": 1e-5}),
        Case("huge-gamma", _clusters(8000), "SVC", {"C": 1, "gamma": 50}),
        Case("imbalanced", _clusters(30_000, rare_share=0.005), "SVC", _USUAL),
        Case("100-classes", _clusters(6000, width=40, classes=100), "SVC", {"C": 10, "gamma": 0.025}),
        Case("5000-features", _clusters(3000, width=5000), "SVC", {"C": 10, "gamma": 2e-4}),
        Case("text-rbf", documents, "SVC", {"C": 10, "gamma": 1}),
        Case("one-class", partial(outliers, count=20_000), "OneClassSVM", {"nu": 0.1, "gamma": 0.05}),
        Case("nu-svr", partial(surface, count=10_000), "NuSVR", {"C": 1, "nu": 0.5, "gamma": 0.1}),
        Case("sigmoid", _clusters(10_000), "SVC", {"kernel": "sigmoid", "C": 1, "gamma": 0.005, "coef0": -0.5}),
        Case("weights", _clusters(15_000), "SVC", _USUAL | {"class_weight": {0: 1, 1: 3}}, weighted=True),
        Case("probabilities", _clusters(8000), "SVC", _USUAL | {"probability": True}),
        *(
            Case(f"{container}-input", _clusters(15_000), "SVC", _USUAL, container=container)
            for container in ("float32", "float64", "frame")
        ),
    )
}
BATCH_MODELS = (
    Case("small", _clusters(400, width=30), "SVC", {"C": 1, "gamma": 0.03}, container="float32"),
    Case("large", _clusters(10_000), "SVC", _USUAL, container="float32"),
    Case("10 classes", _clusters(2000, classes=10), "SVC", _USUAL, container="float32"),
    Case("regression", partial(surface, count=2000), "SVR", _USUAL, container="float32"),
    Case("linear", _clusters(1000), "SVC", {"kernel": "linear", "C": 1}, container="float32"),
)


def time_shapes(names: list[str], most_rows: int | None) -> None:
    table, ratios = Table("Shape", *SPEED_HEADINGS, "Test score", "Peer's"), []
    for case in map(SHAPES.__getitem__, names):
        with Race(case, case.load(Path()).thinned(most_rows)) as race:
            try:
                fit, prediction = race.fit(), race.predict()
            except Failed as error:
                table.row(case.name, f"failed: {error}")
                continue
            scores = (f"{race.scores[contender]:.4f}" for contender in (race.ours, fit.peer))
            table.row(case.name, *speed_cells(race, fit), *speed_cells(race, prediction), *scores)
            ratios.append(speed_ratios(race, fit, prediction))
    print(summary("Shapes", ratios))


def _time_model(case: Case, sizes: list[int], table: Table) -> None:
    split = case.load(Path())
    tiled = np.arange(max(sizes)) % len(split.test_target)
    with Race(case, split._replace(test_rows=split.test_rows[tiled], test_target=split.test_target[tiled])) as race:
        ours = race.start(race.ours)
        ours.call("fit")
        ours.call("predict_through_model")
        workers = {"ours": ours, "theirs": race.adopting(ONNXRUNTIME)}
        vectors = len(ours.call("dual").support)
        for count in sizes:
            ours.call("predict", count)
            times = interleaved({name: partial(worker.call, "predict", count) for name, worker in workers.items()}, 1)
            cells = *map(duration, times.values()), ratio(times["theirs"] / times["ours"])
            table.row(case.name, f"{vectors:,}", f"{count:,}", *cells)


def time_batches(most_rows: int | None) -> None:
    table = Table("Model", "Support vectors", "Rows", "Model.predict", "onnxruntime", "Ratio")
    for case in BATCH_MODELS:
        try:
            _time_model(case, [count for count in _BATCH_SIZES if count <= (most_rows or count)], table)
        except (Failed, TooSlow) as error:
            table.row(case.name, f"failed: {error}")


def main() -> None:
    parts = [*SHAPES, "batches"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, metavar="PART", help=" ".join(parts))
    parser.add_argument("--most-rows", type=int, help="thin the data, to try the benchmark itself")
    options = parser.parse_args()
    prepare_environment()
    print(hardware())
    if names := [name for name in options.only if name in SHAPES]:
        time_shapes(names, options.most_rows)
    if "batches" in options.only:
        time_batches(options.most_rows)


if __name__ == "__main__":
    main()
