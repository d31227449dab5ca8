"""The table of outputs that a caller can request beside the predictions.

`Model`, every protocol, the OpenAPI document, the server's limits and batching, and `widemargin predict` all read
`OUTPUTS`, so a new output needs an entry here and nothing else.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from widemargin.errors import InputError
from widemargin.kernels.matrix import Doubles, Indexes, Matrix
from widemargin.model.explanations.explainer import MOST_COLUMNS
from widemargin.text import listed, shown

if TYPE_CHECKING:
    from widemargin.model.model import Model

type RequestedOutputs = tuple[str, ...]
"""Names from `OUTPUTS`."""


class ScoredRows(msgspec.Struct, gc=False):
    """What one pass over the support vectors gives, and every output is computed from."""

    features: Matrix | None
    """The columns' own. Always present for an output that sets `uses_features`."""
    decision_values: Doubles
    positions: Indexes
    """Each predicted class's position in the model's classes; empty for regression."""
    threads: int = 1


@dataclass(frozen=True)
class Output:
    """An array of finite numbers or of strings, whose first axis is the rows. No row may depend on another."""

    description: str
    compute: Callable[["Model", ScoredRows], NDArray[Any]]
    columns: Callable[["Model"], list[str]]
    """A name for each of one row's values, for a CSV header. Their count is what the server's limits see."""
    is_available: Callable[["Model"], bool] = lambda _: True
    advice: str = ""
    """How to get a model that has this output."""
    seconds_per_row: Callable[["Model"], float] = lambda _: 0.0
    """Any work beyond scoring the row, from which the server decides whether to use a thread."""
    uses_features: bool = False
    is_public: bool = True
    """Whether the protocols and the command offer it."""
    as_json: Callable[["Model", NDArray[Any]], Any] = lambda _, values: values.tolist()
    """Its form in a protocol that is not confined to tensors."""
    companion: str | None = None
    """Another output that V1 and the command give with it, if the model has that."""


def target_columns(model: "Model", stem: str) -> list[str]:
    """`stem`, then `stem_2` and so on for a regression with several targets."""
    return [stem, *(f"{stem}_{number}" for number in range(2, model.decision.target_count + 1))]


def _score_columns(model: "Model") -> list[str]:
    classes = model.decision.classes
    if len(classes) <= 2:
        return target_columns(model, "score")
    if model.decision.pair_scores:
        return [f"score_{first}_vs_{second}" for first, second in combinations(classes, 2)]
    return [f"score_{label}" for label in classes]


def _explanation_json(model: "Model", table: Doubles) -> dict[str, Any]:
    about = {"method": model.explainer.method, "columns": model.explainer.columns}
    return about | {"baseline": table[:, 0].tolist(), "effects": table[:, 1:].tolist()}


def _words(model: "Model", rows: ScoredRows) -> NDArray[Any]:
    cells = [msgspec.json.encode(words).decode() for row in model.explainer.words(rows) for words in row]
    return np.array(cells, object).reshape(-1, len(model.explainer.text_columns))


def words_by_column(model: "Model", cells: NDArray[Any]) -> dict[str, list[dict[str, float]]]:
    columns = zip(model.explainer.text_columns, cells.T, strict=True)
    return {name: list(map(msgspec.json.decode, column)) for name, column in columns}


OUTPUTS: dict[str, Output] = {
    "scores": Output(
        "scikit-learn's decision_function: one score for each row or, with more than two classes, for each class.",
        lambda model, rows: model.decision.scores(rows.decision_values),
        _score_columns,
    ),
    "probabilities": Output(
        "A probability for each row and class.",
        lambda model, rows: model.decision.probabilities(rows.decision_values),
        lambda model: [f"probability_{label}" for label in model.decision.classes],
        is_available=lambda model: model.decision.probability is not None,
        advice="train it with `probability=True`",
    ),
    "interval": Output(
        "A lower and an upper bound for each row, which hold the truth as often as the model was trained to.",
        lambda model, rows: model.decision.intervals(rows.decision_values),
        lambda _: ["lower", "upper"],
        is_available=lambda model: model.decision.interval is not None,
        advice="train a regression with `interval=0.9`",
    ),
    "explanation": Output(
        "The typical row's score, then each column's Shapley effect. They add up to the row's score or prediction.",
        lambda model, rows: model.explainer.effects(rows),
        lambda model: ["baseline", *(f"effect_{name}" for name in model.explainer.columns)],
        is_available=lambda model: model.decision.target_count == 1 and model.inputs.schema.width <= MOST_COLUMNS,
        advice=f"it needs a single target, and at most {MOST_COLUMNS:,} columns",
        seconds_per_row=lambda model: model.explainer.seconds_per_row(),
        uses_features=True,
        as_json=_explanation_json,
        companion="words",
    ),
    "words": Output(
        "For each row and text column, a JSON object with the effects of the words that weigh most.",
        _words,
        lambda model: [f"words_{name}" for name in model.explainer.text_columns],
        is_available=lambda model: OUTPUTS["explanation"].is_available(model) and bool(model.explainer.text_columns),
        advice="it needs a text column",
        seconds_per_row=lambda model: model.explainer.seconds_per_row(by_term=True),
        uses_features=True,
        as_json=words_by_column,
    ),
    "margins": Output(
        "The functional margin of each row's predicted class, which is below 1 inside the margin.",
        lambda model, rows: model.decision.margins(rows.decision_values, rows.positions),
        lambda _: ["margin"],
        is_available=lambda model: model.decision.task == "classification",
        advice="only a classifier has them",
        is_public=False,
    ),
}


def available_outputs(model: "Model") -> RequestedOutputs:
    """The public outputs that this model has."""
    return tuple(name for name, output in OUTPUTS.items() if output.is_public and output.is_available(model))


def requested_outputs(model: "Model", names: Iterable[str]) -> RequestedOutputs:
    """A user's names, once each and in the table's order. Raises InputError for one that the model does not have."""
    names = list(names)
    for name in names:
        if name not in OUTPUTS or not OUTPUTS[name].is_public:
            raise InputError(f"there is no output {shown(name)}; this model has {listed(available_outputs(model))}")
        require_output(model, name)
    return tuple(name for name in OUTPUTS if name in names)


def with_companions(model: "Model", names: Sequence[str]) -> list[str]:
    companions = (OUTPUTS[name].companion for name in names if name in OUTPUTS)
    return [*names, *(name for name in companions if name and OUTPUTS[name].is_available(model))]


def require_output(model: "Model", name: str) -> Output:
    output = OUTPUTS[name]
    if not output.is_available(model):
        raise InputError(f"this model has no {name}" + (f"; {output.advice}" if output.advice else ""))
    return output


class Prediction(msgspec.Struct, gc=False):
    """A model's result for some rows."""

    predictions: NDArray[Any]
    """A label or a number for each row."""
    positions: Indexes | None
    """Each label's position in the model's classes; None for regression."""
    outputs: dict[str, NDArray[Any]]
    """The requested outputs, by name."""

    def part(self, rows: slice) -> "Prediction":
        positions = None if self.positions is None else self.positions[rows]
        outputs = {name: each[rows] for name, each in self.outputs.items()} if self.outputs else {}
        return Prediction(self.predictions[rows], positions, outputs)

    @staticmethod
    def joined(parts: "list[Prediction]") -> "Prediction":
        positions = [part.positions for part in parts if part.positions is not None]
        return Prediction(
            np.concatenate([part.predictions for part in parts]),
            np.concatenate(positions) if positions else None,
            {name: np.concatenate([part.outputs[name] for part in parts]) for name in parts[0].outputs},
        )
