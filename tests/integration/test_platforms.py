"""Windows' Python under Wine, and Linux on Arm under QEMU. `.ci/install-tools` installs both Pythons.

Emulation is slow, so only a telling part of the tests runs. WINDOWS_TESTS and ARM_TESTS give pytest other arguments.
"""

import csv
import os
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest

from tests.integration.programs import DEPENDENCIES, PYTHONS, ROOT, TEST_TOOLS, UV, output_of, passes_tests, write_iris
from tests.service.harness import FLOWERS, PROGRAM, SPECIES, Server

WINDOWS_TESTS = "tests/runtime/test_binding.py tests/estimators/test_constraints.py -k 'not every_parameter'"
ARM_TESTS = "tests/kernels/test_tile.py -k 'sums_match and rbf and dense and True'"
# Rust's standard library needs this function, which Wine 8 lacks.
RANDOM_BYTES = """
#include <windows.h>
BOOLEAN NTAPI SystemFunction036(PVOID, ULONG);
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) { return SystemFunction036(data, size); }
"""
# Python does without these two where they are absent, but Wine 8 has stubs that crash.
SITE_CUSTOMIZE = """
import _winapi, sys
del _winapi.CopyFile2
sys.modules["_wmi"] = None
"""


def environment_for(platform, version, folder):
    """Install the project and the test tools into `folder`, and return the variables that put it on Python's path."""
    options = "--target", folder, "--python-platform", platform, "--python-version", version
    output_of(*UV, "pip", "install", *options, "--constraint", ROOT / "constraints.txt", *DEPENDENCIES, *TEST_TOOLS)
    output_of(*UV, "pip", "install", "--python", sys.executable, "--target", folder, "--no-deps", ROOT)
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    return inherited | {"PYTHONPATH": str(folder), "NUMBA_CACHE_DIR": str(folder / "cache")}


class Windows:
    python = "wine", PYTHONS / "windows/python.exe"

    def __init__(self, folder):
        self.program = [*self.python, "-m", "widemargin_service"]
        self.variables = environment_for("x86_64-pc-windows-msvc", "3.14", folder / "packages") | {
            "PYTHONUTF8": "1",  # As Python 3.15 has it.
            "WINEPREFIX": str(folder / "wine"),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml=",
        }
        (folder / "packages/sitecustomize.py").write_text(SITE_CUSTOMIZE)
        output_of("winecfg", "-v", "win10", env=self.variables)
        library = folder / "wine/drive_c/windows/system32/bcryptprimitives.dll"
        output_of("x86_64-w64-mingw32-gcc", "-shared", "-o", library, "-xc", "-", "-ladvapi32", input=RANDOM_BYTES)

    def run(self, *arguments):
        return output_of(*self.program, *arguments, env=self.variables, stdin=subprocess.DEVNULL)


@pytest.fixture(scope="module")
def windows(tmp_path_factory):
    machine = Windows(tmp_path_factory.mktemp("windows"))
    yield machine
    subprocess.run(["wineserver", "--kill"], env=machine.variables)  # It ends only this prefix's programs.


def table(path):
    with path.open(newline="") as stream:
        _, *rows = csv.reader(stream)
    return [row[0] for row in rows], np.array([row[1:] for row in rows], float)


@pytest.mark.parametrize("platform", ["x86_64-pc-windows-msvc", "aarch64-apple-darwin", "aarch64-manylinux_2_28"])
def test_the_dependencies_resolve_with_nothing_to_compile(platform):
    wheels = "--only-binary", ":all:", "--no-binary", "liac-arff"  # That one is pure Python.
    options = "--python-platform", platform, "--extra", "grpc", "--no-header", *wheels
    pins = output_of(*UV, "pip", "compile", *options, ROOT / "pyproject.toml")
    assert "numba==" in pins and ("uvloop==" in pins) == ("windows" not in platform)


def test_the_readmes_commands_run_on_windows(windows, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_iris(tmp_path).rename("flowers.csv")
    *jobs, serve = re.findall(r"^widemargin (.*)", (ROOT / "README.md").read_text(), re.MULTILINE)
    for job in jobs:
        windows.run(*shlex.split(job, comments=True))
    assert table(tmp_path / "predictions.csv")[0][0] == "setosa"
    piped = "bash", "-c", 'exec "$@" < /dev/null > >(cat) 2> >(cat >&2)', "-"  # Wine cannot hand Python a plain file.
    with Server(serve.split()[1], program=[*piped, *windows.program], env=windows.variables) as server:
        assert server.predict("flowers", FLOWERS.tolist()).json()["predictions"] == SPECIES
        assert server.metric("widemargin_rows_total") == len(FLOWERS)


def test_a_model_from_either_system_gives_the_same_answers_on_both(windows, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, systems = write_iris(tmp_path).name, (windows.run, lambda *arguments: output_of(*PROGRAM, *arguments))
    for number, trainer in enumerate(systems):
        trainer("train", data, "--publish", f"été-{number}")
        answers = []
        for predictor in systems:
            predictor("predict", f"été-{number}/1.wm", data, "--scores", "--out", "answers.csv")
            answers.append(table(tmp_path / "answers.csv"))
        (our_labels, our_scores), (their_labels, their_scores) = answers
        assert our_labels == their_labels and our_scores.shape == (150, 3)
        np.testing.assert_allclose(our_scores, their_scores, atol=1e-9)


def test_several_workers_are_refused_on_windows(windows):
    with pytest.raises(AssertionError, match="error: several --workers need forks, which Windows lacks"):
        windows.run("serve", "model.wm", "--workers", 2)


def test_the_library_passes_its_tests_on_windows(windows):
    passes_tests(windows.python, os.environ.get("WINDOWS_TESTS", WINDOWS_TESTS), windows.variables)


def test_the_kernels_pass_their_tests_on_arm(tmp_path):
    # On QEMU 7's default processor, NumPy uses SME for its own matrix products, and they come out wrong.
    emulator = "qemu-aarch64-static", "-cpu", "neoverse-n1", "-L", "/usr/aarch64-linux-gnu"
    python = *emulator, PYTHONS / "arm/bin/python3.15"
    variables = environment_for("aarch64-manylinux_2_28", "3.15", tmp_path)
    passes_tests(python, os.environ.get("ARM_TESTS", ARM_TESTS), variables)
