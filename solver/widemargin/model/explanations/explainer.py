"""Choosing how a model's rows are explained, and explaining them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from scipy.sparse import csc_array, csr_array

from widemargin.columns.text import Text
from widemargin.errors import InputError
from widemargin.kernels.matrix import Doubles, Indexes, Matrix, as_matrix, is_dense, to_dense, unpacked
from widemargin.model.explanations.coalitions import MOST_ENUMERATED, coalition_count, coalition_effects
from widemargin.model.explanations.game import Game, runs
from widemargin.model.explanations.product import ProductFormula
from widemargin.model.explanations.score import ExplainedScore
from widemargin.model.explanations.typical import typical_values
from widemargin.model.explanations.words import Words
from widemargin.runtime.forks import cached_property
from widemargin.runtime.threads import parallel_map

if TYPE_CHECKING:
    from widemargin.model.model import Model
    from widemargin.model.outputs import ScoredRows

type Method = Literal["exact", "rescaled", "sampled"]

MOST_COLUMNS = 1 << 21
"""An explanation has a number for every column."""

_SECONDS_PER_FACTOR, _SECONDS_PER_MIXED_VALUE, _SECONDS_PER_CLASS, _SECONDS_PER_GAME = 6e-9, 1e-8, 4e-6, 2e-4
_MOST_NON_ZEROS = 1 << 17
_SECONDS_PER_OPEN_ENDED_ROW = 2e-3  # A text or a sparse row may be of any length, so none counts as quick.


@dataclass(frozen=True, eq=False)
class Explanation:
    """`baseline + effects.sum(axis=1)` is each row's score or, for a regression, its prediction."""

    columns: list[str]
    baseline: Doubles
    """For each row, the typical row's score. With three classes or more, it is that of the row's predicted class."""
    effects: Doubles
    """rows × columns."""
    method: Method
    """"exact" Shapley values; those of the kernel's outputs, "rescaled" to the score; or a "sampled" estimate."""
    words: dict[str, list[dict[str, float]]]
    """For each text column and each row, the effects of the words that weigh most."""


