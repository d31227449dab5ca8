"""Published results, and the scores that defaults and `--tune` should reach, all through the command line.

    python -m benchmarks.published DATA_FOLDER

The folder holds libsvm/ and tables/. The svmguide figures are from Hsu, Chang and Lin's practical guide, and w8a's is
from the ThunderSVM paper. The exit status is 1 if any check fails.
"""

import argparse
import io
import json
import sys
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.cases import libsvm_file
from benchmarks.table import Table
from widemargin_service.cli.main import run

GUIDE = {
    "svmguide1": "--scale minmax --C 2 --gamma 2",
    "svmguide2": "--scale minmax --C 2 --gamma 0.5",
    "svmguide3": "--scale minmax --C 128 --gamma 0.125",
}
SEEDS = range(100, 110)
"""For repeated cross-validation. The search uses none of them."""

Check = tuple[str, str, str, bool]
"""What is checked, what is wanted, what was got, and whether that will do."""


def train(data: Path, options: str, test: Path | None = None) -> dict[str, Any]:
    with TemporaryDirectory() as folder, redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        files = ["--out", f"{folder}/model.wm", *(["--test", str(test)] if test else [])]
        status = run(["train", str(data), *files, *options.split(), "--json"])
    if status:
        sys.exit(err.getvalue())
    return json.loads(out.getvalue())


def checks(folder: Path) -> Iterator[Check]:
    def test_accuracy(name: str, options: str) -> float:
        return train(libsvm_file(folder, name, "train"), options, libsvm_file(folder, name, "test"))["test"]["accuracy"]

    for name, published in (("svmguide1", "96.875%"), ("svmguide3", "87.805%")):
        accuracy = f"{test_accuracy(name, GUIDE[name]):.3%}"
        yield f"{name}, `{GUIDE[name]}`", published, accuracy, accuracy == published

    options, published = "--C 16 --gamma 0.03125 --tol 1e-5", -15885.8455
    objective = train(libsvm_file(folder, "w8a", "train"), options)["objective"]
    yield f"w8a's objective, `{options}`", str(published), f"{objective:.4f}", abs(objective - published) < 0.005

    for options, least in (("", 0.96), ("--tune", 0.96875 - 0.01)):
        accuracy = test_accuracy("svmguide1", options)
        yield f"svmguide1, {options or 'defaults'}", f"≥ {least:.3%}", f"{accuracy:.3%}", accuracy >= least

    r2 = train(folder / "tables" / "housing.csv", "--target median_house_value --cv 5")["cv"]["r2"]
    yield "housing.csv's cross-validated R², defaults", "≥ 0.72", f"{r2:.4f}", r2 >= 0.72

    for name in ("svmguide2", "svmguide3"):
        data = libsvm_file(folder, name, "train")
        guide = repeated_accuracy(data, GUIDE[name])
        for scale in ("auto", "minmax"):
            chosen = train(data, f"--tune --scale {scale}")["parameters"]
            tuned = repeated_accuracy(data, f"--scale {scale} --C {chosen['C']} --gamma {chosen['gamma']}")
            what = f"{name}, `--tune --scale {scale}`, {len(SEEDS)} × 5 folds"
            yield what, f"≥ {guide:.2%} − 1", f"{tuned:.2%}", tuned >= guide - 0.01


def repeated_accuracy(data: Path, options: str) -> float:
    return mean(train(data, f"{options} --cv 5 --seed {seed}")["cv"]["accuracy"] for seed in SEEDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data
    table, failures = Table("Check", "Wanted", "widemargin", "Met"), 0
    for *cells, is_met in checks(folder):
        table.row(*cells, "yes" if is_met else "**no**")
        failures += not is_met
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
