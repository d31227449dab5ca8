"""Running the other programs that these tests need. One that is missing fails the test: see .ci/install-tools."""

import shlex
import socket
import subprocess
import sys
import tomllib
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx

from tests.service.harness import IRIS, until

ROOT = Path(__file__).parents[2]
DEPLOY, PYTHONS = ROOT / "deploy", ROOT / ".tools/python"
DEPENDENCIES = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
UV = sys.executable, "-m", "uv", "--quiet"
TEST_TOOLS = "array-api-strict", "httpx", "hypothesis", "openpyxl", "pandas", "polars", "pytest"


def output_of(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=1800, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def environment_with(requirement, folder):
    """The programs of a new virtual environment."""
    output_of(*UV, "venv", "--python", sys.executable, folder)
    output_of(*UV, "pip", "install", "--python", folder, "--constraint", ROOT / "constraints.txt", requirement)
    return folder / "bin"


def passes_tests(python, arguments, variables):
    """Run some of the project's tests on another Python. pytest fails if it selects none."""
    command = *python, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *shlex.split(arguments)
    print(output_of(*command, cwd=ROOT, env=variables, stdin=subprocess.DEVNULL))


def write_iris(folder):
    rows = [f"{','.join(map(str, row))},{IRIS.target_names[n]}" for row, n in zip(IRIS.data, IRIS.target, strict=True)]
    (folder / "iris.csv").write_text("\n".join(["a,b,c,d,species", *rows]))
    return folder / "iris.csv"


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def daemon(command, folder, ready_url, **client_options):
    """Run a server that logs into `folder`, from when `ready_url` answers."""
    log = folder / f"{command[0]}.log"
    with log.open("wb") as stream:
        process = subprocess.Popen(list(map(str, command)), stdout=stream, stderr=stream, cwd=folder)

    def is_ready():
        assert process.poll() is None, log.read_text()
        try:
            return client.get(ready_url).is_success
        except httpx.TransportError:
            return False

    try:
        with httpx.Client(trust_env=False, **client_options) as client:
            until(is_ready)
        yield
    finally:
        process.kill()
        process.wait()
