"""From a training file to features, with everything fitted on the rows that are trained on.

dataset = read_training(path, options, target)             # widemargin.io.read
data = prepare(dataset, choose_task(dataset), Recipe())    # choose_task is in widemargin.training.target
train, held_out = data.subset(rows), data.subset(others)   # for a fold; otherwise use `data` itself
inputs = train.fit_inputs()                                # for the Model
shift, scale = train.target_scaling()                      # for its Decision
fit(train.features(inputs), (train.target - shift) / scale, train.weights)
model.infer(held_out.features(inputs), ...)
data.summary(inputs), data.notes                           # for the user
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray

from widemargin.columns.cells import Cells
from widemargin.columns.choosing import CONSTANT, Chosen, Request, choose
from widemargin.columns.histograms import MOST_COLUMNS
from widemargin.columns.labels import Label
from widemargin.columns.markers import suspected_markers
from widemargin.columns.number import Number, read_numbers
from widemargin.columns.scaling import Scaling, distribution, spread
from widemargin.columns.spelling import number_text
from widemargin.errors import InputError
from widemargin.io.read import Dataset
from widemargin.io.table import Table
from widemargin.kernels.matrix import Doubles, Indexes, Matrix
from widemargin.model.inputs import Inputs
from widemargin.model.schema import Header, Schema
from widemargin.model_selection.splits import INDEPENDENT, Dependence
from widemargin.text import listed, shown
from widemargin.training.dependence import group_numbers, is_repeating_id, moments
from widemargin.training.fitting import fit_sparse, fit_table
from widemargin.training.novelty import alert_to_surprises
from widemargin.training.target import Task, encode_target

type Scale = Literal["auto", "standard", "minmax", "none"]

_HISTOGRAM_ROWS = 5000


class Recipe(NamedTuple):
    """The user's choices. Columns are given by name."""

    scale: Scale = "auto"
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    weight: str | None = None
    keep: Sequence[str] = ()
    """Columns to use even if they look like ids."""
    numeric: Sequence[str] = ()
    date: Sequence[str] = ()
    text: Sequence[str] = ()
    group: str | None = None
    time: str | None = None


class ColumnSummary(NamedTuple):
    name: str
    role: str
    """A column's `role`, or "target", "weight", "group" or "dropped"."""
    detail: str
    """What was done with it, or why it was left out."""


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Rows whose columns have their roles, but on which nothing has been fitted."""

    task: Task
    target: NDArray[Any]
    """Positions in `classes`, or numbers in the target's own units. Zeros for novelty."""
    classes: tuple[Label, ...]
    """As they were written, for `Decision.classes`."""
    weights: Doubles
    """All positive: rows of zero weight are gone."""
    scale: Scale
    notes: Sequence[str]
    """For the user: dropped rows, skipped lines, and numbers that may mean "missing"."""
    schema: Schema
    """Its columns have their kinds, and are not fitted."""
    table: Sequence[Cells] = ()
    """The cells of each of the schema's columns."""
    matrix: Matrix | None = None
    """Or a LIBSVM file's rows."""
    unused: Sequence[ColumnSummary] = ()
    keeps_distances: bool = False
    """Whether `auto` must leave straight lines straight and far values far, as linear and one-class models need."""
    dependence: Dependence = INDEPENDENT
    fold_columns: dict[str, str] = field(default_factory=dict)
    """The names of the `group` and `time` columns."""
    served_positive: int | None = None
    """The position of the served version's positive class."""

    @property
    def is_plain(self) -> bool:
        """Whether the job keeps to LIBSVM's ways: for its files, and for a scaling that the user names."""
        return self.matrix is not None or self.scale != "auto"

    def __len__(self) -> int:
        return len(self.weights)

    def subset(self, rows: Indexes) -> Self:
        table, matrix = [cells.take(rows) for cells in self.table], None if self.matrix is None else self.matrix[rows]
        target, weights, dependence = self.target[rows], self.weights[rows], self.dependence.take(rows)
        return replace(self, target=target, weights=weights, table=table, matrix=matrix, dependence=dependence)

    def fit_inputs(self) -> Inputs:
        """The categories, vocabularies, fill values, ranges and scaling of these rows alone."""
        scaling: Scaling = self.scale if self.scale != "auto" else "robust" if self.keeps_distances else "rank"
        if self.matrix is not None:
            return fit_sparse(self.schema, self.matrix, self.weights, scaling)
        inputs = fit_table(self.schema, self.table, self.weights, scaling)
        return alert_to_surprises(inputs, self.table) if self.task == "novelty" and not self.is_plain else inputs

    def features(self, inputs: Inputs) -> Matrix:
        """These rows through `inputs`, which were fitted on any subset of the same data."""
        return inputs.from_cells(self.table) if self.matrix is None else inputs.from_raw(self.matrix.copy())

    def sampled_values(self, inputs: Inputs) -> Doubles | None:
        """Some rows as histograms count them. None if they are sparse, or if `inputs` cannot read them."""
        count = min(len(self), _HISTOGRAM_ROWS)
        some = self.subset(np.random.default_rng(0).choice(len(self), count, replace=False))
        if some.matrix is not None:
            return some.matrix.toarray() if inputs.low is not None and inputs.schema.width <= MOST_COLUMNS else None
        try:
            return inputs.values_of(some.table)
        except InputError:
            return None

    def target_scaling(self) -> tuple[float, float]:
        """A regression target's mean and standard deviation; (0, 1) for other tasks and for `scale="none"`."""
        if self.task != "regression" or self.scale == "none":
            return 0.0, 1.0
        target = spread(*distribution(self.target, self.weights))
        return float(target.mean[0]), float(target.deviation[0]) if target.low[0] < target.high[0] else 1.0

    def summary(self, inputs: Inputs) -> list[ColumnSummary]:
        """What was done with every column, in the file's order. A LIBSVM file's features share one entry."""
        if not inputs.schema.columns:
            scaled = "scaled to [-1, 1]" if self.scale == "minmax" else "standardised"
            first, last = (inputs.schema.name(position) for position in (0, inputs.schema.width - 1))
            how = "used as they are" if inputs.scale is None else scaled + ", kept sparse" * (inputs.scaled is not None)
            return [ColumnSummary(f"{first} to {last}", "numeric", how), *self.unused]
        entries = {entry.name: entry for entry in self.unused}
        for column, cells in zip(inputs.schema.columns, self.table, strict=True):
            missing = cells.is_empty().sum()
            filled = f" filled with the median, {column.fill:g}" if isinstance(column, Number) else ""
            detail = column.treatment() + f"; {missing:,} missing{filled}" * bool(missing)
            entries[column.name] = ColumnSummary(column.name, column.role, detail)
        return [entries[name] for name in self.schema.file_columns]


