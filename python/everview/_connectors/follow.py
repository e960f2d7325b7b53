"""Following a source: each batch commits together with its position."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from everview._connectors.connector import Connector, end_of
from everview._connectors.ends import Batch, Following, Reader, Reopen, Source, tables_key
from everview._connectors.intake import REFUSALS, Intake
from everview._connectors.job import STEP_SECONDS, Job, name_in
from everview._errors import PlanError
from everview._table import Table

if TYPE_CHECKING:
    from everview._database import Database

CHECKPOINT_SECONDS = 5.0
"""With `sync=False`, how long a position may wait for the checkpoint that makes it durable."""


def follow(db: Database, connector: Connector, into: Table | str | None) -> Job:
    source = end_of(connector)
    if not isinstance(source, Source):
        raise PlanError(
            f"cannot follow a {type(source).__name__}\n"
            "hint: Give a source, such as ev.files(glob) or ev.kafka(topic)."
        )
    name = None if into is None else name_in(db, into)
    if name is not None and name in db:
        db.table(name)  # refuses a view
    job = Follow(db, source, name)
    return db._jobs.start(job, (db._jobs.folder or db._jobs, job.name))


class Follow(Job):
    def __init__(self, db: Database, source: Source, into: str | None) -> None:
        self._source, self._into = source, source.target(into)
        target = "" if self._into is None else f" into {self._into.lower()}"
        super().__init__(db, source, f"follow {source.name}{target}")
        self._reader: Reader | None = None
        self._stored: str | None = None
        self._unacknowledged: str | None = None
        self._unsynced_since: float | None = None
        self._tables = sorted(source.fed_tables(self._into))
        self._ids: list[int | None] = []
        self._memory: dict[str, Any] = {}

    def _open(self, closing: ExitStack) -> None:
        self._stored = self._db.offsets.get(self._name)
        self._unacknowledged = None
        if self._stored is not None:
            self._note_commit()  # an earlier job's last commit may not be on the disk yet
        self._ids = self._present_ids()
        were_fed = self._db.offsets.get(tables_key(self._name)) == json.dumps(self._ids)
        following = Following(
            db=self._db,
            into=self._into,
            job=self._name,
            position=self._stored if were_fed and None not in self._ids else None,
            is_durable=self._db._jobs.folder is not None,
            check_stop=self._check_stop,
            memory=self._memory,
        )
        self._reader = self._source.open_reader(following)
        closing.callback(self._reader.close)

    def _step(self) -> None:
        assert self._reader
        self._require_same_position()
        if batch := self._reader.read(STEP_SECONDS):
            try:
                self._commit(batch, asks_views=False)
            except REFUSALS:
                self._commit(batch, asks_views=True)
            self._unacknowledged = batch.position
        if self._unacknowledged is not None and self._is_synced():
            self._reader.acknowledge(self._unacknowledged)
            self._unacknowledged = None

    def _commit(self, batch: Batch, asks_views: bool) -> None:
        with self._transaction():
            self._require_same_position()
            for table, was, now in zip(self._tables, self._ids, self._present_ids(), strict=True):
                if was not in (None, now):
                    raise PlanError(f'the table "{table}" was dropped')
            intake = Intake(self._db, self._check_stop, asks_views)
            with self._db.transaction(offsets={self._name: batch.position}):
                batch.write(intake)
            ids = self._present_ids()
            self._db._sessions.current().set_offset(tables_key(self._name), json.dumps(ids))
        self._stored, self._ids = batch.position, ids
        self._note_commit()
        self._count(intake.rows, intake.rejections)

    def _require_same_position(self) -> None:
        if self._db.offsets.get(self._name) != self._stored:
            raise Reopen  # another hand has moved it, so what the reader gives no longer follows

    def _present_ids(self) -> list[int | None]:
        return list(map(self._db._sessions.current().id_of, self._tables))

    def _note_commit(self) -> None:
        if self._db._jobs.commits_can_be_lost and self._unsynced_since is None:
            self._unsynced_since = time.monotonic()

    def _is_synced(self) -> bool:
        if self._unsynced_since is not None:
            if time.monotonic() - self._unsynced_since < CHECKPOINT_SECONDS:
                return False
            self._db.checkpoint()
            self._unsynced_since = None
        return True

    def _goal(self) -> Callable[[], bool]:
        assert self._reader
        return self._reader.goal()

    def _lag(self) -> int | None:
        return self._reader.lag if self._reader else None
