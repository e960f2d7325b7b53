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
import pyarrow.compute as pc

from everview._connectors.connector import Connector, end_of
from everview._connectors.ends import Publishing, Reopen, Sink, Writer
from everview._connectors.job import Job, name_in
from everview._connectors.key_check import KeyCheck
from everview._connectors.net_change import negated, net_change
from everview._errors import LimitError, PlanError
from everview._everview import Parts
from everview._expressions.functions import len as length
from everview._feed import Feed
from everview._view import View

if TYPE_CHECKING:
    from everview._database import Database

MOST_IDLE_COMMITS = 50
"""An idle sink's version is moved on this often, to keep it within the history."""


def publish(db: Database, view: View | str, connector: Connector) -> Job:
    sink = end_of(connector)
    if not isinstance(sink, Sink):
        raise PlanError(
            f"cannot publish to a {type(sink).__name__}\n"
            "hint: Give a sink, such as ev.kafka(topic) or ev.delta(uri)."
        )
    view = db.view(name_in(db, view))
    view.subscribe(snapshot=False).close()  # refuses a view that can have no feed
    return db._jobs.start(Publish(db, view, sink), sink.place())


class Publish(Job):
    _writer: Writer
    _feed: Feed
    _schema: pa.Schema
    _columns: list[list[str]]
    _position: str
    _held: int
    _keys: KeyCheck | None = None

    def __init__(self, db: Database, view: View, sink: Sink) -> None:
        super().__init__(db, sink, f"publish {sink.name}")
        self._view, self._sink = view, sink
        self._version: int | None = None  # up to which the sink has every change
        self._recorded = self._own_commit = 0
        self._needs_reset = False

    def _open(self, closing: ExitStack) -> None:
        with self._db.transaction(read_only=True):
            self._schema, self._columns = self._view.schema, self._present_columns()
        if self._sink.unique_key:
            self._keys = KeyCheck(self._view.name, self._schema, self._sink.unique_key)
            closing.callback(self._keys.close)
        publishing = Publishing(
            view=self._view.name, schema=self._schema, check_stop=self._check_stop
        )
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
        if position is None or (place := record["positions"].get(position)) is None:
            return False
        version, rows = place
        with self._db.transaction(read_only=True):
            try:
                missed = self._view.changes(since=version)
                stored = self._view.stored()
                if rows + _weight(missed) != stored.select(length()).rows()[0][0]:
                    return False
                if not self._has_our_columns(missed):
                    return False
                self._feed = closing.enter_context(self._view.subscribe(since=version))
            except LimitError:
                return False
            if self._keys:
                for part in stored._parts():
                    self._keys.note(part.to_arrow())
                self._keys.note(negated(missed))
        self._delivered(position, version, rows)
        return True

    def _reset(self, closing: ExitStack) -> None:
        parts, count = self._snapshot(closing)

        def rows() -> Iterator[pa.Table]:
            for part in parts:
                self._check_stop()
                yield self._checked(part.to_arrow())

        position, version = uuid.uuid4().hex, self._feed.version
        self._record({position: (version, count)})
        self._writer.reset(rows(), position)
        self._needs_reset = False
        self._delivered(position, version, count)
        self._count(count)

    def _snapshot(self, closing: ExitStack) -> tuple[Parts, int]:
        """The view's rows and their number, with a feed that goes on from them."""
        while True:
            self._check_stop()
            with self._db.transaction(read_only=True):
                if self._present_columns() != self._columns:
                    raise Reopen
                try:
                    self._feed = closing.enter_context(self._view.subscribe(snapshot=False))
                except LimitError:  # a short history has already lost the commit after this one
                    continue
                stored = self._view.stored()
                return stored._parts(), stored.select(length()).rows()[0][0]

    def _step(self) -> None:
        assert self._version is not None
        try:
            changes, version = self._pending()
        except LimitError:  # the feed fell too far behind, but the history may still serve
            raise Reopen from None
        if self._feed._subscription.is_closed() and self._view.name not in self._db:
            raise PlanError(f'the view "{self._view.name}" was dropped')
        is_same = (
            self._present_columns() == self._columns and not self._feed._subscription.is_closed()
        )
        if not (is_same and all(map(self._has_our_columns, changes))):
            self._needs_reset = True
            raise Reopen
        if changes and (change := self._checked(net_change(changes))).num_rows:
            position, rows = uuid.uuid4().hex, self._held + _weight(change)
            self._record({self._position: (self._version, self._held), position: (version, rows)})
            self._writer.send(change, position)
            self._delivered(position, version, rows)
            self._count(change.num_rows)
        elif version - self._recorded >= MOST_IDLE_COMMITS:
            self._record({self._position: (version, self._held)})
            self._recorded = version
        self._version = version

    def _has_our_columns(self, change: pa.Table) -> bool:
        return bool(change.schema.remove(change.num_columns - 1) == self._schema)

    def _checked(self, rows: pa.Table) -> pa.Table:
        if self._keys:
            self._keys.note(rows)
            self._keys.require_unique()
        return rows

    def _delivered(self, position: str, version: int, rows: int) -> None:
        self._position, self._version, self._held = position, version, rows
        self._recorded = version

    def _pending(self) -> tuple[list[pa.Table], int]:
        """The changes up to the last commit, and the version that they bring the sink to."""
        self._feed._subscription.wait()
        latest = self._db.version
        changes = []
        while self._feed.version < latest and (change := self._feed.poll()) is not None:
            changes.append(change)
        return changes, max(latest, self._feed.version)

    def _record(self, positions: dict[str, tuple[int, int]]) -> None:
        """Commits the version and the number of rows for each position that the sink may have."""
        record = {"view": self._view.name, "columns": self._columns, "positions": positions}
        with self._transaction({self._name: json.dumps(record)}):
            self._own_commit = self._db.version + 1

    def _goal(self) -> Callable[[], bool]:
        return lambda: True  # a step takes all that came before it

    def _lag(self) -> int | None:
        if (version := self._version) is None or self._stopping.is_set() or self._state == "failed":
            return None
        return max(0, self._db.version - version - (self._own_commit > version))


def _weight(change: pa.Table) -> int:
    return int(pc.sum(change["_weight"], min_count=0).as_py())
