"""Following a Delta table: by its change feed where that serves, and by snapshots where not."""

from __future__ import annotations

import json
import logging
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from everview._connectors.copies import Download, make_equal
from everview._connectors.ends import Batch, Following, Reader, Reopen
from everview._connectors.job import STEP_SECONDS
from everview._errors import DataError, PlanError
from everview._scratch import scratch_database

if TYPE_CHECKING:
    from everview._connectors.delta import Delta
    from everview._connectors.intake import Intake

_log = logging.getLogger("everview.connectors")


@dataclass(frozen=True)
class Position:
    """Stored by the names of its fields."""

    table: str
    """The identifier that it was created with."""
    schema: str
    key: list[str]
    version: int
    rows: int = 0

    def text(self) -> str:
        return json.dumps(asdict(self))


class DeltaReader(Reader):
    def __init__(self, source: Delta, following: Following) -> None:
        assert following.into is not None
        self._source, self._into, self._job = source, following.into, following.job
        self._position = Position(**json.loads(following.position)) if following.position else None
        # The positions from which the change feed does not fit the rows that are here.
        self._divergences: set[str] = following.memory.setdefault("divergences", set())
        self._steps = self._run()
        self._looks_begun = self._looks_done = 0
        self._look_at = 0.0
        self._has_warned = False

    def read(self, timeout: float) -> Batch | None:
        return next(self._steps)

    def goal(self) -> Callable[[], bool]:
        begun, self._look_at = self._looks_begun, 0.0
        return lambda: self._looks_done > begun

    def close(self) -> None:
        self._steps.close()

    def _run(self) -> Generator[Batch | None, None, None]:
        while True:
            if (left := self._look_at - time.monotonic()) > 0:
                time.sleep(min(left, STEP_SECONDS))
            else:
                self._looks_begun += 1
                self._look_at = time.monotonic() + self._source.interval
                yield from self._catch_up()
                self._looks_done, self.lag = self._looks_begun, 0
            yield None

    def _catch_up(self) -> Iterator[Batch | None]:
        try:
            table = self._source.load()
        except self._source.deltalake.exceptions.TableNotFoundError as error:
            raise PlanError(f"there is no Delta table at {self._source.uri}: {error}") from None
        schema = table.schema().to_json()
        latest = Position(table.metadata().id, schema, self._source.key, table.version())
        if had := self._position:
            if replace(latest, rows=had.rows) == had:
                return
            self.lag = max(1, latest.version - had.version)
            if not (obstacle := (yield from self._take_changes(table, had, latest))):
                return
            level = logging.INFO if self._has_warned else logging.WARNING
            _log.log(level, "%s: reading the whole table, as %s", self._job, obstacle)
            self._has_warned = True
        batches = pa.RecordBatchReader.from_stream(table.scan())
        with Download(_as_imported(batches.schema)) as rows:
            yield from rows.fill(batch.cast(rows.schema) for batch in batches)
            self._position = replace(latest, rows=rows.rows)
            yield Batch(
                self._position.text(),
                lambda intake: make_equal(intake, self._into, rows, self._source.key),
            )

    def _take_changes(
        self, table: Any, had: Position, latest: Position
    ) -> Generator[Batch | None, None, str | None]:
        """Gives the reason, if the change feed cannot lead from one position to the other."""
        if (had.table, had.schema, had.key) != (latest.table, latest.schema, latest.key):
            return "it has been redefined"
        if latest.version < had.version or had.text() in self._divergences:
            return "its change feed does not fit the rows here"
        if table.metadata().configuration.get("delta.enableChangeDataFeed", "").lower() != "true":
            return "delta.enableChangeDataFeed is not set on it"
        schema = _as_imported(pa.schema(table.schema().to_arrow()))
        if "_weight" in map(str.lower, schema.names):
            return "it has a column named _weight"
        with Download(schema.append(pa.field("_weight", pa.int64()))) as changes:
            try:
                feed = table.load_cdf(had.version + 1, latest.version)
                batches = pa.RecordBatchReader.from_stream(feed)
                yield from changes.fill(_weighted(batch, changes.schema) for batch in batches)
            except (self._source.deltalake.exceptions.DeltaError, pa.ArrowException, OSError):
                return "a part of its change feed is missing"
            growth = sum(
                pc.sum(batch["_weight"], min_count=0).as_py() for batch in changes.reader()
            )
            if had.rows + growth != self._count(table):
                return "its change feed does not add up to its rows"

            def write(intake: Intake) -> None:
                try:
                    intake.db.table(self._into).apply(changes.reader())
                except DataError:
                    self._divergences.add(had.text())
                    raise Reopen from None
                intake.rows += changes.rows

            self._position = replace(latest, rows=had.rows + growth)
            yield Batch(self._position.text(), write)
        return None

    def _count(self, table: Any) -> int:
        query = self._source.deltalake.QueryBuilder().register("t", table)
        return int(pa.table(query.execute("SELECT count(*) FROM t"))[0][0].as_py())


def _as_imported(schema: pa.Schema) -> pa.Schema:
    """With the types that a table here reports, whichever encodings the reader chose."""
    with scratch_database() as db:
        return db.create_table("t", pa.schema(it.with_nullable(True) for it in schema)).schema


def _weighted(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    kinds = batch["_change_type"].cast(pa.string())
    weights = pc.if_else(pc.is_in(kinds, pa.array(["insert", "update_postimage"])), 1, -1)
    return batch.select(schema.names[:-1]).append_column("_weight", weights).cast(schema)
