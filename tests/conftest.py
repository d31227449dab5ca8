import sys

import pytest
from hypothesis import HealthCheck, settings

from tests.gpu import StrictCupy

# Examples are the same on every run, and the first one may have to compile.
settings.register_profile(
    "widemargin", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("widemargin")


def pytest_runtest_setup(item):
    if sys.platform == "win32" and item.get_closest_marker("unix"):
        pytest.skip("it needs Unix")


@pytest.fixture
def write(tmp_path):
    """Save text or bytes exactly as given, and return the path."""

    def write_file(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture
def cupy(monkeypatch):
    """`device="cuda"` runs on array-api-strict."""
    stand_in = StrictCupy()
    for name in ("cupy", "cupyx", "array_api_compat.cupy"):
        monkeypatch.setitem(sys.modules, name, stand_in)
    return stand_in
