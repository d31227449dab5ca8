"""The server's settings. Each is an option of `widemargin serve` and a WIDEMARGIN_* variable."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, CycloptsError, Parameter, validators

from widemargin.errors import InputError
from widemargin_service.whole_numbers import refuse_fractions

_MIB = 1 << 20


def option(variable: str, *platform_variables: str, **bounds: Any) -> Parameter:
    """A hosting platform's variable wins over ours, which the image may have set."""
    validator = validators.Number(**bounds) if bounds else None
    return Parameter(env_var=[*platform_variables, f"WIDEMARGIN_{variable}"], validator=validator, negative=())


def _split_paths(kind: object, text: str, **_: object) -> list[str]:
    """At each separator but the colon of a URL."""
    return re.split(f"{os.pathsep}(?!//)", text)


PATHS = Parameter(env_var=["WIDEMARGIN_PATHS", "AIP_STORAGE_URI"], env_var_split=_split_paths, negative=())


@dataclass(frozen=True, kw_only=True)
class Settings:
    api_key: Annotated[str | None, option("API_KEY")] = field(default=None, repr=False)
    """Require this key on everything but probes and metrics. Prefer the variable: `ps` shows options."""
    name: Annotated[str | None, option("NAME")] = None
    """What callers call the one model that the paths hold. The default is its file's or folder's name."""
    keep_versions: Annotated[int, option("KEEP_VERSIONS", gte=1)] = 3
    """How many of each model's newest versions stay loaded."""
    reload_seconds: Annotated[float, option("RELOAD_SECONDS", gte=0, lte=86_400)] = 1.0
    """How often to look for changed model files; 0 never looks."""
    max_body_bytes: Annotated[int, option("MAX_BODY_BYTES", gte=1)] = 16 * _MIB
    """The largest request body, before and after decompression."""
    max_rows: Annotated[int, option("MAX_ROWS", gte=1)] = 100_000
    """The most rows in one request."""
    max_nesting: Annotated[int, option("MAX_NESTING", gte=5, lte=500)] = 32
    """The deepest nesting of JSON arrays and objects."""
    max_answer_values: Annotated[int, option("MAX_ANSWER_VALUES", gte=1)] = 4_000_000
    """The most values of requested outputs, such as scores, in one answer."""
    body_seconds: Annotated[float, option("BODY_SECONDS", gt=0)] = 30.0
    """The time that a client has to send a request, and to read its answer."""
    max_in_flight: Annotated[int, option("MAX_IN_FLIGHT", gte=1)] = 1024
    """The most prediction requests that one worker answers at once, and the most whose bodies it waits for."""
    max_buffered_bytes: Annotated[int, option("MAX_BUFFERED_BYTES", gte=1)] = 128 * _MIB
    """The most bytes of large request bodies that one worker holds at once."""
    max_backlog_seconds: Annotated[float, option("MAX_BACKLOG_SECONDS", gte=0)] = 30.0
    """The estimated work that one worker lets a large batch wait behind."""
    drain_seconds: Annotated[float, option("DRAIN_SECONDS", gte=0)] = 0.0
    """After SIGTERM, how long to go on serving while load balancers learn that the server is not ready."""
    predict_route: Annotated[str | None, option("PREDICT_ROUTE", "AIP_PREDICT_ROUTE")] = None
    """Another path for /predict."""
    health_route: Annotated[str | None, option("HEALTH_ROUTE", "AIP_HEALTH_ROUTE")] = None
    """Another path for the readiness probe."""
    prediction_log: Annotated[Path | None, option("PREDICTION_LOG")] = None
    """Record every row and its answer in this folder, as JSON Lines. The files then hold your callers' data."""
    prediction_log_bytes: Annotated[int, option("PREDICTION_LOG_BYTES", gte=1)] = 1024 * _MIB
    """The most that the prediction log keeps. Its oldest files make way."""
    log_level: Annotated[Literal["debug", "info", "warning", "error"], option("LOG_LEVEL")] = "info"
    """`debug` adds a line for every prediction request."""

    def __post_init__(self) -> None:
        if self.api_key is not None:
            object.__setattr__(self, "api_key", self.api_key.strip())  # A key from a file ends in a newline.
            if not self.api_key:
                raise InputError("the API key is empty; set one, or unset WIDEMARGIN_API_KEY to serve without")
        if self.name is not None and not (self.name and self.name.isprintable() and "/" not in self.name):
            raise InputError("`name` must be printable, and hold no slash")


def settings_from_environment() -> Settings:
    def read(settings: Annotated[Settings | None, Parameter(name="*")] = None) -> Settings:
        return settings or Settings()

    return _call_with_variables(read)


def paths_from_environment() -> list[Path]:
    def read(paths: Annotated[list[Path] | None, PATHS] = None) -> list[Path]:
        if not paths:
            raise InputError("give the models' paths, or set WIDEMARGIN_PATHS")
        return paths

    return _call_with_variables(read)


def _call_with_variables[T](function: Callable[..., T]) -> T:
    """An empty command line, so that the variables are read and checked just as the command's are."""
    app = App(default_command=function, config=refuse_fractions)
    try:
        _, bound, _ = app.parse_args([], print_error=False, exit_on_error=False)
    except CycloptsError as error:
        raise InputError(str(error)) from None
    return function(*bound.args, **bound.kwargs)
