"""The commands and code that the README and the Python page show, run as they are written."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from sklearn.datasets import load_iris

ROOT = Path(__file__).parents[2]
ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "WIDEMARGIN_HTTP_PORT": "0",
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def shell(command, folder):
    return subprocess.check_output(command, shell=True, cwd=folder, env=ENVIRONMENT, text=True, timeout=300)


@contextmanager
def running(command, folder, wanted):
    """Yield the first match of `wanted` in the command's output, then stop the command as Ctrl-C does."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, shell=True, cwd=folder, env=ENVIRONMENT, start_new_session=True, **pipes) as process:
        try:
            yield next(match for line in process.stdout if (match := re.search(wanted, line)))[0]
        finally:
            os.killpg(process.pid, signal.SIGINT)
            process.communicate(timeout=60)


def test_make_demo_prints_a_curl_command_that_works():
    demo = blocks("README.md", "sh")[0].splitlines()[0]
    with running(demo, ROOT, r"^curl .*") as curl:
        assert json.loads(shell(curl, ROOT)) == {"predictions": ["setosa"]}


def test_train_predict_and_serve(tmp_path):
    iris = load_iris(as_frame=True)
    iris.data.assign(species=iris.target_names[iris.target]).to_csv(tmp_path / "flowers.csv", index=False)
    _, commands, curl = blocks("README.md", "sh")
    *jobs, serve = commands.splitlines()
    for job in jobs:
        shell(job, tmp_path)
    assert (tmp_path / "predictions.csv").read_text().splitlines()[:2] == ["prediction", "setosa"]
    with running(serve, tmp_path, r"127\.0\.0\.1:\d+") as address:
        assert json.loads(shell(curl.replace("localhost:8080", address), tmp_path)) == {"predictions": ["setosa"]}


@pytest.mark.parametrize(("page", "printed"), [("README.md", "[0 1 2]"), ("docs/python-api.md", "[0 0]")])
def test_python_examples(page, printed, tmp_path):
    (code,) = blocks(page, "python")
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).startswith(printed)
