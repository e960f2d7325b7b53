"""How views and their replacements stand."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Status:
    """A view's size and progress at one moment."""

    version: int
    """The last commit that its stored rows reflect."""
    pending_rows: int
    """The changed rows that they have yet to take in, less those that cancel."""
    rows: int
    """The number of its stored rows."""
    state_bytes: int
    """The memory that it and its operators keep."""
    rows_processed: int
    """The rows that all its operators have handled so far, in this process."""
    error: str | None
    """Why it cannot be brought up to date, if so."""


@dataclass(frozen=True, kw_only=True)
class ReplacementStatus(Status):
    """A replacement's status beside its view's. Its own counts are 0 while it hydrates."""

    state: Literal["hydrating", "ready", "failed", "applied"]
    """It is ready once it has caught up. If it has failed, `error` says why."""
    progress: float
    """From 0 to 1."""
    old_rows: int
    """The number of the view's stored rows."""
    old_state_bytes: int
    """The memory that the view and its operators keep."""
    rows_added: int | None
    """The rows that applying it would bring, once that is known."""
    rows_removed: int | None
    """The rows that applying it would take away, once that is known."""
    diff_bytes: int | None
    """The size of that change, once that is known."""
