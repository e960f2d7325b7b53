"""The rows of the upstream tables at the moment when a slot was made."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import pyarrow as pa

from everview._connectors.ends import Reopen
from everview._connectors.postgres.catalog import Upstream
from everview._connectors.postgres.server import Session
from everview._connectors.quoting import quoted

FETCH_BYTES, MOST_FETCHED = 4 << 20, 20_000


def enter(session: Session, snapshot: str, tables: Sequence[Upstream]) -> None:
    """Begins a transaction that sees the exported `snapshot`."""
    session.run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
    session.run("SET TRANSACTION SNAPSHOT %s", [snapshot])
    session.run(f"LOCK {', '.join(map(_source, tables))} IN ACCESS SHARE MODE")
    # To a snapshot, a table that has since been truncated or rewritten looks empty.
    rewritten = """
        SELECT 1 FROM pg_class
        WHERE oid = ANY (%s::oid[]) AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid)"""
    if session.rows(rewritten, [[part for table in tables for part in table.parts]]):
        raise Reopen


def fetch(session: Session, table: Upstream) -> Iterator[pa.RecordBatch]:
    columns = ", ".join(map(quoted, table.schema.names))
    session.run(f"DECLARE copied NO SCROLL CURSOR FOR SELECT {columns} FROM {_source(table)}")
    cursor, count = session.text_cursor(), 16
    while True:
        cursor.execute(f"FETCH {count} FROM copied")
        if not (rows := cursor.fetchall()):
            break
        arrays = [table.parsed(*each) for each in enumerate(zip(*rows, strict=True))]
        batch = pa.RecordBatch.from_arrays(arrays, schema=table.schema)
        yield batch
        count = max(1, min(4 * count, MOST_FETCHED, count * FETCH_BYTES // (batch.nbytes + 1)))
    session.run("CLOSE copied")


def _source(table: Upstream) -> str:
    return table.sql_name if table.is_partitioned else f"ONLY {table.sql_name}"
