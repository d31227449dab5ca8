"""The options of `train`, in groups. `compare` shares some of them."""

from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter
from cyclopts.validators import Number

from widemargin.storage import LocalFolder

if TYPE_CHECKING:
    from widemargin.training.preprocessing import Recipe

type DataFile = Annotated[Path, Parameter(allow_leading_hyphen=True)]
Repeated = Parameter(negative=(), show_default=False)


@Parameter(name="*", group="Columns")
@dataclass(frozen=True, kw_only=True)
class Columns:
    target: str | None = None
    """The column to predict. The default is a table's last."""
    drop: Annotated[list[str], Repeated] = field(default_factory=list)
    """A column to leave out. May be repeated."""
    keep: Annotated[list[str], Repeated] = field(default_factory=list)
    """A column to use even if it looks like an id. May be repeated."""
    categorical: Annotated[list[str], Repeated] = field(default_factory=list)
    """A column whose values are categories, even if they are numbers. May be repeated."""
    numeric: Annotated[list[str], Repeated] = field(default_factory=list)
    """A column of numbers, whatever it looks like. May be repeated."""
    date: Annotated[list[str], Repeated] = field(default_factory=list)
    """A column of dates, times or durations. May be repeated."""
    text: Annotated[list[str], Repeated] = field(default_factory=list)
    """A column of free text. May be repeated."""
    weight: str | None = None
    """The column that holds each row's weight."""
    group: str | None = None
    """A column such as a patient's id: rows with the same value share a fold. The default is an id that repeats."""
    time: str | None = None
    """A column of dates or numbers: every fold is scored on later rows than it was trained on."""
    scale: Literal["auto", "standard", "minmax", "none"] = "auto"
    """`auto` maps a table's numbers so that skew and wild values do no harm. To export to LIBSVM, use `standard`."""

    def recipe(self) -> Recipe:
        from widemargin.training.preprocessing import Recipe

        return Recipe(**{name: getattr(self, name) for name in Recipe._fields})


@Parameter(name="*", group="Parameters (with --tune, repeat one to list its values)")
@dataclass(frozen=True, kw_only=True)
class Parameters:
    kernel: Annotated[list[str], Repeated] = field(default_factory=list)
    """rbf, laplacian, linear, poly or sigmoid. For a table, svc and svr default to laplacian unless --C or --gamma is
    given. Otherwise the default is rbf."""
    loss: Annotated[list[str], Repeated] = field(default_factory=list)
    """hinge or squared_hinge for svc; epsilon_insensitive or squared_epsilon_insensitive for svr. For a table, the
    default is the squared one unless --kernel, --C or --gamma is given."""
    cost: Annotated[list[float], Repeated, Parameter(name=["--C", "-C"])] = field(default_factory=list)
    """The cost of a margin error. `inf` is the hard margin."""
    gamma: Annotated[list[float | Literal["scale", "auto"]], Repeated] = field(default_factory=list)
    """The kernel's γ: a number, `scale` (the default) or `auto`."""
    epsilon: Annotated[list[float], Repeated] = field(default_factory=list)
    """The tube's half-width, in the target's own units. It is 0.1 after scaling, or 0.02 with a table's defaults."""
    nu: Annotated[list[float], Repeated] = field(default_factory=list)
    """The largest share of margin errors, for nu-svc, nu-svr and one-class. The default is 0.5."""
    alpha: Annotated[list[float], Repeated] = field(default_factory=list)
    """The penalty of `ridge`, which is 1 / C."""
    degree: Annotated[list[int], Repeated] = field(default_factory=list)
    """Of the polynomial kernel, 3 by default."""
    coef0: Annotated[list[float], Repeated] = field(default_factory=list)
    """The constant of the polynomial and sigmoid kernels."""
    class_weight: Annotated[list[Literal["balanced"]], Repeated] = field(default_factory=list)
    """`balanced` makes every class count alike."""
    tol: Annotated[list[float], Repeated] = field(default_factory=list)
    """The KKT gap at which the solver stops, 0.001 by default."""
    max_iter: Annotated[list[int], Repeated] = field(default_factory=list)
    """The most solver steps."""

    def given(self) -> dict[str, list[Any]]:
        """By the estimators' names."""
        values = {"C" if item.name == "cost" else item.name: getattr(self, item.name) for item in fields(self)}
        return {name: listed for name, listed in values.items() if listed}