class Explainer:
    def __init__(self, model: "Model") -> None:
        self._model, self._score = model, ExplainedScore(model.decision)
        schema, kernel = model.inputs.schema, model.expansion.kernel
        self._inputs, is_plain = model.inputs.before_steps, not (model.inputs.steps or model.decision.members)
        self._has_formula = is_plain and (kernel.is_stationary or kernel.name == "linear")
        is_small, is_direct = schema.width <= MOST_ENUMERATED, self._has_formula and self._score.is_affine
        self._enumerates = is_small and not is_direct
        self.method: Method = "exact" if is_small or is_direct else "rescaled" if self._has_formula else "sampled"
        self._ends = np.cumsum([column.feature_count for column in schema.columns], dtype=np.int64)
        self._texts = {at: column for at, column in enumerate(schema.columns) if isinstance(column, Text)}
        self.text_columns = [column.name for column in self._texts.values()]

    @cached_property
    def columns(self) -> list[str]:
        schema = self._model.inputs.schema
        return list(map(schema.name, range(schema.width)))

    def effects(self, rows: "ScoredRows") -> Doubles:
        """For each row, its baseline and then each column's effect."""
        width, positions = self._model.inputs.schema.width, self._positions(rows)
        table, scores = np.zeros((len(positions), 1 + width)), self._score.of(rows.decision_values, positions)

        def explain(number: int, game: Game, start: Doubles) -> None:
            end, position = rows.decision_values[number], int(positions[number])
            effects = self._solve(game, start, end, position, self._has_formula and not self._enumerates)
            baseline = self._score.of(start[None], position)[0]
            # The model may score in float32. What that rounds away is shared out, so that the sum is the served score.
            if total := (sizes := np.abs(effects)).sum():
                effects += (scores[number] - baseline - effects.sum()) * (sizes / total)
            columns = self._columns_of(game.features[game.starts[:-1]])
            known = columns.searchsorted(width)
            table[number, 0], table[number, 1 + columns[:known]] = baseline, effects[:known]

        self._for_each_row(rows, explain)
        return table

    def words(self, rows: "ScoredRows") -> list[list[dict[str, float]]]:
        """For each row and text column. They come from a finer game, in which each term of a text is a player."""
        positions = self._positions(rows)

        def explain(number: int, game: Game, start: Doubles) -> list[dict[str, float]]:
            columns = self._columns_of(game.features)
            players = np.where(np.isin(columns, list(self._texts)), len(self._ends) + game.features, columns)
            game, end = game._replace(starts=runs(players)), rows.decision_values[number]
            effects = self._solve(game, start, end, int(positions[number]), self._has_formula)
            features, columns = game.features[game.starts[:-1]], columns[game.starts[:-1]]
            is_present, found = game.row[game.starts[:-1]] != 0, []
            for at, words in self._words.items():
                first, own = self._ends[at] - self._texts[at].feature_count, (columns == at) & is_present
                found.append(words.heaviest(features[own] - first, effects[own]))
            return found

        return self._for_each_row(rows, explain)

    def seconds_per_row(self, by_term: bool = False) -> float:
        """A rough estimate of one core's time for `effects` or, `by_term`, for `words`."""
        expansion, schema = self._model.expansion, self._model.inputs.schema
        count, is_open_ended = expansion.vectors.shape[0], bool(self._texts) or not schema.columns
        listed: int = expansion.width if is_dense(expansion.vectors) else 2 * expansion.vectors.nnz // max(1, count)
        seconds: float = _SECONDS_PER_FACTOR * listed * (count if expansion.kernel.is_stationary else 1)
        if not self._has_formula or (self._enumerates and not by_term):
            coalitions = coalition_count(self._inputs.feature_count if by_term else schema.width)
            values = listed + len(expansion.intercepts) + sum(step.matrix.nnz for step in self._model.inputs.steps)
            seconds = coalitions * (expansion.seconds_per_row + _SECONDS_PER_MIXED_VALUE * values)
        seconds += _SECONDS_PER_CLASS * len(self._model.classes)
        return seconds + (_SECONDS_PER_OPEN_ENDED_ROW if is_open_ended else _SECONDS_PER_GAME)

    @staticmethod
    def _positions(rows: "ScoredRows") -> Indexes:
        return rows.positions if len(rows.positions) else np.zeros(len(rows.decision_values), np.int64)

    def _columns_of(self, features: Indexes) -> Indexes:
        return self._ends.searchsorted(features, "right") if len(self._ends) else features

    def _for_each_row[T](self, rows: "ScoredRows", job: Callable[[int, Game, Doubles], T]) -> list[T]:
        """`job` takes the row's number, its game, and the outputs of its reference."""
        assert rows.features is not None
        features, (blank, typical_outputs), width = rows.features, self._typical, self._inputs.feature_count
        is_whole = is_dense(features) and len(blank.features) == width
        sparse = None if is_whole else unpacked(features)

        def run(number: int) -> T:
            if sparse is None:
                return job(number, blank._replace(row=features[number].astype(np.float64)), typical_outputs)
            some = slice(*sparse.starts[number : number + 2])
            listed = np.union1d(blank.features, sparse.columns[some])
            if len(listed) > len(blank.features) + _MOST_NON_ZEROS:
                raise InputError(f"a row with over {_MOST_NON_ZEROS:,} features that are not 0 cannot be explained")
            row, reference = np.zeros((2, len(listed)))
            row[listed.searchsorted(sparse.columns[some])] = sparse.values[some]
            reference[listed.searchsorted(blank.features)] = blank.reference
            game, outputs = Game(listed, row, reference, runs(self._columns_of(listed))), typical_outputs
            if (is_extra := listed >= width).any():  # An index that training never had is part of the baseline.
                reference[is_extra] = row[is_extra]
                outputs = self._outputs(game, reference[None])[0]
            return job(number, game, outputs)

        return parallel_map(run, range(len(rows.decision_values)), rows.threads)

    @cached_property
    def _typical(self) -> tuple[Game, Doubles]:
        """The typical row against itself, and its outputs."""
        inputs, expansion = self._inputs, self._model.expansion
        row = inputs.from_rows([typical_values(self._model.inputs, expansion)])
        if (self._has_formula and is_dense(expansion.vectors) and expansion.kernel.is_stationary) or is_dense(row):
            listed, values = np.arange(row.shape[1]), to_dense(row)[0].astype(np.float64)
        else:
            listed, values = row.indices.astype(np.int64), row.data.astype(np.float64)
        return Game(listed, values, values, runs(self._columns_of(listed))), self._decision_values(row)[0]

    def _outputs(self, game: Game, values: Doubles) -> Doubles:
        """Of rows of the game's features."""
        width = max(self._inputs.feature_count, 1 + int(game.features[-1]))
        if len(game.features) == width == self._inputs.feature_count:
            return self._decision_values(values)
        parts = values.ravel(), np.tile(game.features, len(values)), np.arange(len(values) + 1) * values.shape[1]
        return self._decision_values(as_matrix(csr_array(parts, (len(values), width))))

    def _decision_values(self, features: Matrix) -> Doubles:
        return self._model.decision_values(self._model.inputs.after_steps(features))

    def _solve(self, game: Game, start: Doubles, end: Doubles, position: int, by_formula: bool) -> Doubles:
        """Each player's effect on the score of the class at `position`, as the outputs go from `start` to `end`."""
        if not by_formula:
            return coalition_effects(game, lambda values: self._score.of(self._outputs(game, values), position))
        expansion, (outputs, slopes) = self._model.expansion, self._score.slopes(start, end, position)
        if expansion.kernel.is_stationary:
            return self._product.effects(game, _combined(expansion.coefficients, outputs, slopes))
        known, weights = game.features.searchsorted(expansion.width), np.zeros(len(game.features))
        weights[:known] = (slopes[:, None] * to_dense(self._weights[:, game.features[:known]])[outputs]).sum(axis=0)
        return game.totals(weights * (game.row - game.reference))

    @cached_property
    def _product(self) -> ProductFormula:
        return ProductFormula(self._model.expansion)

    @cached_property
    def _weights(self) -> Matrix:
        weights = self._model.expansion.linear_weights()
        return weights if is_dense(weights) else csc_array(weights)

    @cached_property
    def _words(self) -> dict[int, Words]:
        return {at: Words(column) for at, column in self._texts.items()}


def _combined(coefficients: Matrix, outputs: Indexes, slopes: Doubles) -> Doubles:
    """Σ slope × that output's coefficients."""
    total = np.zeros(coefficients.shape[1])
    for output, slope in zip(outputs.tolist(), slopes.tolist(), strict=True):
        some = slice(*coefficients.indptr[output : output + 2])
        total[coefficients.indices[some]] += slope * coefficients.data[some]
    return total
