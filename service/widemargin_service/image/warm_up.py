"""Small jobs that between them call the compiled code of training and serving, in each layout and precision."""

import io
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.sparse import csr_array
from sklearn.datasets import dump_svmlight_file

from widemargin import SVC, SVR, LinearSVC
from widemargin.kernels.cpu.layout import Layout
from widemargin.kernels.cpu.operator import TileOperator
from widemargin.kernels.functions import Kernel
from widemargin.kernels.matrix import Doubles, Indexes
from widemargin.kernels.operator import Precision
from widemargin.model.model import load
from widemargin.solvers.options import Options
from widemargin.solvers.policy import Policy
from widemargin.solvers.smo.row_cache import RowCache
from widemargin_service.cli.main import run
from widemargin_service.cli.output import WITHHELD
from widemargin_service.inference.version import load_version
from widemargin_service.protocols import number_lists

_CLASSIFIERS = ("nu-svc", "ls-svm", "logistic", "perceptron", "linear-svc")
_OTHER_KINDS = ("svr", "nu-svr", "ridge", "linear-svr", "one-class")
_SMALL_JOBS = (
    "--model svc --probability --cv 2",
    "--model svc --kernel linear",
    "--model svc --kernel rbf --compact",
    "--model svc --compact",
    "--model svc --tune --C 1 --C 10 --gamma 0.1",
    "--model svc --tune --C 1000 --C 30000 --gamma 1e-4",  # Warm starts in float64.
    "--model svc --C 10000 --tol 1e-7",  # Refinement in float64.
    "--model svc --kernel laplacian",
    "--model svc --gamma 1e6",  # RBF by differences.
    *(f"--model {kind}" for kind in (*_CLASSIFIERS, *_OTHER_KINDS)),
)
# Several working sets bring in shrinking, and many features the row cache.
_LARGE_JOBS = (
    "--model svc --C 10",
    "--model svc --C 1000 --gamma 1e-5 --tol 1e-6",
    "--model svc --tol 1e-7",
    "--model svc --kernel rbf --tol 1e-7",
    "--model svc --kernel linear --C 0.1",
    "--model svc --kernel laplacian --loss squared_hinge",
)
_MANY_CLASS_JOBS = ("--model svc", "--model svc --kernel rbf")  # Small pairs, which are many enough for float32.
_EVERY_KIND_JOBS = ("--model svc", "--model linear-svc", "--model svc --tune", "--model svr --tune --interval 0.9")
_ARRAY_SHAPES = (150, 4, 3), (2000, 64, 10), (3000, 200, 2), (3000, 30, 100)
_SHAPES = (150, 8, 3, _SMALL_JOBS), (4000, 400, 2, _LARGE_JOBS), (600, 8, 8, _MANY_CLASS_JOBS)


def warm_up() -> None:
    number_lists.warm_up()
    _multiply_wide_rows()
    _look_ahead()
    with TemporaryDirectory() as name:
        folder = Path(name)
        model, predictions = folder / "model.wm", folder / "predictions.csv"
        _fit_arrays(model)
        for data, jobs in _data_files(folder):
            for options in jobs:
                _command("train", data, "--out", model, *options.split())
                _command("predict", model, data, "--out", predictions)
                _serve_in_every_precision(model)


def _multiply_wide_rows() -> None:
    """The row cache, in the precisions that jobs choose only for larger data."""
    rows, every = np.random.default_rng(0).normal(size=(2500, 128)), np.arange(2500)
    few, ones = every[:4], np.ones(4)
    for matrix, precision in product((rows, rows.astype(np.float32)), (Precision.COARSE, Precision.DOUBLE)):
        operator = TileOperator(Layout(Kernel("rbf", 0.01), matrix, every), matrix, every, precision, threads=1)
        cache = RowCache(operator, every, Options(Policy()))
        cache.block(few)
        cache.admit(few, lambda: every >= 0)
        cache.matvec(few, few, every[2:6], ones)


