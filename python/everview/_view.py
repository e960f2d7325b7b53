"""Materialized views."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from everview._everview import Query
from everview._feed import Feed
from everview._named import NamedFrame
from everview._sessions import Sessions

Outcome: TypeAlias = Literal["created", "unchanged", "replaced"]


@dataclass(frozen=True, kw_only=True)
class Status:
    """A view's size and progress at one moment."""

    version: int
    """The commit that its rows reflect."""
    pending_rows: int
    """The changed input rows that it has yet to take in."""
    rows: int
    """The rows that it holds."""
    state_bytes: int
    """The memory that it and its operators keep."""
    rows_processed: int
    """The rows that all its operators have handled so far, in this process."""
    error: str | None
    """Why it cannot be brought up to date, if so."""


class View(NamedFrame):
    """A query whose result is kept, and follows its tables at a cost that follows their change."""

    def __init__(
        self, sessions: Sessions, name: str, defined: tuple[Outcome, str] | None = None
    ) -> None:
        super().__init__(sessions, name)
        self._defined = defined

    @property
    def _definition(self) -> Query:
        return self._sessions.current().definition(self._name)

    @property
    def outcome(self) -> Outcome:
        """What the defining call did: the one that gave this object, or else the latest."""
        return (self._defined or self._sessions.current().last_defined(self._name))[0]

    @property
    def reason(self) -> str:
        """The cause of `outcome` in words, such as the part of the query that changed."""
        return (self._defined or self._sessions.current().last_defined(self._name))[1]

    @property
    def status(self) -> Status:
        """Its size and progress now."""
        return Status(**self._sessions.current().status(self._name))

    def subscribe(self, snapshot: bool = True) -> Feed:
        """A feed of its changes. With `snapshot`, the first change adds all its present rows."""
        return Feed(self._sessions.current().subscribe(self._name, snapshot))

    def refresh(self) -> None:
        """Brings it up to date. A view that follows every commit already is."""
        self._sessions.current().definition(self._name)  # a dropped view is still an error
