"""Turso's materialized views, in memory. They have no feed, so a step only writes and commits."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa
from workload import give_up, given, library, report, timed

turso = library("turso")
# The cache is made large enough for the whole table.
SCHEMA = """
    PRAGMA cache_size = -2000000;
    CREATE TABLE couriers (id INTEGER PRIMARY KEY, city TEXT);
    CREATE TABLE deliveries (
        id INTEGER PRIMARY KEY, courier INTEGER, depot INTEGER, route INTEGER,
        fee INTEGER, km REAL);
"""
# A step fits in one statement, since an explicit COMMIT under a view sometimes fails.
ROWS_PER_STATEMENT = 2000
Statement = tuple[str, list[object]]


def connect() -> "turso.Connection":
    db = turso.connect(":memory:", experimental_features="views", isolation_level=None)
    db.executescript(SCHEMA)
    return db


def statements(table: str, weight: int, rows: pa.Table) -> Iterator[Statement]:
    for batch in rows.to_batches(ROWS_PER_STATEMENT):
        columns = batch.to_pydict()
        if weight < 0:
            yield f"DELETE FROM {table} WHERE id IN ({marks(len(batch))})", columns["id"]
        else:
            tuples = ",".join([f"({marks(len(columns))})"] * len(batch))
            values = [value for row in zip(*columns.values(), strict=True) for value in row]
            yield f"INSERT INTO {table} VALUES {tuples}", values


def marks(count: int) -> str:
    return ",".join("?" * count)


def commit(writes: list[Statement]) -> None:
    """A single statement commits by itself."""
    for text, values in writes if len(writes) == 1 else [("BEGIN", []), *writes, ("COMMIT", [])]:
        db.execute(text, values)


work, db = given(), connect()
define = (f"CREATE MATERIALIZED VIEW v AS {work.query}", [])
try:
    connect().execute(*define)
except turso.DatabaseError:
    give_up("refused")

loading = [each for name, rows in work.tables.items() for each in statements(name, 1, rows)]
steps = [list(statements("deliveries", *step)) for step in work.steps]
load, *seconds = timed(*(partial(commit, writes) for writes in [loading, [define], *steps]))
report(seconds, db.execute("SELECT * FROM v").fetchall(), load)
