"""Following PostgreSQL: a snapshot if the slot cannot go on from the stored place, then its stream.

Batches end only between upstream transactions. The slot is told only of places that the database
has stored, so a slot that is further on has been read by another, or the database has gone back.
"""

from __future__ import annotations

import json
import logging
import secrets
import time
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NoReturn, TypeAlias

from everview._connectors.copies import Download, make_equal
from everview._connectors.ends import Batch, Following, Reader, Reopen
from everview._connectors.job import STEP_SECONDS
from everview._connectors.postgres import pgoutput, slot, snapshot
from everview._connectors.postgres.catalog import Stamper, Upstream, describe_all
from everview._connectors.postgres.changes import Changes, Diverged
from everview._connectors.postgres.server import Session
from everview._connectors.postgres.slot import Position, lsn_number
from everview._connectors.postgres.stream import Stream
from everview._errors import PlanError

if TYPE_CHECKING:
    from everview._connectors.intake import Intake
    from everview._connectors.postgres import Postgres

QUIET_SECONDS = 0.002
"""A batch ends early once the server has sent nothing for this long."""
CHECK_SECONDS = 1.0
"""How often the catalog is checked while no rows arrive."""
IDLE_SECONDS, IDLE_BYTES = 5.0, 16 << 20
"""How far the server's log may move on, with nothing for these tables, before the slot does."""

Steps: TypeAlias = Generator[Batch | None, None, None]

_log = logging.getLogger("everview.connectors")


@dataclass
class _Memory:
    """What a job knows from its earlier connections."""

    layouts: list[str] = field(default_factory=list)
    """Those of the tables, once it has a copy of them."""
    divergences: dict[str, str] = field(default_factory=dict)
    """The positions from which the stream cannot go on, and why."""


