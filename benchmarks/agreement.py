"""Whether the command line, Python and a real server give the same predictions: python -m benchmarks.agreement DATA

The folder holds libsvm/ and tables/. Each model is trained with only `--target` and `--out`. pandas and scikit-learn
read the rows for Python and for HTTP, so our readers are checked too. The exit status is 1 if any check fails.
"""

import argparse
import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.request import Request, urlopen

import numpy as np
import pandas as pd
from prometheus_client.parser import text_string_to_metric_families
from sklearn.datasets import load_svmlight_file

from benchmarks.cases import libsvm_file
from benchmarks.table import Table
from widemargin import load

_ADULT = {"names": [str(number) for number in range(1, 16)], "skipinitialspace": True}
TABLES: dict[str, tuple[str, dict[str, Any]]] = {
    "penguins": ("species", {}),
    "penguins-raw": ("Species", {}),
    "winequality-white": ("quality", {"sep": ";"}),
    "air-quality": ("C6H6(GT)", {"sep": ";", "decimal": ","}),
    "housing": ("median_house_value", {}),
    "adult-test": ("15", _ADULT),
    "adult-train": ("15", _ADULT),
}
"""Each file's target, and what pandas must be told to read it."""

_WIDEMARGIN = Path(sys.executable).with_name("widemargin")
_ROWS_PER_REQUEST = 1000
_REGRESSION_TOLERANCE = 1e-9
"""As a share of the largest prediction."""


def command(*arguments: object) -> None:
    done = subprocess.run([_WIDEMARGIN, *map(str, arguments)], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)


def table_rows(path: Path, reading: dict[str, Any]) -> tuple[Any, list[dict[str, Any]]]:
    """As a frame, and as JSON instances."""
    frame = pd.read_csv(path, **reading).dropna(how="all")
    return frame, frame.astype(object).where(frame.notna(), None).to_dict("records")


def sparse_rows(path: Path) -> tuple[Any, list[dict[str, Any]]]:
    matrix = load_svmlight_file(str(path), zero_based=False)[0]
    return matrix, [dict(zip(map(str, row.indices + 1), row.data.tolist(), strict=True)) for row in matrix]


@contextmanager
def serving(models: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen([_WIDEMARGIN, "serve", models, "--port", str(port)]) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), urlopen(f"{url}/v2/health/ready"):
                    break
                time.sleep(0.2)
            yield url
        finally:
            server.terminate()


def served(url: str, name: str, instances: list[dict[str, Any]]) -> list[Any]:
    predictions = []
    for start in range(0, len(instances), _ROWS_PER_REQUEST):
        body = json.dumps({"instances": instances[start : start + _ROWS_PER_REQUEST]}).encode()
        with urlopen(Request(f"{url}/v1/models/{name}:predict", body, {"Content-Type": "application/json"})) as reply:
            predictions += json.load(reply)["predictions"]
    return predictions


def metric(url: str, name: str, model: str) -> float:
    with urlopen(f"{url}/metrics") as reply:
        families = text_string_to_metric_families(reply.read().decode())
    samples = (sample for family in families for sample in family.samples)
    return sum(sample.value for sample in samples if sample.name == name and sample.labels["model"] == model)


def differences(expected: Any, got: Any) -> int:
    if expected.dtype.kind != "f":
        return int((expected != np.asarray(got)).sum())
    return int((np.abs(expected - got) > _REGRESSION_TOLERANCE * np.abs(expected).max()).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data
    with TemporaryDirectory() as scratch:
        models, files = Path(scratch), {name: folder / "tables" / f"{name}.csv" for name in TABLES}
        for name, path in files.items():
            command("train", path, "--target", TABLES[name][0], "--out", models / f"{name}.wm")
        command("train", libsvm_file(folder, "a9a", "train"), "--out", models / "a9a.wm")
        files["a9a"] = libsvm_file(folder, "a9a", "test")
        with serving(models) as url:
            table = Table("File", "Rows", "Differ in Python", "Differ over HTTP", "Rows in /metrics", "Requests", "Met")
            verdicts = [compare(name, path, models, url, table) for name, path in files.items()]
    sys.exit(not all(verdicts))


def compare(name: str, path: Path, models: Path, url: str, table: Table) -> bool:
    model, out = models / f"{name}.wm", models / f"{name}.csv"
    command("predict", model, path, "--out", out)
    expected = pd.read_csv(out)["prediction"].to_numpy()
    rows, instances = table_rows(path, TABLES[name][1]) if name in TABLES else sparse_rows(path)
    wrong = [differences(expected, got) for got in (load(model).predict(rows), served(url, name, instances))]
    counted = [metric(url, f"widemargin_{what}_total", name) for what in ("rows", "requests")]
    is_met = not any(wrong) and counted == [len(expected), -(-len(expected) // _ROWS_PER_REQUEST)]
    table.row(name, *(f"{count:,.0f}" for count in (len(expected), *wrong, *counted)), "yes" if is_met else "**no**")
    return is_met


if __name__ == "__main__":
    main()
