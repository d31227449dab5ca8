"""Prediction of 1 to 100,000 rows through each interface, beside its peer: python -m benchmarks.prediction [--only ...]

It needs Linux, benchmarks/requirements.txt, benchmarks/serving/requirements.txt and LIBSVM's tools. A peer must agree
with widemargin's labels before it is timed.
"""

import argparse
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from onnxruntime import InferenceSession
from sklearn.datasets import dump_svmlight_file

import widemargin
from benchmarks.cases import Case, Split, held_out
from benchmarks.commands import timed
from benchmarks.prediction_workloads import WIDEMARGIN, Workload, fit_workloads, v1, v2
from benchmarks.race import ONNXRUNTIME, Race
from benchmarks.serving.load import CLIENT_CORE, Call, free_port, running, widemargin_command
from benchmarks.shapes import clusters, surface
from benchmarks.table import Table, duration, hardware, ratio
from benchmarks.timing import interleaved, medians
from benchmarks.worker import Failed, TooSlow, prepare_environment

_SIZES = (1, 16, 256, 100_000)
_LEAST_AGREEMENT, _COMPARED_ROWS = 0.97, 256
_BUDGET = 0.3
_BODY_BYTES = 64 << 20


def _flags(_: Path) -> Split:
    """Mostly zeros, as one-hot features are, so that the vectors take the sparse layout."""
    rows = np.random.default_rng(0).random((1000, 120)) < 0.1
    return held_out(rows.astype(np.float64), (rows[:, :20].sum(axis=1) > 1).astype(np.int64))


_USUAL = {"C": 1, "gamma": 0.05}
MODELS = tuple(
    Case(name, load, estimator, parameters, container="float32")
    for name, load, estimator, parameters in (
        ("small", partial(clusters, count=400, width=30), "SVC", {"C": 1, "gamma": 0.03}),
        ("large", partial(clusters, count=10_000), "SVC", _USUAL),
        ("10 classes", partial(clusters, count=2000, classes=10), "SVC", _USUAL),
        ("regression", partial(surface, count=2000), "SVR", _USUAL),
        ("linear", partial(clusters, count=1000), "SVC", {"kernel": "linear", "C": 1}),
        ("mostly zeros", _flags, "SVC", _USUAL),
    )
)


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
            timers = {name: partial(worker.call, "predict", count) for name, worker in workers.items()}
            times = interleaved(timers, _BUDGET)
            cells = *map(duration, times.values()), ratio(times["theirs"] / times["ours"])
            table.row(case.name, f"{vectors:,}", f"{count:,}", *cells)


def time_models(sizes: list[int]) -> None:
    """Both predict with the same support vectors."""
    table = Table("Model", "Support vectors", "Rows", "Model.predict", "onnxruntime", "Ratio")
    for case in MODELS:
        try:
            _time_model(case, sizes, table)
        except (Failed, TooSlow) as error:
            table.row(case.name, f"failed: {error}")


def _require_agreement(ours: Any, theirs: Any, peer: str) -> None:
    if (share := np.mean(np.asarray(ours) == np.asarray(theirs))) < _LEAST_AGREEMENT:
        raise SystemExit(f"{peer} agrees on only {share:.1%} of the labels")


def _onnx_function(workload: Workload, folder: Path) -> Callable[[Any], Any]:
    session = InferenceSession(folder / f"{workload.name}.onnx")
    output = [session.get_outputs()[workload.probabilities].name]
    if not workload.is_table:
        return lambda rows: session.run(output, {"X": rows})[0]
    types = {node.name: object if "string" in node.type else np.float32 for node in session.get_inputs()}
    return lambda frame: session.run(output, {key: frame[key].to_numpy(types[key])[:, None] for key in types})[0]


def time_python(workloads: list[Workload], sizes: list[int], folder: Path) -> None:
    """Numbers come as an array and a table as a data frame."""
    table = Table("Input", "Output", "Rows", "Model", "Fastest peer", "Its time", "Ratio")
    for workload in workloads:
        method = "predict_proba" if workload.probabilities else "predict"
        ours = getattr(widemargin.load(folder / f"{workload.name}.wm"), method)
        peers = {"onnxruntime": _onnx_function(workload, folder), "scikit-learn": getattr(workload.pipeline, method)}
        for name, peer in peers.items():
            answers = [function(workload.first(_COMPARED_ROWS)) for function in (ours, peer)]
            _require_agreement(*(a.argmax(axis=1) if workload.probabilities else a for a in answers), name)
        for count in sizes:
            functions = {name: partial(f, workload.first(count)) for name, f in {"ours": ours, **peers}.items()}
            times = medians(functions, _BUDGET)
            best = min(peers, key=times.__getitem__)
            cells = duration(times["ours"]), best, duration(times[best]), ratio(times[best] / times["ours"])
            table.row(*workload.cells, f"{count:,}", *cells)


