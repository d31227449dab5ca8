"""The same raw cells, as text and as typed values, get the same scores or the same refusal from every interface."""

import csv
import io
import json
from contextlib import redirect_stderr
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.service.harness import Server
from widemargin import InputError, load, train
from widemargin_service.cli.main import run

NAMES = ["size", "ripe", "site", "zip", "picked", "remark", "shape"]
WORDS = ["sweet", "sour", "très", "bon", "甘い果物", "firm", "soft", "and", "12"]


def alike(values, *spellings):
    """Pairs of a typed value and a text for it."""
    return st.builds(lambda value, spell: (value, spell(value)), values, st.sampled_from(spellings or [str]))


def texts(*words):
    return alike(st.sampled_from(words))


BLANK = st.sampled_from(["", "NA", "?", "null", "N/A"]).map(lambda word: (None, word))
MOMENTS = st.datetimes(datetime(2020, 1, 1), datetime(2030, 1, 1)).map(lambda at: at.replace(microsecond=0))
CELLS = [
    alike(st.integers(-99, 10**7), str, " {} ".format, "${}".format, "{}.0".format)
    | alike(st.floats(-1e6, 1e6).map(lambda x: round(x, 2)), repr, lambda x: repr(x).replace(".", ","), "{:.8e}".format)
    | alike(st.booleans())
    | texts("1.234", "1,234", ">20", "<1", "heavy", "-999", "inf"),
    alike(st.booleans(), str, lambda x: "ft"[x], lambda x: ["NO", "Yes"][x], lambda x: "01"[x])
    | alike(st.integers(0, 2))
    | texts("maybe"),
    texts("north", " South", "NORTH.", "None", "mars") | alike(st.integers(0, 9)),
    alike(st.sampled_from([7, 1010, 8, 7.0])) | texts("007"),
    alike(MOMENTS, str, datetime.isoformat, "{:%d %b %Y %I:%M:%S %p}".format)
    | alike(MOMENTS.map(lambda at: at.replace(tzinfo=UTC)), str, lambda at: str(int(at.timestamp())))
    | alike(MOMENTS.map(datetime.date), str, "{:%Y%m%d}".format, "{:%B %d, %Y}".format)
    | texts("25/04/2024", "03/04/2024", "someday"),
    alike(st.lists(st.sampled_from(WORDS), min_size=1).map(" ".join), str, str.upper) | alike(st.integers(0, 20)),
    alike(st.lists(st.integers(-9, 9).map(float), min_size=2, max_size=3), json.dumps) | texts("round"),
]


@pytest.fixture(scope="module", params=[".", ","])
def served(request, tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("interfaces"), np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "size": np.where(np.arange(60) % 9, random.normal(20, 9, 60).round(2), np.nan),
            "ripe": random.random(60) < 0.5,
            "site": random.choice(["north", "south", "None", ""], 60),
            "zip": random.choice([7, 1010], 60),
            "picked": [datetime(2023, 1, 1) + timedelta(hours=211 * row) for row in range(60)],
            "remark": [" ".join(random.choice(WORDS, 6)) for _ in range(60)],
            "shape": random.normal(size=(60, 2)).tolist(),
            "y": ["a", "b"] * 30,
        }
    )
    frame.to_csv(folder / "train.csv", sep=";", decimal=request.param, index=False)
    train(folder / "train.csv", categorical="zip", missing=-999, out=folder / "m.wm")
    with Server(folder / "m.wm") as server:
        yield folder, load(folder / "m.wm"), server


def outcome(message):
    """A refusal without what differs by design: the place of the row, and advice about a file's options."""
    return message.partition("column '")[2].partition(";")[0].partition(", but got")[0].strip()


def by_command(folder, row):
    with (folder / "row.csv").open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream, delimiter=";").writerows([NAMES, row])
    with redirect_stderr(io.StringIO()) as errors:
        status = run(
            ["predict", *(str(folder / name) for name in ("m.wm", "row.csv")), "--scores", "--out", str(folder / "out")]
        )
    return outcome(errors.getvalue()) if status else float((folder / "out").read_text().split(",")[-1])


def by_python(model, rows):
    try:
        return model.decision_function(rows)[0]
    except InputError as error:
        return outcome(str(error))


def by_http(response, scores):
    assert response.status_code in (200, 400), response.text
    return scores(response.json())[0] if response.status_code == 200 else outcome(response.json()["error"])


def tensor(name, cell):
    if isinstance(cell, list):
        return {"name": name, "shape": [1, len(cell)], "datatype": "FP64", "data": cell}
    datatype = {bool: "BOOL", int: "INT64", float: "FP64"}.get(type(cell), "BYTES")
    return {"name": name, "shape": [1], "datatype": datatype, "data": [cell]}


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.tuples(*(st.one_of(cells, cells, BLANK) for cells in CELLS)))
def test_every_interface_reads_a_row_alike(served, pairs):
    (folder, model, server), (typed, written) = served, zip(*pairs, strict=True)
    answers = {"command": by_command(folder, written)}
    for form, row in {"typed": typed, "text": written}.items():
        record = dict(zip(NAMES, row, strict=True))
        sent = {name: cell.isoformat() if isinstance(cell, date) else cell for name, cell in record.items()}
        answers |= {
            f"list, {form}": by_python(model, [row]),
            f"pandas, {form}": by_python(model, pd.DataFrame([record])),
            f"polars, {form}": by_python(model, pl.DataFrame([record])),
            f"V1, {form}": by_http(server.predict("m", [sent], outputs=["scores"]), lambda body: body["scores"]),
            f"V2, {form}": by_http(
                server.infer("m", *map(tensor, sent, sent.values(), strict=True), outputs=[{"name": "scores"}]),
                lambda body: body["outputs"][0]["data"],
            ),
        }
    assert len(set(answers.values())) == 1 and answers["command"] != "", answers


def test_the_server_describes_every_kind_and_keeps_the_vocabulary_to_itself(served):
    _, _, server = served
    described = server.get("/v1/models/m")
    roles = [column["role"] for column in described.json()["schema"]["columns"]]
    assert roles == ["numeric", "flag", "categorical", "categorical", "date", "text", "vector"]
    assert "sweet" not in described.text
    assert server.predict("m", [described.json()["example"]]).status_code == 200
    assert server.get("/v2/models/m").json()["inputs"][-1] == {"name": "shape", "datatype": "FP64", "shape": [-1, 2]}
