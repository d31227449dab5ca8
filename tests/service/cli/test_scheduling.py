"""What a scheduler relies on: statuses, options from a file, the gate, versions and metrics."""

import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from widemargin import load
from widemargin.errors import InputError
from widemargin_service.settings import settings_from_environment

TRAIN = "train classes.csv --out m.wm"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("trian classes.csv", "trian"),
        ("train classes.csv", "--out"),
        ("train absent.csv --out m.wm", "absent.csv"),
        ("train classes.csv --out classes.csv", "would overwrite an input"),
        ("train classes.csv --out absent/m.wm", "absent does not exist"),
        ("train classes.csv --out .", "not a regular file"),
        ("train classes.csv --publish classes.csv/x", "not a folder"),
        (f"{TRAIN} --report m.wm", "would overwrite --out"),
        (f"{TRAIN} --keep-versions 2", "--publish"),
        (f"{TRAIN} --metrics-file classes.csv", "would overwrite an input"),
        (f"{TRAIN} --metrics-file classes.csv --colour", "--colour"),
        ("train classes.csv --publish s3://key:secret@bucket/m", "takes no credentials"),
        ("versions .", "holds no versions"),
        ("pin absent 1", "holds no versions"),
        ("unpin absent", "holds no versions"),
        (f"{TRAIN} --test values-test.csv --colour", "--colour"),
        (f"{TRAIN} --test absent.csv", "absent.csv"),
        (f"{TRAIN} --C -1", "'C'"),
        (f"{TRAIN} --C nan", "'C'"),
        (f"{TRAIN} --C 1 --C 2", "--tune"),
        (f"{TRAIN} --tune --gamma 1 --gamma -1", "'gamma'"),
        (f"{TRAIN} --gamma wide", "wide"),
        (f"{TRAIN} --epsilon 1", "--epsilon does not apply to --model svc"),
        (f"{TRAIN} --model tree", "use svc, nu-svc"),
        (f"{TRAIN} --model nu-svc --nu 2", "'nu'"),
        (f"{TRAIN} --model one-class --tune", "right answers"),
        (f"{TRAIN} --model ls-svm --probability", "no probabilities"),
        (f"{TRAIN} --kernel linear --C inf", "cannot be separated"),
        (f"{TRAIN} --cv 201", "number of rows, 200"),
        (f"{TRAIN} --score rmse", "use accuracy"),
        (f"{TRAIN} --time-budget 1", "--tune"),
        (f"{TRAIN} --tolerance 0.01", "--tol"),
        (f"{TRAIN} --config absent.toml", "absent.toml"),
        (f"{TRAIN} --config classes.csv", "not valid TOML"),
        ("inspect m.wm", "m.wm"),
        ("evaluate m.wm classes.csv", "m.wm"),
        ("compare classes.csv --only svc --only svr", "svr is not for classification"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(cli, line, cause):
    Path("m.wm").write_text("the old model")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = cli(line, status=2)
    *progress, last = result.err.splitlines()
    assert last.startswith("error: ") and cause in last
    assert all(earlier.startswith(("Read", "Training", "Compiling")) for earlier in progress)
    assert not result.out
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{TRAIN} --max-iter 3", "did not converge"),
        (f"{TRAIN} --min-score 0.99", "cross-validated accuracy"),
        (f"{TRAIN} --min-score 0.99 --test classes-test.csv", "test accuracy"),
        (f"{TRAIN} --min-score nan", "accuracy"),
        ("train values.csv --out m.wm --score rmse --min-score 10", "rmse"),
    ],
)
def test_a_poor_model_is_reported_but_not_written(cli, line, cause):
    Path("m.wm").write_text("the old model")
    result = cli(f"{line} --json", status=3).json
    assert result["model"] is None and cause in result["withheld"]
    assert result["converged"] == ("converge" not in cause)
    assert Path("m.wm").read_text() == "the old model"


def test_a_score_that_equals_the_gate_passes(cli):
    accuracy = cli(f"{TRAIN} --test classes-test.csv --json").json["test"]["accuracy"]
    assert cli(f"{TRAIN} --test classes-test.csv --min-score {accuracy} --json").json["model"] == "m.wm"
    assert cli("train values.csv --out m.wm --score rmse --min-score 1000 --json").json["cv"]["rmse"] < 1000


def test_a_file_gives_options_and_the_command_line_overrides_them(cli):
    options = 'data = "classes.csv"\nout = "m.wm"\nC = 8\ngamma = 0.25\ndrop = ["c"]\nmin_score = 0.1\ncompact = true\n'
    Path("job.toml").write_text(options + 'class-weight = "balanced"\n', encoding="utf-8-sig")
    result = cli("train --config job.toml --gamma 0.5 --json").json
    assert (result["parameters"]["C"], result["parameters"]["gamma"], result["features"]) == (8, 0.5, 2)
    assert {"cv", "compaction"} <= result.keys() and "class_weight" in result["parameters"]
    Path("job.toml").write_text("[train]\ntune = true\nC = [1, 4]\ngamma = 0.5\n")
    assert cli(f"{TRAIN} --config job.toml --json").json["search"]["candidates"] == 2
    Path("job.toml").write_text("gama = 1\n")
    assert "gama" in cli(f"{TRAIN} --config job.toml", status=2).err


