"""Start-up, and whole commands beside svm-train and svm-predict: python -m benchmarks.commands DATA [--cases ...]

It needs LIBSVM's tools (Debian's libsvm-tools). Both programs read the same uncompressed files and solve the same
problem. "Cold" is the first run ever, with no machine code kept; Python's bytecode is compiled throughout.
"""

import argparse
import compileall
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.datasets import dump_svmlight_file, load_breast_cancer
from sklearn.metrics import accuracy_score, r2_score
from sklearn.preprocessing import scale

import widemargin
import widemargin_service
from benchmarks.cases import CASES, Case, Split, held_out
from benchmarks.contenders import PEER_CACHE_MB
from benchmarks.table import Table, duration, hardware, ratio
from benchmarks.timing import interleaved, seconds

_WIDEMARGIN = Path(sys.executable).with_name("widemargin")
_DEFAULT_CASES = ["ijcnn1", "magic", "letter", "usps", "polarity", "cadata"]
_KINDS = {"SVC": ("svc", 0), "NuSVC": ("nu-svc", 1), "SVR": ("svr", 3)}
_KERNEL_NUMBERS = {"linear": 0, "poly": 1, "rbf": 2}
_LIBSVM_FLAGS = {"C": "-c", "gamma": "-g", "epsilon": "-p", "nu": "-n", "degree": "-d", "coef0": "-r", "kernel": "-t"}
_OUR_PREDICT = (_WIDEMARGIN, "predict", "model.wm", "test.svm", "--out", "ours.csv")


def _breast_cancer(_: Path) -> Split:
    rows, target = load_breast_cancer(return_X_y=True)
    return held_out(scale(rows), target)


SMALL = Case("breast-cancer", _breast_cancer, "SVC", {"C": 1, "gamma": 0.03})


def timed(folder: Path, *command: object, cache: Path | None = None) -> float:
    environment = os.environ | ({} if cache is None else {"NUMBA_CACHE_DIR": str(cache)})
    run = partial(subprocess.run, list(map(str, command)), cwd=folder, env=environment, capture_output=True, check=True)
    try:
        return seconds(run)
    except subprocess.CalledProcessError as error:
        raise SystemExit(f"{error}\n{error.stderr.decode()}") from None


def write_files(split: Split, folder: Path) -> None:
    dump_svmlight_file(split.train_rows, split.train_target, str(folder / "train.svm"), zero_based=False)
    dump_svmlight_file(split.test_rows, split.test_target, str(folder / "test.svm"), zero_based=False)


def our_train(case: Case) -> list[object]:
    options = [word for name, value in case.parameters.items() for word in (f"--{name}", value)]
    kind = _KINDS[case.estimator][0]
    return [_WIDEMARGIN, "train", "train.svm", "--out", "model.wm", "--scale", "none", "--model", kind, *options]


def libsvm_train(case: Case) -> list[object]:
    parameters = case.parameters | {"kernel": _KERNEL_NUMBERS[case.parameters.get("kernel", "rbf")]}
    options = [word for name, value in parameters.items() for word in (_LIBSVM_FLAGS[name], value)]
    return ["svm-train", "-q", "-m", PEER_CACHE_MB, "-s", _KINDS[case.estimator][1], *options, "train.svm", "model.txt"]


def time_start_up(folder: Path) -> None:
    write_files(SMALL.load(folder), folder)
    table = Table("Command", "Cold", "Warm")
    commands = {
        "--help": (_WIDEMARGIN, "--help"),
        "train, 455 rows": our_train(SMALL),
        "predict, 114 rows": _OUR_PREDICT,
        "inspect": (_WIDEMARGIN, "inspect", "model.wm"),
    }
    for name, command in commands.items():
        with TemporaryDirectory() as cache:
            run = partial(timed, folder, *command, cache=Path(cache))
            table.row(name, duration(run()), duration(interleaved({name: run}, budget=5)[name]))


def time_case(case: Case, split: Split, folder: Path, table: Table) -> None:
    write_files(split, folder)
    cells: list[str] = []
    libsvm_predict = ("svm-predict", "-q", "test.svm", "model.txt", "theirs.txt")
    for ours, theirs in ((our_train(case), libsvm_train(case)), (_OUR_PREDICT, libsvm_predict)):
        timed(folder, *ours)
        timers = {"ours": partial(timed, folder, *ours), "theirs": partial(timed, folder, *theirs)}
        times = interleaved(timers, budget=3, most=5)
        cells += *map(duration, times.values()), ratio(times["theirs"] / times["ours"])
    metric = r2_score if case.is_regression else accuracy_score
    answers = np.loadtxt(folder / "ours.csv", delimiter=",", skiprows=1, usecols=0), np.loadtxt(folder / "theirs.txt")
    table.row(case.name, *cells, *(f"{metric(split.test_target, predictions):.4f}" for predictions in answers))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds libsvm/")
    parser.add_argument("--cases", nargs="*", choices=CASES, default=_DEFAULT_CASES, metavar="CASE")
    parser.add_argument("--no-start-up", action="store_true", help="skip the cold and warm start-up table")
    parser.add_argument("--most-rows", type=int, help="thin the data, to try the benchmark itself")
    options = parser.parse_args()
    for package in (widemargin, widemargin_service):
        compileall.compile_dir(package.__path__[0], quiet=1)
    print(hardware())
    with TemporaryDirectory() as folder:
        if not options.no_start_up:
            time_start_up(Path(folder))
        table = Table(
            "Case", "train", "svm-train", "Ratio", "predict", "svm-predict", "Ratio", "Test score", "LIBSVM's"
        )
        for case in (SMALL, *map(CASES.__getitem__, options.cases)):
            time_case(case, case.load(options.data).thinned(options.most_rows), Path(folder), table)


if __name__ == "__main__":
    main()
