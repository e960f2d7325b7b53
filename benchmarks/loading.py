"""Loads TPC-H's lineitem from Parquet and from CSV into a table in memory, beside DuckDB."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb
from measure import command_line, in_turns, report, seconds
from tpch_tables import generate

import everview as ev

FULL_SCALE = 0.25
TARGETS = {"parquet": 1.5, "csv": 2}
SUMMARY = """
    SELECT count(*), sum(l_orderkey), sum(l_extendedprice::DECIMAL(15, 2)), max(l_shipdate),
           sum(length(l_comment))
    FROM t"""


def by_path(db: ev.Database, path: Path) -> None:
    db.create_table("t", path)


def by_query(db: ev.Database | duckdb.DuckDBPyConnection, path: Path) -> None:
    db.sql(f"CREATE TABLE t AS FROM '{path}'")


def by_copy(db: ev.Database | duckdb.DuckDBPyConnection, path: Path, columns: str) -> None:
    db.sql(f"CREATE TABLE t ({columns}); COPY t FROM '{path}'")


def trial(connect: Callable, load: Callable, path: Path, expected: list[tuple]) -> float:
    with connect() as db:
        taken = seconds(lambda: load(db, path))
        result = db.sql(SUMMARY)
        assert (result.rows() if isinstance(result, ev.Frame) else result.fetchall()) == expected
    return taken


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, duckdb.connect() as duck:
        folder = Path(name)
        generate(folder, max(FULL_SCALE * given.scale, 0.001))
        by_query(duck, folder / "lineitem.parquet")
        duck.sql(f"COPY t TO '{folder / 'lineitem.csv'}'")
        expected = duck.sql(SUMMARY).fetchall()
        described = duck.sql("DESCRIBE t").fetchall()
        copy = partial(by_copy, columns=", ".join(f"{it[0]} {it[1]}" for it in described))
        print(f"{expected[0][0]:,} rows")
        for suffix, target in TARGETS.items():
            timed = partial(partial, trial, path=folder / f"lineitem.{suffix}", expected=expected)
            path, query, duck_query, copied, duck_copied = in_turns(
                timed(ev.connect, by_path),
                timed(ev.connect, by_query),
                timed(duckdb.connect, by_query),
                timed(ev.connect, copy),
                timed(duckdb.connect, copy),
                rounds=given.rounds if given.scale >= 0.1 else 1,
            )
            report(f"{suffix}: DuckDB's CREATE TABLE AS, seconds", duck_query)
            report(f"{suffix}: create_table(path) / DuckDB", path / duck_query, at_most=target)
            report(f"{suffix}: CREATE TABLE AS / DuckDB", query / duck_query, at_most=target)
            report(f"{suffix}: COPY FROM / DuckDB", copied / duck_copied, at_most=target)


if __name__ == "__main__":
    main()
