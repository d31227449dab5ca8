import pytest

from tests.service.harness import Server, save_models


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return save_models(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="session")
def server(folder):
    with Server(folder) as running:
        yield running