class PostgresReader(Reader):
    _position: Position
    _tables: list[Upstream]
    _stream: Stream

    def __init__(self, source: Postgres, following: Following) -> None:
        self._source, self._following = source, following
        self._memory: _Memory = following.memory.setdefault("postgres", _Memory())
        self._stored = slot.stored_positions(following.db).get(following.job)
        self._slot = self._stored.slot if self._stored else f"everview_{secrets.token_hex(8)}"
        self._closing = ExitStack()
        self._session = self._closing.enter_context(closing(source.server.session(self._slot)))
        self._steps = self._closing.enter_context(closing(self._run()))
        # In the server's log: how far it has read, committed here, and been told is durable.
        self._reached = self._applied = self._durable = 0
        self._checks = 0
        self._check_at = 0.0
        self._is_in_transaction = self._is_slot_useless = False
        self._session.run("SET synchronous_commit = local")

    def read(self, timeout: float) -> Batch | None:
        return next(self._steps)

    def goal(self) -> Callable[[], bool]:
        [(inserted, end)] = self._session.rows(
            "SELECT pg_current_wal_insert_lsn(), pg_current_wal_flush_lsn()"
        )
        if inserted != end:
            # The server sends only what it has flushed, which an asynchronous commit need not be.
            [(end,)] = self._session.rows("SELECT pg_logical_emit_message(true, 'everview', '')")
        checks, self._check_at = self._checks, 0.0
        return lambda: self._applied >= lsn_number(end) and self._checks > checks

    def acknowledge(self, position: str) -> None:
        self._durable = json.loads(position)["lsn"]
        self._confirm()

    def close(self) -> None:
        self._closing.close()

    def _confirm(self) -> None:
        """psycopg2 would add any idle log that it has heard of, so that must be stored first."""
        if self._stream.is_started and self._stream.sent <= self._position.lsn:
            self._stream.acknowledge(self._durable)

    def _run(self) -> Steps:
        self._require_logical_decoding()
        self._tables = self._describe(self._session)
        self._require_same_layouts(self._tables)
        self._stamper = Stamper(self._session, self._slot)
        self._stream = Stream(self._source.server, self._slot)
        try:
            history = yield from self._stream.identify()
            if self._stored and not (obstacle := self._obstacle(self._stored, history)):
                self._position = self._stored
            else:
                if self._stored:
                    _log.warning("%s: taking a new snapshot, as %s", self._following.job, obstacle)
                yield from self._copy(history)
            self._memory.layouts = [table.layout for table in self._tables]
            yield from self._stream.start(self._position.lsn)
            if not slot.can_resume(self._session, self._position):  # now that no other can move it
                raise Reopen
            yield from self._follow()
        finally:
            self._stream.close()
            if self._is_slot_useless:
                with suppress(self._source.server.psycopg2.Error):  # a later follower tidies up
                    slot.drop(self._session, self._slot)

    def _require_logical_decoding(self) -> None:
        if self._session.connection.server_version < 130000:
            raise PlanError("following needs PostgreSQL 13 or later")
        if self._session.rows("SHOW wal_level") != [("logical",)]:
            raise PlanError(
                "the server does not log enough to be followed\n"
                "hint: Run ALTER SYSTEM SET wal_level = logical, and restart it."
            )

    def _describe(self, session: Session) -> list[Upstream]:
        names = self._source.local_names(self._following.into)
        return describe_all(session, names, self._source.as_text)

    def _obstacle(self, stored: Position, history: str) -> str | None:
        """Why the stream cannot go on from `stored`."""
        if stored.stamp is None:
            return "the last one was not committed"
        if divergence := self._memory.divergences.get(stored.text()):
            return divergence
        if self._following.position is None:
            return "a table here is missing, or has been made anew"
        if stored.history != history:
            return "the server has been replaced, restored or promoted"
        if not slot.can_resume(self._session, stored):
            return "the slot is gone or has moved on"
        if stored.stamp != self._stamper.stamp(self._tables):
            return "a table's definition has changed"
        return None

    def _copy(self, history: str) -> Steps:
        db, local = self._following.db, sorted(table.local.lower() for table in self._tables)
        for job, position in slot.feeding(db, local).items():
            if job != self._following.job:
                _log.warning("%s: taking the place of %s", self._following.job, job)
                if not slot.is_here(self._session, position):
                    _log.warning("%s: drop its slot %s on its own server", job, position.slot)
                slot.retire(db, self._session, job, position)
        slot.drop(self._session, self._slot)
        if self._following.is_durable:
            yield Batch(Position(self._slot, local).text(), lambda intake: None)
            if db._jobs.commits_can_be_lost:
                db.checkpoint()
        self._is_slot_useless = True
        slot.publish(self._session, self._slot, self._tables)
        yield from self._download(history, local)

    def _download(self, history: str, local: list[str]) -> Steps:
        lsn, exported = yield from self._stream.create_slot(not self._following.is_durable)
        with ExitStack() as files:
            downloads = [files.enter_context(Download(table.schema)) for table in self._tables]
            with closing(self._source.server.session(self._slot)) as session:
                snapshot.enter(session, exported, self._tables)
                if self._describe(session) != self._tables:
                    raise Reopen
                stamp = Stamper(session, self._slot).stamp(self._tables)
                for table, download in zip(self._tables, downloads, strict=True):
                    yield from download.fill(snapshot.fetch(session, table))

            def write(intake: Intake) -> None:
                for table, download in zip(self._tables, downloads, strict=True):
                    make_equal(intake, table.local, download, table.key)

            self._position = Position(self._slot, local, history, stamp, lsn)
            self._is_slot_useless = not self._following.is_durable
            yield Batch(self._position.text(), write)

    def _follow(self) -> Steps:
        changes = Changes(self._tables)
        self._closing.callback(changes.clear)
        self._reached = self._position.lsn
        stored_at, patience = time.monotonic(), STEP_SECONDS
        while True:
            try:
                self._gather(changes, patience)
            except Diverged as divergence:
                self._start_over(divergence)
            except self._source.server.psycopg2.Error:
                # To let a server shut down, psycopg2 confirms the idle end of its log unasked.
                if not (changes.count or self._is_in_transaction):
                    yield self._batch(max(self._reached, self._stream.sent), changes)
                raise
            now = time.monotonic()
            if self._is_in_transaction:
                yield None
                continue
            if changes.count or now >= self._check_at:
                self._check_catalog()
            # A batch is committed before any goal is tested.
            idle, self._applied = self._reached - self._position.lsn, self._reached
            if changes.count or idle > IDLE_BYTES or (idle and now - stored_at > IDLE_SECONDS):
                yield self._batch(self._reached, changes)
                changes.clear()
                self._confirm()
                # Gathering for as long as a commit takes lets batches grow with the load.
                stored_at = time.monotonic()
                patience = min(max(STEP_SECONDS, stored_at - now), 1.0)
            else:
                yield None

    def _gather(self, changes: Changes, patience: float) -> None:
        """Reads until the server falls quiet, or to the end of a transaction once time is up."""
        deadline, has_waited = time.monotonic() + patience, False
        while time.monotonic() < deadline + STEP_SECONDS:
            if (data := self._stream.receive()) is None:
                if not self._is_in_transaction:
                    self._reached = max(self._reached, self._stream.sent)
                if has_waited:
                    return
                if changes.count and not self._is_in_transaction:
                    time.sleep(QUIET_SECONDS)
                else:
                    self._stream.wait()
                has_waited = True
                continue
            has_waited = False
            match message := pgoutput.decode(data):
                case pgoutput.Change():
                    changes.add(message, len(data))
                case pgoutput.Begin():
                    self._is_in_transaction = True
                case pgoutput.Commit():
                    self._reached, self._is_in_transaction = message.end, False
                    if changes.is_full or time.monotonic() > deadline:
                        return
                case pgoutput.Relation():
                    changes.describe(message)
                case pgoutput.Truncate():
                    changes.truncate(message)

    def _batch(self, lsn: int, changes: Changes) -> Batch:
        def write(intake: Intake) -> None:
            try:
                changes.write(intake)
            except Diverged as divergence:
                self._position = before
                self._start_over(divergence)

        before, self._position = self._position, replace(self._position, lsn=lsn)
        return Batch(self._position.text(), write)

    def _check_catalog(self) -> None:
        if self._stamper.stamp(self._tables) != self._position.stamp:
            self._start_over(Diverged("a table's definition has changed"))
        [(end,)] = self._session.rows("SELECT pg_current_wal_flush_lsn()")
        self.lag = max(0, lsn_number(end) - self._reached)
        self._checks += 1
        self._check_at = time.monotonic() + CHECK_SECONDS

    def _start_over(self, divergence: Diverged) -> NoReturn:
        """Has the job take a new snapshot, unless that would change a table's columns."""
        self._memory.divergences[self._position.text()] = str(divergence)
        raise Reopen

    def _require_same_layouts(self, tables: list[Upstream]) -> None:
        for before, table in zip(self._memory.layouts, tables, strict=False):
            if before != table.layout:
                raise PlanError(
                    f'the schema of the PostgreSQL table "{table.name}" has changed\n'
                    f"detail: It was ({before}), and is now ({table.layout}). "
                    "The tables here are as they were before that.\n"
                    "hint: Follow it again, to take a snapshot with the new columns."
                )
