"""The server's settings. Each is an option of `widemargin serve` and a WIDEMARGIN_* variable."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from cyclopts import Parameter, validators

_MIB = 1 << 20


def option(variable: str, **bounds: Any) -> Parameter:
    validator = validators.Number(**bounds) if bounds else None
    return Parameter(env_var=f"WIDEMARGIN_{variable}", validator=validator, negative=())


@dataclass(frozen=True, kw_only=True)
class Settings:
    api_key: Annotated[str | None, option("API_KEY")] = field(default=None, repr=False)
    """Require this key on everything but probes and metrics. Prefer the variable: `ps` shows options."""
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
    """The most scores and probabilities in one answer."""
    body_seconds: Annotated[float, option("BODY_SECONDS", gt=0)] = 30.0
    """The time that a client has to send a request, and to read its answer."""
    max_in_flight: Annotated[int, option("MAX_IN_FLIGHT", gte=1)] = 1024
    """The most prediction requests that one worker handles at once."""
    max_buffered_bytes: Annotated[int, option("MAX_BUFFERED_BYTES", gte=1)] = 128 * _MIB
    """The most bytes of large request bodies that one worker holds at once."""
    max_backlog_seconds: Annotated[float, option("MAX_BACKLOG_SECONDS", gte=0)] = 30.0
    """The estimated work that one worker lets a large batch wait behind."""
    drain_seconds: Annotated[float, option("DRAIN_SECONDS", gte=0)] = 0.0
    """After SIGTERM, how long to go on serving while load balancers learn that the server is not ready."""
    log_level: Annotated[Literal["debug", "info", "warning", "error"], option("LOG_LEVEL")] = "info"
    """`debug` adds a line for every prediction request."""