@Parameter(name="*", group="Validation and search")
@dataclass(frozen=True, kw_only=True)
class Validation:
    cv: Annotated[int | None, Parameter(validator=Number(gte=2))] = None
    """Cross-validate on this many folds."""
    tune: bool = False
    """Search for C, γ and ε, and for a table the kernel, loss and column weights. What is given once stays fixed."""
    score: str | None = None
    """What to tune for, to set the threshold for and to gate on: accuracy (the default), balanced_accuracy, f1,
    precision, recall, roc_auc, average_precision or log_loss; for regression r2 (the default), rmse or mae."""
    time_budget: Annotated[float | None, Parameter(validator=Number(gt=0))] = None
    """End the search after this many seconds, with the best found."""
    seed: Annotated[int, Parameter(validator=Number(gte=0, lt=2**32))] = 0
    """For shuffling rows into folds."""
    cluster: str | None = None
    """Run the search, the folds and the pairs of classes on the workers of this Dask scheduler, such as
    tcp://scheduler:8786."""


@Parameter(name="*", group="Decisions")
@dataclass(frozen=True, kw_only=True)
class Decisions:
    probability: bool = False
    """Also learn each class's probability."""
    label_by: Literal["score", "probability"] = "score"
    """Predict the class with the best score, or the most probable one."""
    threshold: float | None = None
    """Predict the positive class from this probability on. For one-class, the share of rows to flag (0.05)."""
    positive: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    """The class that --threshold, precision and recall are about. The default is yes, true or 1, or else the rarer."""
    interval: float | None = None
    """Also learn a regression's prediction intervals, which hold the truth this often, such as 0.9."""


@Parameter(name="*", group="Size and memory")
@dataclass(frozen=True, kw_only=True)
class Size:
    compact: bool = False
    """Shrink the model to the fewest vectors that stay within --tolerance."""
    tolerance: Annotated[float | None, Parameter(validator=Number(gt=0, lt=1))] = None
    """The accuracy or R² that compaction may lose, 0.002 by default."""
    max_vectors: Annotated[int | None, Parameter(validator=Number(gte=1))] = None
    """Compact to at most this many vectors, whatever is lost."""
    cache_size: Annotated[float | None, Parameter(validator=Number(gt=0))] = None
    """MiB for kernel values. The default is about a quarter of the memory that is left, and at most 4,000."""
    device: Literal["cpu", "cuda"] = "cpu"
    """Where training computes kernel values. cuda needs the extra `gpu`. The model predicts on a CPU either way."""


def plan_options(validation: Validation, size: Size) -> dict[str, Any]:
    """The keywords for `plan_of`."""
    return {name: value for name, value in (asdict(validation) | asdict(size)).items() if name != "cluster"}


@Parameter(name="*", group="Long jobs")
@dataclass(frozen=True, kw_only=True)
class Resuming:
    checkpoint: Path | None = None
    """Save the final fit's state in this folder, and carry on from any state that a killed job left there."""
    checkpoint_seconds: Annotated[float | None, Parameter(validator=Number(gte=0))] = None
    """The time between checkpoints, 30 by default."""


@Parameter(name="*", group="Results")
@dataclass(frozen=True, kw_only=True)
class Results:
    out: Path | None = None
    """The model file to write."""
    publish: Path | None = None
    """Instead of --out: a folder MODELS/NAME, or such a URL of object storage, in which to write the next VERSION.wm.
    It keeps the served version's columns, and is withheld if it is worse."""
    keep_versions: Annotated[int | None, Parameter(validator=Number(gte=1))] = None
    """After publishing, delete all but this many of the newest versions, and the pinned one."""
    new_schema: Annotated[bool, Parameter(negative=())] = False
    """Publish without keeping the served version's columns and classes, or comparing with it."""
    allow_worse: Annotated[bool, Parameter(negative=())] = False
    """Publish even with far fewer rows or a worse score than the served version. Its columns are still kept."""
    min_score: float | None = None
    """Write no model, and exit with status 3, if the test score, or else the cross-validated one, is worse."""
    report: Path | None = None
    """Write an HTML report."""
    metrics_file: Path | None = None
    """Write the job's metrics for node_exporter's textfile collector."""
    pushgateway: Annotated[str | None, Parameter(env_var="WIDEMARGIN_PUSHGATEWAY")] = None
    """Send the job's metrics to this Prometheus Pushgateway."""
    json: bool = False
    """Print one JSON object."""

    @property
    def model_name(self) -> str:
        """As a server will call the model."""
        return self.out.stem if self.out else LocalFolder(self.publish).name if self.publish else ""
