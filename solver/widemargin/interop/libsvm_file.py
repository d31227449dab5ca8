"""Reading the model file that svm-train writes: `name value ...` lines, `SV`, then a line for each support vector."""

from collections.abc import Iterator, Mapping
from math import comb
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from widemargin.interop.lines import INT_MAX, INT_MIN, Lines
from widemargin.interop.pairwise import Pairwise
from widemargin.io.libsvm import read_all
from widemargin.io.source import Source
from widemargin.kernels.functions import KERNELS, Kernel
from widemargin.kernels.matrix import Doubles, Matrix
from widemargin.text import shown

SVM_TYPES = {"c_svc": "svc", "nu_svc": "nu-svc", "one_class": "one-class", "epsilon_svr": "svr", "nu_svr": "nu-svr"}
KERNEL_TYPES = {"linear": "linear", "polynomial": "poly", "rbf": "rbf", "sigmoid": "sigmoid"}

_FIELDS = {
    *("svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho"),
    *("label", "nr_sv", "probA", "probB", "prob_density_marks"),
}


class ModelFile(NamedTuple):
    kind: str
    form: Pairwise
    """Each feature is in the column of its index, so column 0 is usually empty."""
    has_density_marks: bool


class _Header:
    """The fields may come in any order. Asking for one moves `lines` to it, so that an error names its line."""

    def __init__(self, lines: Lines) -> None:
        self._lines = lines
        self.fields: dict[str, tuple[int, list[str]]] = {}
        while (words := lines.take("the line 'SV'")) != ["SV"]:
            name = words[0]
            if name == "solver_type":
                raise lines.error("this is a LIBLINEAR model, and only LIBSVM's can be imported")
            if name not in _FIELDS:
                raise lines.error(f"{shown(name)} is not a field of a LIBSVM model")
            if name in self.fields:
                raise lines.error(f"{name} is given twice")
            self.fields[name] = lines.number, words[1:]
        self.end = lines.number

    def words(self, name: str) -> list[str]:
        if name not in self.fields:
            self._lines.number = self.end
            raise self._lines.error(f"the header has no {name}")
        self._lines.number, words = self.fields[name]
        return words

    def numbers(self, name: str, count: int = 1) -> tuple[float, ...]:
        return tuple(self._lines.numbers(self.words(name), count))

    def integers(self, name: str, count: int = 1, least: int = 0) -> tuple[int, ...]:
        return tuple(self._lines.integers(self.words(name), count, least, INT_MAX))

    def choice[Choice](self, name: str, choices: Mapping[str, Choice]) -> Choice:
        value = " ".join(self.words(name))
        self.require(value in choices, f"{name} {shown(value)} cannot be imported; expected {', '.join(choices)}")
        return choices[value]

    def require(self, condition: bool, problem: str) -> None:
        if not condition:
            raise self._lines.error(problem)


def read_model_file(path: Path) -> ModelFile:
    lines = Lines(path)
    header = _Header(lines)
    kind, kernel = header.choice("svm_type", SVM_TYPES), _kernel(header)
    is_classifier = kind.endswith("svc")
    (class_count,) = header.integers("nr_class")
    header.require(class_count >= 2, "a model needs at least two classes")
    header.require(is_classifier or class_count == 2, f"nr_class must be 2 for {kind}")
    (total,), outputs = header.integers("total_sv"), comb(class_count, 2)
    rho = np.array(header.numbers("rho", outputs))

    has_sigmoids = is_classifier and bool(header.fields.keys() & {"probA", "probB"})
    prob_a = header.numbers("probA", outputs) if has_sigmoids or "probA" in header.fields else ()
    prob_b = header.numbers("probB", outputs) if has_sigmoids else ()
    labels, counts = _classes(header, class_count, total) if is_classifier else ((), ())

    lines.number = header.end
    coefficients, vectors = _support_vectors(lines, total, class_count - 1)
    form = Pairwise(kernel, vectors, coefficients, rho, labels, counts, prob_a, prob_b)
    return ModelFile(kind, form, "prob_density_marks" in header.fields)


def _kernel(header: _Header) -> Kernel:
    name = header.choice("kernel_type", KERNEL_TYPES)
    needed = KERNELS[name].parameters
    (gamma,) = header.numbers("gamma") if "gamma" in needed else (1.0,)
    header.require(gamma >= 0, "gamma must not be negative")
    (degree,) = header.integers("degree") if "degree" in needed else (3,)
    (coef0,) = header.numbers("coef0") if "coef0" in needed else (0.0,)
    return Kernel(name, gamma, degree, coef0)


def _classes(header: _Header, class_count: int, total: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    labels = header.integers("label", class_count, INT_MIN)
    header.require(len(set(labels)) == class_count, "a label is given twice")
    counts = header.integers("nr_sv", class_count)
    header.require(sum(counts) == total, f"nr_sv adds up to {sum(counts)}, but total_sv is {total}")
    return labels, counts


class _Text(Source):
    """Text that has been read already, for the data reader."""

    def __init__(self, path: Path, text: str) -> None:
        self.path, self._text = str(path), text

    def blocks(self) -> Iterator[str]:
        yield self._text


def _support_vectors(lines: Lines, total: int, rivals: int) -> tuple[Doubles, Matrix]:
    """With its coefficients overwritten by one label, a line is a row of data, at the same line and columns."""
    coefficients: list[list[float]] = []
    data = [""] * len(lines.text)
    for words in lines.split(rivals):
        if len(coefficients) == total:
            raise lines.error(f"there are more support vectors than total_sv, {total}")
        coefficients.append(lines.numbers(words[:rivals], rivals))
        features = "".join(words[rivals:])
        if "#" in features or "qid:" in features:
            raise lines.error("a support vector cannot have a comment or a qid")
        data[lines.number - 1] = "0" + features.rjust(len(lines.text[lines.number - 1]) - 1)
    if len(coefficients) < total:
        raise lines.error(f"the file ends after {len(coefficients)} of its {total} support vectors")
    vectors = read_all(_Text(lines.path, "\n".join(data) + "\n")).matrix(0) if total else csr_array((0, 1))
    return np.array(coefficients).reshape(total, rivals).T, vectors
