"""`widemargin compact`, on models that `widemargin train` wrote."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

from widemargin import load
from widemargin_service.cli.main import run


def table(count, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"mass": random.normal(4000, 500, count), "age": random.uniform(0, 10, count)})
    signal = np.sin(frame["mass"] / 400) + frame["age"] / 10 + random.normal(0, 0.3, count)
    return frame, {"svr": 1e5 + 3e4 * signal, "svc": np.where(signal > 0.5, "yes", "no")}


def trained(folder, kind, *options):
    frame, targets = table(1500, 0)
    data, model = str(folder / "data.csv"), str(folder / "model.wm")
    (frame.assign(answer=targets[kind]) if kind in targets else frame).to_csv(data, index=False)
    assert run(["train", data, "--model", kind, "--out", model, *options]) == 0
    return model, data


@pytest.mark.parametrize("kind", ["svc", "svr", "one-class"])
def test_it_writes_a_smaller_model_that_takes_the_same_raw_rows(tmp_path, capsys, kind):
    model, data = trained(tmp_path, kind)
    capsys.readouterr()
    assert run(["compact", model, data, "--out", str(tmp_path / "small.wm"), "--json"]) == 0
    report, small = json.loads(capsys.readouterr().out), load(tmp_path / "small.wm")
    assert report["rehearsed"]
    assert small.expansion.vectors.shape[0] == report["vectors"] < report["original_vectors"] / 5
    before, after = (each.predict(table(5000, 1)[0]) for each in (load(model), small))
    assert (r2_score(before, after) if kind == "svr" else np.mean(before == after)) > 0.985


def test_it_says_when_it_keeps_the_original(tmp_path, capsys):
    model, data = trained(tmp_path, "svc", "--kernel", "linear")
    assert run(["compact", model, data, "--out", str(tmp_path / "small.wm")]) == 0
    assert "kept the original model" in capsys.readouterr().out
    rows = table(100, 1)[0]
    assert np.array_equal(load(tmp_path / "small.wm").decision_function(rows), load(model).decision_function(rows))


def test_it_never_writes_over_its_inputs(tmp_path, capsys):
    model, data = trained(tmp_path, "svc")
    before = [path.read_bytes() for path in sorted(tmp_path.iterdir())]
    for out in (model, data):
        assert run(["compact", model, data, "--out", out]) == 2
        assert "would overwrite" in capsys.readouterr().err
    assert [path.read_bytes() for path in sorted(tmp_path.iterdir())] == before