@pytest.mark.parametrize(
    ("option", "value"),
    [
        *((option, "3.7") for option in ("seed", "cv", "degree", "max-iter", "max-vectors", "keep-versions")),
        ("seed", "1e-1"),
        ("degree", "[2,2.5]"),
        ("seed", "true"),
        ("threshold", "false"),
        ("tune", "3"),
    ],
)
def test_a_value_of_the_wrong_kind_is_refused_in_a_file_as_on_the_command_line(cli, option, value):
    Path("job.toml").write_text(f"{option} = {value}\n")
    assert f"Invalid value for [train][{option}] from job.toml" in cli(f"{TRAIN} --config job.toml", status=2).err
    assert f"Invalid value for --{option}" in cli(f"{TRAIN} --{option}={value}", status=2).err


def test_a_whole_number_may_have_a_point_or_an_exponent(cli):
    Path("job.toml").write_text("seed = 1e6\n")
    assert cli(f"{TRAIN} --config job.toml --cv 3.0 --json").json["cv"]["folds"] == 3
    assert load("m.wm").record.provenance["seed"] == 10**6


def test_a_fraction_is_refused_as_a_version_and_in_a_variable(cli, monkeypatch):
    assert "1.5 is not a whole number" in cli("pin absent 1.5", status=2).err
    monkeypatch.setenv("WIDEMARGIN_MAX_ROWS", "2.5")
    assert "2.5 is not a whole number" in cli("serve absent", status=2).err
    with pytest.raises(InputError, match=r"WIDEMARGIN_MAX_ROWS.*whole number"):
        settings_from_environment()


def test_publishing_keeps_the_newest_versions_and_a_gated_job_removes_none(cli):
    for cost in (1, 2, 3):
        cli(f"train classes.csv --publish models/churn --keep-versions 2 --C {cost}")
    cli("train classes.csv --publish models/churn --keep-versions 1 --min-score 1", status=3)
    costs = {path.name: load(path).record.parameters["C"] for path in Path("models/churn").glob("[!.]*")}
    assert costs == {"2.wm": 2, "3.wm": 3}


def test_versions_are_listed_and_pinned(cli):
    for _ in range(2):
        scores = cli("train classes.csv --publish models/churn --cv 5 --json").json["cv"]
    assert cli("pin models/churn 1").out == "Pinned churn to version 1.\n"
    cli("train classes.csv --publish models/churn --keep-versions 2")
    listed = cli("versions models/churn --json").json
    assert (listed["served"], listed["pinned"], [each["version"] for each in listed["versions"]]) == (1, 1, [1, 2, 3])
    assert (listed["versions"][1]["rows"], listed["versions"][1]["scores"]["f1"]) == (200, scores["f1"])
    assert cli("versions models/churn").out.splitlines()[1].endswith("(served, pinned)")
    assert "version 3 serves" in cli("unpin models/churn").out


def samples(text):
    found = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {(s.name.removeprefix("widemargin_train_"), *map(s.labels.get, sorted(s.labels))): s.value for s in found}


def test_metrics_are_written_however_the_job_ends(cli):
    result = cli(f"{TRAIN} --test classes-test.csv --metrics-file job.prom --json").json
    found = samples(Path("job.prom").read_text())
    assert (found["success", "m"], found["kkt_gap", "m"]) == (1, result["kkt_gap"])
    assert found["score", "m", "accuracy", "test"] == result["test"]["accuracy"]
    assert found["duration_seconds", "m"] > 0
    succeeded = Path("job.prom").read_text()
    Path("job.toml").write_text('out = "m.wm"\nmetrics-file = "job.prom"\ngama = 1\n')
    failures = {
        f"{TRAIN} --metrics-file job.prom --min-score 1": 3,
        f"{TRAIN} --metrics-file job.prom --target absent": 2,
        f"{TRAIN} --metrics-file=job.prom --colour": 2,
        f"{TRAIN} --cv many --metrics-file job.prom": 2,
        f"{TRAIN} --metrics-file job.prom --keep-versions 2": 2,
        "train classes.csv --publish values.csv/m --metrics-file job.prom": 2,
        "train classes.csv --config job.toml": 2,
    }
    for line, status in failures.items():
        Path("job.prom").write_text(succeeded)
        cli(line, status), cli(line, status)
        after, last_success = samples(Path("job.prom").read_text()), ("last_success_timestamp_seconds", "m")
        assert (after["success", "m"], after[last_success]) == (0, found[last_success]), line


@pytest.mark.parametrize("prefix", ["", "http://user:s@cret%2F@"])
@pytest.mark.parametrize("answer", [200, 500])
def test_metrics_are_pushed_and_a_failed_push_is_only_noted(cli, monkeypatch, answer, prefix):
    received = []

    class Gateway(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"])).decode()
            received.append((self.path, self.headers["Authorization"], body))
            self.send_response(answer)
            self.end_headers()

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Gateway) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        result = cli(f"{TRAIN} --pushgateway {prefix}127.0.0.1:{server.server_port}")
    ((path, authorization, body),) = received
    assert authorization == ("Basic " + b64encode(b"user:s@cret/").decode() if prefix else None)
    assert "cret" not in result.err
    assert path == "/metrics/job/widemargin_train/model/m"
    assert samples(body)["success", "m"] == 1
    assert ("could not be pushed" in result.err) == (answer == 500)