def _look_ahead() -> None:
    """Rounds overlap, and rows wait in segments, only in a fit with many rows that violate."""
    rows = np.random.default_rng(0).normal(size=(20_000, 3))
    SVC().fit(rows[:, :2], rows[:, 0] > rows[:, 2])


def _fit_arrays(model: Path) -> None:
    """Python's callers bring float32 too, and batches large enough for labels to come from approximate scores."""
    generator = np.random.default_rng(0)
    for (rows, width, class_count), dtype in product(_ARRAY_SHAPES, (np.float64, np.float32)):
        labels = np.arange(rows) % class_count
        dense = (generator.normal(size=(rows, width)) + labels[:, None] / class_count).astype(dtype)
        for matrix in dense, csr_array(dense * (generator.random(dense.shape) < 0.1)):
            for estimator in SVC(C=10), SVC(kernel="laplacian"), SVR(), LinearSVC():
                estimator.fit(matrix, labels).predict(matrix)
                estimator.save(model)
                _serve_in_every_precision(model)


def _command(*arguments: object) -> None:
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as notes:
        status = run([str(argument) for argument in arguments])
    if status not in (0, WITHHELD):
        raise RuntimeError(f"{arguments} failed: {notes.getvalue()}")


def _serve_in_every_precision(path: Path) -> None:
    """A model from elsewhere may store its vectors, and ask for its kernel values, in either precision."""
    model = load(path)
    for dtype, single in product((np.float32, np.float64), (True, False)):
        expansion = replace(model.expansion, vectors=model.expansion.vectors.astype(dtype), single_precision=single)
        replace(model, expansion=expansion).save(path)
        load_version(path.stem, 1, path)
        expansion.scores(np.zeros((1, expansion.width), dtype))  # Scaling may have kept every trial row sparse.
        if model.inputs.takes_numbers:
            model.predict(np.zeros((1, model.inputs.schema.width), dtype))


def _data_files(folder: Path) -> Iterator[tuple[Path, tuple[str, ...]]]:
    for rows, width, class_count, jobs in _SHAPES:
        generator = np.random.default_rng(0)
        features = generator.normal(size=(rows, width)).round(3)
        labels = (features[:, :class_count] + generator.normal(size=(rows, class_count)) / 2).argmax(axis=1)
        features[-5:] = features[:5]  # Repeated rows are merged.
        yield _table(folder / "table.csv", features, labels), jobs
        if jobs is not _LARGE_JOBS:
            yield _every_kind(folder / "kinds.csv", features, labels % 3), _EVERY_KIND_JOBS
            np.savetxt(folder / "numbers.csv", np.c_[features[:, :3], labels % 2], delimiter=",")
            yield folder / "numbers.csv", _EVERY_KIND_JOBS
        for density in (1, 0.2):
            kept = generator.random(features.shape) < density
            dump_svmlight_file(features * kept, labels, str(folder / "rows.svm"), zero_based=False)
            yield folder / "rows.svm", jobs


def _every_kind(path: Path, features: Doubles, labels: Indexes) -> Path:
    """A number, a flag, a date and a text, whose features are sparse."""
    lines = (
        f"{x},{y > 0},2024-05-{row % 28 + 1:02} {row % 24:02}:00,a remark on row {row},{label}\n"
        for row, (x, y, label) in enumerate(zip(features[:, 0], features[:, 1], labels, strict=True))
    )
    path.write_text("x,flag,date,text,target\n" + "".join(lines))
    return path


def _table(path: Path, features: Doubles, labels: Indexes) -> Path:
    """Numbers, a column of categories with some missing, and the target."""
    header = [*(f"x{column}" for column in range(features.shape[1])), "colour", "target"]
    colours = np.resize(["red", "green", "blue", "red", ""], len(labels))
    cells = np.column_stack([features.astype(str), colours, labels.astype(str)])
    np.savetxt(path, cells, fmt="%s", delimiter=",", header=",".join(header), comments="")
    return path