def prepare(dataset: Dataset, task: Task, recipe: Recipe) -> TrainingData:
    """Give each column its role. That needs the whole file, but looks at no feature's relation to the target."""
    if dataset.matrix is None:
        return _prepare_table(dataset, task, recipe)
    if given := [option for option, value in recipe._asdict().items() if value and option != "scale"]:
        raise InputError(f"options such as `{given[0]}` are for tables, but this is a LIBSVM file")
    values, classes, _ = encode_target(dataset, task)
    schema = Schema("sparse", dataset.matrix.shape[1], index_base=dataset.index_base)
    unused = [] if task == "novelty" else [ColumnSummary("label", "target", _target_detail(task, classes, recipe))]
    weights = np.ones(len(dataset))
    return TrainingData(task, values, classes, weights, recipe.scale, dataset.notes, schema, (), dataset.matrix, unused)


def _prepare_table(dataset: Dataset, task: Task, recipe: Recipe) -> TrainingData:
    table, notes, options = dataset.table, list(dataset.notes), options_by_column(dataset, recipe)
    weights = np.ones(len(table))
    if recipe.weight is not None:
        weights = _read_weights(table, Header(table.names).position(recipe.weight))
        if zeros := int((weights == 0).sum()):
            notes.append(f"dropped {zeros:,} row{'s' * (zeros > 1)} of zero weight")
        table, weights = table.where(weights > 0), weights[weights > 0]

    features: list[Chosen] = []
    unused: list[ColumnSummary] = []
    notation = table.origin.notation
    with table.placing_errors():
        values, classes, respelled = encode_target(replace(dataset, table=table), task)
        dependence, fold_columns = _dependence(table, recipe, options, notes)
        for position, (name, cells) in enumerate(zip(table.names, table.columns, strict=True)):
            option = options.get(position)
            if option == "target":
                unused.append(ColumnSummary(name, "target", _target_detail(task, classes, recipe)))
            elif option == "weight":
                unused.append(ColumnSummary(name, "weight", "each row's weight"))
            elif name == fold_columns.get("group") and option in (None, "drop"):
                unused.append(ColumnSummary(name, "group", "rows with the same value share a fold"))
            elif option == "drop" or (name in dataset.saved_indexes and not option):
                unused.append(ColumnSummary(name, "dropped", "on request" if option else "it is a saved index"))
            else:
                is_first, is_auto = position == 0 and len(table.columns) > 3, recipe.scale == "auto"
                found = choose(
                    cells, notation, cast(Request, option), is_first_of_several=is_first, numeric_flags=is_auto
                )
                if found == CONSTANT and task == "novelty" and is_auto:  # Any change in it is news.
                    found = choose(cells, notation, "keep")
                if isinstance(found, str):
                    unused.append(ColumnSummary(name, "dropped", found))
                else:
                    features.append(found)
    if not features:
        reasons = [f"{entry.name!r} was left out ({entry.detail})" for entry in unused if entry.role == "dropped"]
        cause = f"{', '.join(reasons[:5])}; use one with `keep`" if reasons else "if it has more, pass `delimiter`"
        raise InputError(f"{table.origin.name} has no column to learn from: {cause}")

    notes += [f"read the label {respelled}"] * bool(respelled)
    notes += [f"in column {found.column.name!r}, read {found.respelled}" for found in features if found.respelled]
    numeric = [
        (column.name, read_numbers(cells, notation)) for column, cells, _ in features if isinstance(column, Number)
    ]
    numeric += [(str(dataset.target_name), values)] * (task == "regression")
    for marker, names in suspected_markers(numeric).items():
        text, where = number_text(marker), listed(names, 3)
        notes.append(f"{text} is far from the other values of {where}; if it means missing, pass `missing={text}`")
    schema = Schema(
        "table",
        len(features),
        tuple(found.column for found in features),
        target=dataset.target_name,
        file_columns=tuple(table.names),
        missing=notation.missing.extra,
        decimal=notation.training_decimal,
    )
    cells_used = [found.cells for found in features]
    data = TrainingData(task, values, classes, weights, recipe.scale, notes, schema, cells_used, None, unused)
    return replace(data, dependence=dependence, fold_columns=fold_columns)


