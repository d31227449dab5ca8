"""What one worker's requests share."""

from collections.abc import Sequence
from dataclasses import dataclass

from widemargin_service.metrics.ledger import Page
from widemargin_service.models.registry import Registry
from widemargin_service.settings import Settings


@dataclass
class Context:
    settings: Settings
    registry: Registry
    pages: Sequence[Page]
    """Every process's metrics."""
    page: Page
    """This worker's metrics."""
    threads: int
    """This worker's share of the cores."""
    draining: bool = False
