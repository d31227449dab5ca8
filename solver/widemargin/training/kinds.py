"""The kinds of model that the train job offers, one row each."""

from importlib import import_module
from typing import Any, Literal, NamedTuple

from widemargin.errors import InputError

KERNEL_PARAMETERS = {
    "rbf": ("gamma",),
    "linear": (),
    "poly": ("gamma", "degree", "coef0"),
    "sigmoid": ("gamma", "coef0"),
}


class Kind(NamedTuple):
    name: str
    task: Literal["classification", "regression", "novelty"]
    home: str
    """The estimator's module and class."""
    searched: tuple[str, ...]
    """What a search varies beside the kernel's parameters. The first sets the regularisation."""
    ranks_roughly: bool = False
    """Whether tol is in the units of the scores, so that a search may loosen it."""

    def estimator(self) -> Any:
        module, name = self.home.split(".")
        return getattr(import_module(f"widemargin.estimators.{module}"), name)()


KINDS = {
    kind.name: kind
    for kind in (
        Kind("svc", "classification", "classifiers.SVC", ("C",), ranks_roughly=True),
        Kind("nu-svc", "classification", "classifiers.NuSVC", ("nu",)),
        Kind("svr", "regression", "regressors.SVR", ("C", "epsilon"), ranks_roughly=True),
        Kind("nu-svr", "regression", "regressors.NuSVR", ("C", "nu"), ranks_roughly=True),
        Kind("one-class", "novelty", "one_class.OneClassSVM", ("nu",)),
    )
}


def kind_named(name: str) -> Kind:
    if name not in KINDS:
        raise InputError(f"there is no model kind {name!r}; use {', '.join(KINDS)}")
    return KINDS[name]
