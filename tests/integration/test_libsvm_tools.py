"""Import and export against LIBSVM's own svm-train, svm-predict and svm-scale (Debian's libsvm-tools)."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file, make_classification

import widemargin
from widemargin_service.cli.main import run

KERNELS = ["linear", "poly", "rbf", "sigmoid"]
CLASS_LABELS = np.array([7, -3, 12, 0, 5])
SIX_DIGITS = 2e-5  # svm-scale, and svm-predict for probabilities, print no more.


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def libsvm(command):
    return subprocess.run(command.split(), check=True, capture_output=True, text=True).stdout


def ours(command):
    assert run(command.split()) == 0


def write_data(classes, *, regression=False, raw=False, unseen=False):
    """train.svm and test.svm, whose labels first appear out of order. Only test rows have the last feature."""
    rows, numbers = make_classification(500, 8, n_informative=6, n_classes=classes, class_sep=0.7, random_state=0)
    rows = np.where(np.abs(rows) < 0.6, 0, rows / 3).round(3)
    target = 40 * rows[:, 0] + 25 * rows[:, 1] ** 2 + 300 if regression else CLASS_LABELS[numbers]
    if raw:
        rows = rows * [1, 10, 100, 0, 5, 1, 1000, 2] + [0, 50, 0, 3, -9, 0, 0, 0]
    if unseen:
        rows[:200, -1] = 0
    dump_svmlight_file(rows[:200], target[:200], "train.svm", zero_based=False)
    dump_svmlight_file(rows[200:], target[200:], "test.svm", zero_based=False)
    return rows[:200], target[:200], rows[200:]


def their_answers(data="test.svm", model="model.txt"):
    libsvm(f"svm-predict {data} {model} theirs.txt")
    return np.loadtxt("theirs.txt")


def our_answers():
    ours("predict model.wm test.svm --out ours.csv")
    return np.loadtxt("ours.csv", delimiter=",", skiprows=1, usecols=0)


def assert_same_probabilities(rows):
    """Returns the labels of svm-predict -b 1."""
    libsvm("svm-predict -b 1 test.svm model.txt theirs.txt")
    labels = [int(word) for word in Path("theirs.txt").read_text().partition("\n")[0].split()[1:]]
    table, model = np.loadtxt("theirs.txt", skiprows=1), widemargin.load("model.wm")
    columns = [1 + labels.index(label) for label in model.classes]
    np.testing.assert_allclose(model.predict_proba(rows), table[:, columns], atol=SIX_DIGITS)
    return table[:, 0]


def scaled(name, options="-r range.txt"):
    Path(f"{name}.scaled").write_text(libsvm(f"svm-scale {options} {name}.svm"))
    return f"{name}.scaled"


@pytest.mark.parametrize("kernel", range(4), ids=KERNELS)
@pytest.mark.parametrize(("svm_type", "classes"), [(0, 2), (0, 5), (1, 2), (1, 3), (2, 2), (3, 2), (4, 2)])
def test_import_and_export_again(svm_type, classes, kernel):
    write_data(classes, regression=svm_type >= 3, unseen=True)
    libsvm(f"svm-train -s {svm_type} -t {kernel} -g 0.4 -r 0.2 -c 3 train.svm model.txt")
    ours("import model.txt --out model.wm")
    expected = their_answers()
    assert len(np.unique(expected)) > 1
    np.testing.assert_allclose(our_answers(), expected, rtol=1e-10)
    ours("export model.wm --format libsvm --out again.txt")
    np.testing.assert_allclose(their_answers(model="again.txt"), expected, rtol=1e-10)


def test_tied_votes_follow_libsvms_label_order():
    _, _, rows = write_data(5)
    libsvm("svm-train -t 0 -c 10 train.svm model.txt")
    ours("import model.txt --out model.wm")
    model = widemargin.load("model.wm")
    votes = model.decision_function(rows).round()
    assert ((votes == votes.max(axis=1, keepdims=True)).sum(axis=1) > 1).sum() >= 5
    assert model.classes.tolist() != sorted(model.classes)
    np.testing.assert_array_equal(model.predict(rows), their_answers())


@pytest.mark.parametrize("first_label", [min, max])
@pytest.mark.parametrize("classes", [2, 4])
def test_imported_probabilities(classes, first_label):
    _, _, rows = write_data(classes)
    lines = Path("train.svm").read_text().splitlines(keepends=True)
    Path("train.svm").write_text("".join([first_label(lines, key=lambda line: int(line.split()[0])), *lines]))
    libsvm("svm-train -b 1 -g 1 train.svm model.txt")
    ours("import model.txt --out model.wm --label-by probability")
    np.testing.assert_array_equal(our_answers(), assert_same_probabilities(rows))


@pytest.mark.parametrize("limits", ["-l -1 -u 1", "-l 0 -u 2"])
@pytest.mark.parametrize(("kernel", "options"), [(1, ""), (2, "--features 8")])
def test_imported_range_file(limits, kernel, options):
    write_data(3, raw=True, unseen=True)
    libsvm(f"svm-train -t {kernel} -g 1 -r 1 {scaled('train', f'{limits} -s range.txt')} model.txt")
    ours(f"import model.txt --range range.txt --out model.wm {options}")
    np.testing.assert_array_equal(our_answers(), their_answers(scaled("test")))


def test_imported_target_range():
    _, target, _ = write_data(2, regression=True, raw=True)
    libsvm(f"svm-train -s 3 -b 1 {scaled('train', '-y 1 3 -s range.txt')} model.txt")
    ours("import model.txt --range range.txt --out model.wm")
    expected = target.min() + (their_answers(scaled("test")) - 1) / 2 * np.ptp(target)
    np.testing.assert_allclose(our_answers(), expected, rtol=SIX_DIGITS)
    ours("export model.wm --format libsvm --out again.txt --range range.txt")
    assert "Laplace" in libsvm(f"svm-predict -b 1 {scaled('test')} again.txt theirs.txt")
    np.testing.assert_allclose(np.loadtxt("theirs.txt"), expected, rtol=SIX_DIGITS)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("name", "classes"), [("SVC", 2), ("SVC", 5), ("NuSVC", 3), ("OneClassSVM", 2), ("SVR", 2), ("NuSVR", 2)]
)
def test_export(name, classes, kernel):
    rows, target, new = write_data(classes, regression=name.endswith("SVR"))
    fitted = getattr(widemargin, name)(kernel=kernel, gamma=0.4, coef0=0.2)
    fitted.set_params(**{"nu": 0.85} if name == "NuSVC" else {}).fit(rows, target)
    fitted.save("model.wm")
    ours("export model.wm --format libsvm --out model.txt")
    np.testing.assert_allclose(their_answers(), fitted.predict(new), rtol=1e-9)


@pytest.mark.parametrize("classes", [2, 4])
def test_exported_probabilities(classes):
    rows, target, new = write_data(classes)
    widemargin.SVC(probability=True).fit(rows, target).save("model.wm")
    ours("export model.wm --format libsvm --out model.txt")
    assert_same_probabilities(new)


@pytest.mark.parametrize("scale", ["standard", "minmax"])
@pytest.mark.parametrize("kind", ["svc", "svr", "ridge", "ls-svm", "logistic", "linear-svc"])
def test_exported_range_file(kind, scale):
    write_data(3, regression=kind in ("svr", "ridge"), raw=True)
    ours(f"train train.svm --model {kind} --scale {scale} --out model.wm")
    ours("export model.wm --format libsvm --out model.txt --range range.txt --no-probabilities")
    np.testing.assert_allclose(their_answers(scaled("test")), our_answers(), rtol=SIX_DIGITS)


@pytest.mark.parametrize("options", ["--model svc --kernel linear", "--model svr --kernel linear"])
def test_linear_export_absorbs_its_scaling(options):
    write_data(3, regression="svr" in options, raw=True)
    ours(f"train train.svm {options} --out model.wm")
    ours("export model.wm --format libsvm --out model.txt")
    np.testing.assert_allclose(their_answers(), our_answers(), rtol=1e-9)


def test_numbered_classes(capsys):
    rows, target, new = write_data(3)
    fitted = widemargin.SVC().fit(rows, [f"kind {label}" for label in target])
    fitted.save("model.wm")
    ours("export model.wm --format libsvm --out model.txt --number-classes")
    names = dict(line.split(" ", 1) for line in capsys.readouterr().out.splitlines())
    assert [names[f"{number:g}"] for number in their_answers()] == fitted.predict(new).tolist()


def test_export_without_support_vectors():
    rows, target, _ = write_data(2, regression=True)
    widemargin.SVR(epsilon=1000).fit(rows, target).save("model.wm")
    ours("export model.wm --format libsvm --out model.txt")
    np.testing.assert_allclose(their_answers(), (target.min() + target.max()) / 2)