def _dependence(
    table: Table, recipe: Recipe, options: dict[int, str], notes: list[str]
) -> tuple[Dependence, dict[str, str]]:
    """Also the columns' names. With no `group`, the first repeating id that no option claims is one."""
    notation, found = table.origin.notation, {}
    for option in ("group", "time"):
        if (name := getattr(recipe, option)) is not None:
            found[option] = table.columns[_position(Header(table.names), option, name)]
    if recipe.group is None:
        free = (cells for at, cells in enumerate(table.columns) if options.get(at, "drop") == "drop")
        if repeating := next((c for c in free if c is not found.get("time") and is_repeating_id(c, notation)), None):
            found["group"] = repeating
            advice = "if new rows will have the same ids, pass it as `categorical`"
            notes.append(
                f"column {repeating.name!r} is an id that repeats, so it is a `group` and no feature; {advice}"
            )
    groups = group_numbers(found["group"], notation) if "group" in found else None
    times = moments(found["time"], notation) if "time" in found else None
    return Dependence(groups, times), {option: str(cells.name) for option, cells in found.items()}


def _position(header: Header, option: str, name: str) -> int:
    try:
        return header.position(name)
    except InputError as error:
        raise InputError(f"`{option}`: {error}") from None


def _read_weights(table: Table, column: int) -> Doubles:
    cells = table.columns[column]
    with table.placing_errors():
        weights = read_numbers(cells, table.origin.notation)
        if (unusable := ~(weights >= 0)).any():
            raise cells.error(unusable, f"a weight must be zero or more, but this is {shown(cells.first(unusable))}")
    if not weights.any():
        raise InputError(f"{table.origin.name}: every weight in column {cells.name!r} is zero")
    return weights


def options_by_column(dataset: Dataset, recipe: Recipe) -> dict[int, str]:
    """The option that names each column. A name that is no column's may be several, with commas between."""
    header, names = Header(dataset.table.names), dataset.table.names
    options = {} if dataset.target is None else {dataset.target: "target"}
    given = recipe._asdict() | {"weight": [] if recipe.weight is None else [recipe.weight]}
    given |= {"scale": [], "group": [], "time": []}
    for option, texts in given.items():
        for text in texts:
            for name in [text] if text in header or option == "weight" else text.split(","):
                position = _position(header, option, name)
                if options.setdefault(position, option) != option:
                    raise InputError(
                        f"column {names[position]!r} cannot have both `{options[position]}` and `{option}`"
                    )
    return options


def _target_detail(task: Task, classes: Sequence[Label], recipe: Recipe) -> str:
    if task == "regression":
        return "a number" + ", standardised" * (recipe.scale != "none")
    return f"{len(classes):,} classes: {listed(classes, 6)}" if classes else "not used by a one-class model"
