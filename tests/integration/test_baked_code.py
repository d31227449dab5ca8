"""The machine code in the wheel, which the image installs too."""

import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.sparse import random_array
from sklearn.datasets import dump_svmlight_file, load_diabetes, load_digits, make_blobs

from tests.integration.programs import output_of, write_iris
from tests.service.harness import FLOWERS, SPECIES, Server, save_models, tensor, until
from widemargin import SVC
from widemargin.runtime.targets import TARGETS, VARIABLE

TABLES = {
    "digits": lambda: load_digits(return_X_y=True),
    "diabetes": lambda: load_diabetes(return_X_y=True),
    "wide": lambda: make_blobs(3000, 200, centers=2, cluster_std=30, random_state=0),  # Multiplied in fixed point.
}


class Pod:
    """The installed wheel with an empty cache, to which anything that had to be compiled is added."""

    def __init__(self, programs, cache):
        self.programs, self._cache = programs, cache
        self._variables = os.environ | {"NUMBA_CACHE_DIR": str(cache), "PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": ""}

    def run(self, *arguments, program="widemargin"):
        return output_of(self.programs / program, *arguments, env=self._variables)

    def serve(self, path, target=""):
        return Server(path, program=[self.programs / "widemargin"], env=self._variables | {VARIABLE: target})

    def compiled(self):
        return sorted(path.name for path in self._cache.glob("*/*"))


@pytest.fixture
def pod(wheel_programs, tmp_path):
    return Pod(wheel_programs, tmp_path / "cache")


def write_data(name, folder):
    if name == "iris":
        return write_iris(folder)
    path = folder / name
    if name == "words":
        rows = random_array((1500, 20_000), density=0.002, rng=0, format="csr")
        dump_svmlight_file(rows, rows[:, :10_000].sum(axis=1) > 10, str(path))
    else:
        rows, target = TABLES[name]()
        np.savetxt(path, np.c_[rows, target], delimiter=",", fmt="%g")
    return path


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ("iris", "--tune --probability"),
        ("digits", "--cv=3 --class-weight=balanced"),
        ("diabetes", "--kernel=poly"),
        ("iris", "--compact"),
        ("diabetes", "--tune --report=report.html --interval=0.9"),
        ("words", "--kernel=linear"),
        ("words", "--C=100"),
        ("wide", "--C=10"),
    ],
)
def test_a_typical_job_and_serving_its_model_compile_nothing(pod, tmp_path, monkeypatch, data, options):
    monkeypatch.chdir(tmp_path)
    path, model = write_data(data, tmp_path), tmp_path / "model.wm"
    pod.run("train", path, "--out", model, *options.split())
    pod.run("evaluate", model, path)
    pod.run("predict", model, path, *["--explain"] * (data in ("iris", "diabetes") and "poly" not in options))
    with pod.serve(model):
        assert pod.compiled() == []


@pytest.mark.parametrize("target", ["", TARGETS[-1].name])
def test_serving_compiles_nothing(pod, tmp_path, target):
    (tmp_path / "models").mkdir()
    with pod.serve(save_models(tmp_path / "models"), target) as server:
        for copies in (1, 2000):
            answer = server.predict("iris", FLOWERS.tolist() * copies, outputs=["scores", "probabilities"])
            assert answer.json()["predictions"] == SPECIES * copies
            assert server.infer("iris", tensor(FLOWERS.tolist() * copies, datatype="FP32")).status_code == 200
            assert server.predict("birds", [{"island": "Dream", "body_mass_g": None}] * copies).status_code == 200
            assert server.predict("topics", [{"51": 1}] * copies).status_code == 200
    assert pod.compiled() == []


def test_the_native_target_compiles_for_itself(pod, tmp_path):
    with pod.serve(save_models(tmp_path) / "width.wm", "native"):
        assert pod.compiled() != []


def test_python_compiles_nothing_and_gets_the_bits_of_compiled_code(pod, tmp_path):
    code = f"""
from sklearn.datasets import load_digits
from widemargin import SVC
X, y = load_digits(return_X_y=True)
assert SVC().fit(X, y).score(X, y) > 0.99
SVC(C=10).fit(X / 7, y).save({str(tmp_path / "baked.wm")!r})
"""
    pod.run("-c", code, program="python")
    assert pod.compiled() == []
    X, y = load_digits(return_X_y=True)
    assert SVC(C=10).fit(X / 7, y).model_.to_bytes() == (tmp_path / "baked.wm").read_bytes()


def test_a_fit_whose_rounds_overlap_compiles_nothing(pod):
    code = """
from sklearn.datasets import make_classification
from widemargin import SVC
SVC(verbose=True).fit(*make_classification(30_000, 20, flip_y=0.2, random_state=0))
"""
    assert "look-ahead, segments in turn" in pod.run("-c", code, program="python")
    assert pod.compiled() == []


def test_the_health_check_passes_only_once_a_model_is_ready(tmp_path):
    def status(url):
        variables = os.environ | {"WIDEMARGIN_HTTP_PORT": url.rpartition(":")[2]}
        return subprocess.run([sys.executable, "-m", "widemargin_service.image.health"], env=variables).returncode

    with Server(tmp_path) as server:
        assert status(server.url) == 1
        save_models(tmp_path)
        until(lambda: status(server.url) == 0)
    assert status(server.url) == 1