def _commands(workload: Workload, count: int, folder: Path) -> dict[str, Callable[[], float]]:
    """Writes the rows, and returns a timer for each program. LIBSVM cannot read a table."""
    model, data, rows = f"{workload.name}.wm", "rows.csv" if workload.is_table else "rows.svm", workload.first(count)
    options = ["--probabilities"] * workload.probabilities
    timers = {"ours": partial(timed, folder, WIDEMARGIN, "predict", model, data, "--out", "ours.csv", *options)}
    if workload.is_table:
        rows.to_csv(folder / data, index=False)
        return {**timers}
    dump_svmlight_file(rows, np.zeros(count), str(folder / data), zero_based=False)
    arguments = "-q", "-b", int(workload.probabilities), data, f"{workload.name}.txt", "theirs.txt"
    return {**timers, "theirs": partial(timed, folder, "svm-predict", *arguments)}


def time_commands(workloads: list[Workload], sizes: list[int], folder: Path) -> None:
    """Whole commands, start-up included. svm-predict is given an export of the same model."""
    table = Table("Input", "Output", "Rows", "widemargin predict", "svm-predict", "Ratio")
    for workload in workloads:
        if not workload.is_table:
            export = "export", f"{workload.name}.wm", "--format", "libsvm", "--out", f"{workload.name}.txt"
            timed(folder, WIDEMARGIN, *export)
        for timer in _commands(workload, _COMPARED_ROWS, folder).values():
            timer()
        if not workload.is_table:
            ours = np.loadtxt(folder / "ours.csv", delimiter=",", skiprows=1, usecols=0)
            theirs = np.loadtxt(folder / "theirs.txt", skiprows=int(workload.probabilities), usecols=0)
            _require_agreement(ours, theirs, "svm-predict")
        for count in sizes:
            ours_took, *peer = interleaved(_commands(workload, count, folder), budget=1, most=3).values()
            cells = (duration(peer[0]), ratio(peer[0] / ours_took)) if peer else (None, None)
            table.row(*workload.cells, f"{count:,}", duration(ours_took), *cells)


def _post(connection: HTTPConnection, call: Call) -> bytes:
    connection.request("POST", call.path, call.body, dict(call.headers))
    response = connection.getresponse()
    body = response.read()
    if response.status != 200:
        raise SystemExit(f"{call.path} answered {response.status}: {body[:200]!r}")
    return body


def _round_trips(requests: Mapping[str, tuple[int, Call]]) -> dict[str, float]:
    with ExitStack() as stack:
        posts = {
            name: partial(_post, stack.enter_context(closing(HTTPConnection("127.0.0.1", port))), call)
            for name, (port, call) in requests.items()
        }
        return medians(posts, _BUDGET)


def time_http(workloads: list[Workload], sizes: list[int], folder: Path) -> None:
    """The round trip of one request at a time, client included, to one worker on another core."""
    ours, theirs, first = free_port(), free_port(), v1(workloads[0], 1)
    app = "benchmarks.serving.fastapi_outputs_peer:app"
    peer = [sys.executable, "-m", "uvicorn", app, "--port", theirs, "--no-access-log", "--timeout-keep-alive", 60]
    os.sched_setaffinity(0, {CLIENT_CORE})
    with (
        running(widemargin_command(ours, folder, "--max-body-bytes", _BODY_BYTES), ours, first, folder) as our_server,
        running(peer, theirs, first, folder) as their_server,
    ):
        table = Table("Input", "Output", "Rows", "V1", "V2 JSON", "V2 binary", "FastAPI + onnxruntime", "Ratio, V1")
        for workload in workloads:
            answers = (server.ask(v1(workload, _COMPARED_ROWS)) for server in (our_server, their_server))
            _require_agreement(*(answer["predictions"] for answer in answers), "FastAPI + onnxruntime")
            for count in sizes:
                calls = {
                    "v1": v1(workload, count),
                    "json": v2(workload, count, False),
                    "binary": v2(workload, count, True),
                }
                times = _round_trips(
                    {name: (ours, call) for name, call in calls.items()} | {"peer": (theirs, calls["v1"])}
                )
                table.row(
                    *workload.cells, f"{count:,}", *map(duration, times.values()), ratio(times["peer"] / times["v1"])
                )


def main() -> None:
    interfaces = {"python": time_python, "commands": time_commands, "http": time_http}  # HTTP pins this process: last.
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=["models", *interfaces], default=["models", *interfaces])
    parser.add_argument("--most-rows", type=int, default=max(_SIZES), help="skip larger batches, to try the benchmark")
    options = parser.parse_args()
    prepare_environment()
    print(hardware())
    sizes = [count for count in _SIZES if count <= options.most_rows]
    if "models" in options.only:
        time_models(sizes)
    if chosen := [function for name, function in interfaces.items() if name in options.only]:
        with TemporaryDirectory() as name:
            workloads = fit_workloads(Path(name))
            for function in chosen:
                function(workloads, sizes, Path(name))


if __name__ == "__main__":
    main()
