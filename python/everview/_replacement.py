"""New definitions of views that are staged, reviewed, and then applied or dropped."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pyarrow as pa

from everview._errors import PlanError
from everview._everview import Connection
from everview._sessions import Sessions

if TYPE_CHECKING:
    from everview._status import ReplacementStatus


class Replacement:
    """Another definition for a view. It hydrates in the background, and changes nothing until it
    is applied.

    >>> import everview as ev
    >>> db = ev.connect()
    >>> _ = db.create_table("t", {"a": [1, 2, 3]})
    >>> large = db.create_view("large", "FROM t WHERE a > 1")
    >>> stricter = large.stage("FROM t WHERE a > 2")
    >>> stricter.diff().to_pylist()
    [{'a': 2, '_weight': -1}]
    >>> stricter.apply()
    >>> large.rows()
    [(3,)]
    """

    def __init__(self, sessions: Sessions, name: str, view: str, plan_hash: str) -> None:
        self._sessions = sessions
        self._name = name
        self._view = view
        self._plan_hash = plan_hash

    @property
    def name(self) -> str:
        """The name by which SQL knows it."""
        return self._name

    @property
    def plan_hash(self) -> str:
        """The hash that its view has once it is applied."""
        return self._plan_hash

    @property
    def progress(self) -> float:
        """From 0 to 1, by the rows of its inputs that it has read. It is 1 only once caught up."""
        return self.status.progress

    @property
    def status(self) -> ReplacementStatus:
        """Its state and size beside the view's, and the size of the change that it would make."""
        from everview._status import ReplacementStatus

        def read(connection: Connection) -> ReplacementStatus:
            if not self._is_applied(connection):
                self._require_staged(connection)
                return ReplacementStatus(**connection.replacement_status(self._name))
            view = connection.status(self._view)
            return ReplacementStatus(
                **view,
                state="applied",
                progress=1.0,
                old_rows=view["rows"],
                old_state_bytes=view["state_bytes"],
                rows_added=0,
                rows_removed=0,
                diff_bytes=0,
            )

        return self._sessions.at_one_version(read)

    def wait(self, timeout: float | None = None) -> bool:
        """Waits until it has caught up or, with `auto_apply`, is applied.

        Returns:
            False if it has failed, as `status.error` then tells, or if the time ran out.
        """
        try:
            has_ended = self._connection().wait_for_replacement(self._name, timeout)
        except PlanError:
            has_ended = True  # if it is gone for any reason but being applied, `status` says so
        return has_ended and self.status.state in ("ready", "applied")

    def diff(self) -> pa.Table:
        """The change that applying it would make now: its columns, then `_weight`."""
        if not self._sessions.current().in_transaction():
            self.wait()
        connection = self._connection()
        return connection.read(connection.replacement_diff(self._name)).to_arrow()

    def explain(self) -> str:
        """What differs between the view's plan and its own, in words and then line by line."""
        import difflib

        def read(connection: Connection) -> str:
            self._require_staged(connection)
            old = connection.definition(self._view)
            new = connection.replacement_definition(self._name)
            before, after = (connection.explain(it, False).splitlines() for it in (old, new))
            lines = (line for line in difflib.ndiff(before, after) if not line.startswith("?"))
            return "\n".join([connection.replacement_reason(self._name), *lines])

        return self._sessions.at_one_version(read)

    def apply(self) -> None:
        """Makes it the view's definition in one commit, after waiting for it to hydrate.

        Feeds and dependents receive only the difference.
        """
        try:
            self._connection().apply_replacement(self._name)
        except PlanError:
            if not self._sessions.at_one_version(self._is_applied):
                raise

    def drop(self) -> None:
        """Stops its hydration and frees its state. The view stays as it is."""
        self._connection().drop_replacement(self._name)

    def _connection(self) -> Connection:
        connection = self._sessions.current()
        self._require_staged(connection)
        return connection

    def _require_staged(self, connection: Connection) -> None:
        if not self._is_staged(connection):
            raise PlanError(f'replacement "{self._name}" was dropped or applied')

    def _is_staged(self, connection: Connection) -> bool:
        """Its name alone will not do, as another may have taken that since."""
        return (self._name, self._view) in connection.replacements() and (
            connection.replacement_definition(self._name).plan_hash() == self._plan_hash
        )

    def _is_applied(self, connection: Connection) -> bool:
        if self._is_staged(connection):
            return False
        views = connection.views()
        return (
            self._view in views and connection.definition(self._view).plan_hash() == self._plan_hash
        )

    def __repr__(self) -> str:
        from everview._display.text import printable

        return printable(f"<Replacement {self._name} for {self._view}>")


def find_replacement(sessions: Sessions, name: str) -> Replacement:
    def read(connection: Connection) -> Replacement:
        plan_hash = connection.replacement_definition(name).plan_hash()
        found = (pair for pair in connection.replacements() if pair[0].lower() == name.lower())
        return Replacement(sessions, *next(found), plan_hash)

    return sessions.at_one_version(read)
