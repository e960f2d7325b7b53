"""Publishing a view: its changes go to a sink, from where that stopped.

A version alone cannot say what a sink holds: another database, a restored backup and one that lost
commits to a power cut all use the same numbers for other rows. So each delivery has a random
position, which the database commits, with the version that it stands for, before the sink sees
it. A sink whose position the database does not know is reset.
"""

from __future__ import annotations

import json
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pyarrow as pa

from everview._connectors.ends import Publishing, Reopen, Sink, Writer
from everview._connectors.job import Job, name_in
from everview._connectors.net_change import net_change
from everview._errors import LimitError, PlanError
from everview._everview import Parts
from everview._feed import Feed
from everview._view import View

if TYPE_CHECKING:
    from everview._database import Database

MOST_IDLE_COMMITS = 50
"""An idle sink's version is moved on this often, to keep it within the history."""


def publish(db: Database, view: View | str, sink: Sink) -> Job:
    if not isinstance(sink, Sink):
        raise PlanError(
            f"cannot publish to a {type(sink).__name__}\n"
            "hint: Give a sink, such as ev.kafka(topic) or ev.delta(uri)."
        )
    view = db.view(name_in(db, view))
    view.subscribe(snapshot=False).close()  # refuses a view that can have no feed
    return db._jobs.start(Publish(db, view, sink))


class Publish(Job):
    _writer: Writer
    _feed: Feed
    _schema: pa.Schema
    _columns: list[list[str]]
    _position: str

    def __init__(self, db: Database, view: View, sink: Sink) -> None:
        super().__init__(db, sink, f"publish {sink.name}")
        self._view, self._sink = view, sink
        self._version: int | None = None  # up to which the sink has every change
        self._recorded = self._own_commit = 0
        self._needs_reset = False

    def _open(self, closing: ExitStack) -> None:
        with self._db.transaction(read_only=True):
            self._schema, self._columns = self._view.schema, self._present_columns()
        types = [ty for _, ty in self._columns]
        publishing = Publishing(view=self._view.name, schema=self._schema, types=types)
        self._writer = self._sink.open_writer(publishing)
        closing.callback(self._writer.close)
        if self._needs_reset or not self._resume(closing):
            self._reset(closing)

    def _present_columns(self) -> list[list[str]]:
        query = self._view._query
        return [list(column) for column in zip(query.names(), query.types(), strict=True)]

    def _resume(self, closing: ExitStack) -> bool:
        record = json.loads(self._db.offsets.get(self._name, "{}"))
        if (record.get("view"), record.get("columns")) != (self._view.name, self._columns):
            return False
        position = self._writer.position()
        if position is None or (version := record["versions"].get(position)) is None:
            return False
        try:
            self._feed = closing.enter_context(self._view.subscribe(since=version))
        except LimitError:
            return False
        self._position, self._version, self._recorded = position, version, version
        return True

    def _reset(self, closing: ExitStack) -> None:
        parts = self._snapshot(closing)
        count = 0

        def rows() -> Iterator[pa.Table]:
            nonlocal count
            for part in parts:
                self._check_stop()
                table = part.to_arrow()
                count += table.num_rows
                yield table

        position, version = uuid.uuid4().hex, self._feed.version
        self._record({position: version})
        self._writer.reset(self._schema, rows(), position)
        self._position, self._version, self._recorded = position, version, version
        self._needs_reset = False
        self._count(count)

    def _snapshot(self, closing: ExitStack) -> Parts:
        """The view's rows, with a feed that goes on from them."""
        while True:
            self._check_stop()
            with self._db.transaction(read_only=True):
                if self._present_columns() != self._columns:
                    raise Reopen
                try:
                    self._feed = closing.enter_context(self._view.subscribe(snapshot=False))
                except LimitError:  # a short history has already lost the commit after this one
                    continue
                return self._db._sessions.current().read_in_parts(self._view.stored()._query)

    def _step(self) -> None:
        assert self._version is not None
        try:
            changes, version = self._pending()
        except LimitError:  # the feed fell too far behind, but the history may still serve
            raise Reopen from None
        if self._feed._subscription.is_closed():
            raise PlanError(f'the view "{self._view.name}" was dropped')
        is_same = (
            change.schema.remove(change.num_columns - 1) == self._schema for change in changes
        )
        if self._present_columns() != self._columns or not all(is_same):
            self._needs_reset = True
            raise Reopen
        if changes and (change := net_change(changes)).num_rows:
            position = uuid.uuid4().hex
            self._record({self._position: self._version, position: version})
            self._writer.send(change, position)
            self._position, self._recorded = position, version
            self._count(change.num_rows)
        elif version - self._recorded >= MOST_IDLE_COMMITS:
            self._record({self._position: version})
            self._recorded = version
        self._version = version

    def _pending(self) -> tuple[list[pa.Table], int]:
        """The changes up to the last commit, and the version that they bring the sink to."""
        self._feed._subscription.wait()
        latest = self._db.version
        changes = []
        while self._feed.version < latest and (change := self._feed.poll()) is not None:
            changes.append(change)
        return changes, max(latest, self._feed.version)

    def _record(self, versions: dict[str, int]) -> None:
        record = {"view": self._view.name, "columns": self._columns, "versions": versions}
        with self._transaction({self._name: json.dumps(record)}):
            self._own_commit = self._db.version + 1

    def _goal(self) -> Callable[[], bool]:
        return lambda: True  # a step takes all that came before it

    def _lag(self) -> int | None:
        if (version := self._version) is None or self._stopping.is_set():
            return None
        return max(0, self._db.version - version - (self._own_commit > version))
