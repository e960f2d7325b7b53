"""everview and DuckDB on the same tables: loading them, timing a write, and checking an answer."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import duckdb
import pyarrow as pa
from measure import seconds

import everview as ev

Row = Sequence[object]


def in_everview(tables: Mapping[str, pa.Table], threads: int) -> ev.Database:
    db = ev.connect(threads=threads)
    for name, rows in tables.items():
        db.create_table(name, rows, primary_key="id")
    return db


def in_duckdb(tables: Mapping[str, pa.Table], threads: int) -> duckdb.DuckDBPyConnection:
    duck = duckdb.connect(config={"threads": threads})
    for name, rows in tables.items():
        duck.from_arrow(rows).create(name)
    return duck


def recomputation(duck: duckdb.DuckDBPyConnection, query: str) -> float:
    """DuckDB's best time of three."""
    return min(seconds(lambda: duck.sql(query).to_arrow_table()) for _ in range(3))


def mean_change(
    table: ev.Table, key: list[str], view: ev.View, batches: Sequence[pa.Table]
) -> float:
    """The time to write a batch and poll the view's feed. All are deleted, and then put back."""
    writes = [partial(table.delete, rows.select(key)) for rows in batches]
    writes += [partial(table.insert, rows) for rows in batches]
    feed = view.subscribe(snapshot=False)
    elapsed = seconds(lambda: [(write(), feed.poll()) for write in writes])
    feed.close()
    return elapsed / len(writes)


def check(who: str, rows: Iterable[Row], duck: duckdb.DuckDBPyConnection, query: str) -> None:
    """Raises unless `rows` are DuckDB's answer, in any order. Floats may differ by rounding."""

    def in_order(rows: Iterable[Row]) -> list[Row]:
        return sorted(rows, key=lambda row: [(value is None, value) for value in row])

    def same(a: object, b: object) -> bool:
        return a == b or (isinstance(a, float) and isinstance(b, float) and math.isclose(a, b))

    actual, expected = in_order(rows), in_order(duck.sql(query).fetchall())
    if len(actual) != len(expected):
        raise AssertionError(f"{who} has {len(actual)} rows where DuckDB has {len(expected)}")
    for ours, theirs in zip(actual, expected, strict=True):
        if len(ours) != len(theirs) or not all(map(same, ours, theirs)):
            raise AssertionError(f"{who} has {ours} where DuckDB has {theirs}")
