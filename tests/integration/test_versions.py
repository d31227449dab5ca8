"""The lowest versions that the project allows, and the older ones of a GPU image. `make test` has the latest.

Each has to compile, so only tests that lean on other libraries run. VERSION_TESTS gives pytest other arguments.
"""

import os
import sys

from tests.integration.programs import DEPENDENCIES, PYTHONS, ROOT, TEST_TOOLS, UV, output_of, passes_tests

VERSION_TESTS = """
    tests/estimators/test_scikit_learn_api.py tests/io/test_tables.py
    tests/service/cli/test_train.py tests/service/protocols/test_v1.py
"""
GPU_IMAGE = "numpy==2.2.*", "scikit-learn==1.7.*", "msgspec", "psutil", "safetensors"
FIT = """
import benchmarks.machine, widemargin
print(*widemargin.SVC().fit([[0], [1], [4], [5]], [7, 7, 9, 9]).predict([[0.5], [4.5]]))
"""
VARIABLES = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}


def test_the_tests_pass_on_the_lowest_versions(tmp_path):
    output_of(*UV, "venv", "--python", sys.executable, tmp_path)
    python = tmp_path / "bin/python"
    output_of(*UV, "pip", "install", "--python", python, "--resolution", "lowest-direct", *DEPENDENCIES)
    chosen = output_of(*UV, "pip", "freeze", "--python", python)
    assert "scikit-learn==1.9.1" in chosen
    output_of(*UV, "pip", "install", "--python", python, "--constraint", "-", ROOT, *TEST_TOOLS, input=chosen)
    passes_tests([python], os.environ.get("VERSION_TESTS", VERSION_TESTS), VARIABLES)


def test_a_clone_fits_on_the_python_of_a_gpu_image(tmp_path):
    output_of(*UV, "venv", "--python", PYTHONS / "older/bin/python", tmp_path)
    numba = next(each for each in DEPENDENCIES if each.startswith("numba"))
    output_of(*UV, "pip", "install", "--python", tmp_path, numba, *GPU_IMAGE)
    variables = VARIABLES | {"PYTHONPATH": str(ROOT / "solver")}
    assert output_of(tmp_path / "bin/python", "-c", FIT, cwd=ROOT, env=variables).split() == ["7", "9"]
