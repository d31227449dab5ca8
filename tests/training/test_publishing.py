from concurrent.futures import ThreadPoolExecutor

import pytest

from widemargin import SVC, load
from widemargin.training.publishing import publish, remove_old_versions


@pytest.fixture(scope="module")
def model():
    return SVC().fit([[0], [1]], [0, 1]).model_


def test_versions_count_as_numbers_and_other_files_are_left_alone(model, tmp_path):
    for name in ("9.wm", "10.wm", "best.wm", "3.txt"):
        (tmp_path / name).touch()
    assert publish(model, tmp_path).name == "11.wm"
    assert [path.name for path in remove_old_versions(tmp_path, 2)] == ["9.wm"]
    assert {path.name for path in tmp_path.iterdir()} == {"10.wm", "11.wm", "best.wm", "3.txt"}


def test_jobs_that_publish_together_each_get_a_version(model, tmp_path):
    with ThreadPoolExecutor(8) as pool:
        paths = list(pool.map(lambda _: publish(model, tmp_path / "models" / "churn"), range(16)))
    assert sorted(int(path.stem) for path in paths) == list(range(1, 17))
    assert all(load(path).predict([[1]]) == [1] for path in paths)
