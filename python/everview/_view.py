"""Materialized views."""

from __future__ import annotations

from datetime import timedelta
from typing import TYPE_CHECKING, Literal, TypeAlias, TypedDict

import pyarrow as pa

from everview._display.frames import Title
from everview._everview import Query
from everview._feed import Feed
from everview._frame import Frame, query_of
from everview._named import NamedFrame
from everview._options import commit_number
from everview._replacement import Replacement
from everview._sessions import Sessions

if TYPE_CHECKING:
    from everview._status import Status

Outcome: TypeAlias = Literal["created", "unchanged", "replaced"]


class LastingOptions(TypedDict, total=False):
    """The options that are part of a view's definition."""

    refresh: str | timedelta
    on_error: Literal["reject", "quarantine"]


class ViewOptions(LastingOptions, total=False):
    """The options of `Database.create_view`."""

    cascade: bool


class View(NamedFrame):
    """A query whose result is kept, and follows its tables at a cost that follows their change."""

    def __init__(
        self, sessions: Sessions, name: str, defined: tuple[Outcome, str] | None = None
    ) -> None:
        super().__init__(sessions, name)
        self._defined = self._news = defined

    def _title(self) -> Title:
        return Title("View", self._name, self._news)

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
        from everview._status import Status

        return Status(**self._sessions.current().status(self._name))

    def subscribe(
        self, snapshot: bool = True, since: int | None = None, max_pending: str | int = "256MB"
    ) -> Feed:
        """A feed of the changes to its stored rows.

        Args:
            snapshot: Begin with a change that adds all its present rows.
            since: Begin instead with the commits after this one, such as an earlier feed's
                `version`. It is a `LimitError` if the history no longer reaches them.
            max_pending: The size past which unread changes are merged into one. If that is still
                too large, reading is a `LimitError`.
        """
        since = None if since is None else commit_number(since)
        connection = self._sessions.current()
        return Feed(connection.subscribe(self._name, snapshot, since, str(max_pending)))

    def changes(self, since: int) -> pa.Table:
        """The net change to its stored rows after the commit `since`, as a feed gives one.

        Raises:
            LimitError: If the history no longer reaches that far.
        """
        return self._sessions.current().changes(self._name, commit_number(since)).to_arrow()

    def errors(self) -> pa.Table:
        """The rows that are in quarantine now: each `row` as JSON, and its `error`."""
        return self._sessions.current().errors(self._name).to_arrow()

    def stage(
        self, frame_or_sql: Frame | str, name: str | None = None, auto_apply: bool = False
    ) -> Replacement:
        """Stages another definition, which hydrates in the background while writes go on.

        Args:
            name: That of the replacement; by default the view's, with `_replacement`.
            auto_apply: Apply it as soon as it has caught up.

        Raises:
            PlanError: If a dependent needs a column that it lacks, or it would read itself.
        """
        connection = self._sessions.current()
        plan, text = defining(frame_or_sql, self._sessions)
        name = connection.stage(self._name, plan, name, auto_apply, text)
        view, _ = connection.source(self._name)
        return Replacement(self._sessions, name, view, plan.plan_hash())

    def refresh(self) -> None:
        """Brings its stored rows up to date. Those of an immediate view already are."""
        self._sessions.current().refresh(self._name)

    def stored(self) -> Frame:
        """Its rows as last refreshed. Every other read is fresh.

        >>> import everview as ev
        >>> db = ev.connect()
        >>> t = db.create_table("t", {"a": [1]})
        >>> v = db.create_view("v", "SELECT sum(a) FROM t", refresh="manual")
        >>> _ = t.insert({"a": [2]})
        >>> v.rows(), v.stored().rows()
        ([(3,)], [(1,)])
        """
        return Frame(self._sessions, self._sessions.current().stored(self._name))


def defining(query: Frame | str, sessions: Sessions) -> tuple[Query, str | None]:
    """The plan of a view's definition, and its text if it has any."""
    if isinstance(query, str):
        return sessions.current().query(query), query.strip().rstrip("; \t\r\n")
    return query_of(query, sessions), None
