"""What deferring a view costs its readers, and saves its writers."""

import itertools
from collections.abc import Callable
from functools import partial

import duckdb
import numpy as np
import pyarrow as pa
from measure import command_line, in_turns, report, scaled, seconds

import everview as ev

ROWS = 1_000_000
THREADS = 2
PENDING = 1000
AGGREGATES = {
    "sum and average": "SELECT shop, sum(amount), avg(amount), count(*) FROM sales GROUP BY shop",
    "least and greatest": "SELECT shop, min(amount), max(amount) FROM sales GROUP BY shop",
    "sum over a join": """
        SELECT region, sum(amount) FROM sales JOIN shops USING (shop) GROUP BY region""",
}
SHOPS = pa.table({"shop": np.arange(100), "region": np.arange(100) % 7})


def sales(first: int, count: int) -> pa.Table:
    random = np.random.default_rng(first)
    shop, amount = random.integers(len(SHOPS), size=count), random.integers(100_000, size=count)
    return pa.table({"id": np.arange(first, first + count), "shop": shop, "amount": amount})


def database(rows: int) -> ev.Database:
    db = ev.connect(threads=THREADS)
    db.create_table("sales", sales(0, rows), primary_key="id")
    db.create_table("shops", SHOPS, primary_key="shop")
    return db


def fresh_read(name: str, query: str, rows: int) -> None:
    db, duck = database(rows), duckdb.connect(config={"threads": THREADS})
    for table in db.tables():
        duck.from_arrow(db[table].to_arrow()).create(table)
    view, firsts = db.create_view("v", query, refresh="manual"), itertools.count(rows, PENDING)

    def read() -> float:
        view.refresh()
        arrivals = sales(next(firsts), PENDING)
        duck.from_arrow(arrivals).insert_into("sales")
        db["sales"].insert(arrivals)
        elapsed = seconds(view.to_arrow)
        assert view.status.pending_rows == PENDING
        return elapsed

    def recompute() -> float:
        return min(seconds(lambda: duck.sql(query).to_arrow_table()) for _ in range(3))

    ours, theirs = in_turns(read, recompute)
    np.testing.assert_allclose(sorted(view.rows()), sorted(duck.sql(query).fetchall()))
    report(f"{name}: first fresh read, µs", ours * 1e6)
    report(f"{name}: times faster than DuckDB recomputes", theirs / ours, at_least=10)


def writer(db: ev.Database, rows: int, size: int) -> Callable[[], float]:
    """A trial that gives the mean time of a commit of `size` new rows."""
    table, firsts = db["sales"], itertools.count(rows, size)

    def trial() -> float:
        batches = [sales(next(firsts), size) for _ in range(10)]
        return sum(seconds(partial(table.insert, batch)) for batch in batches) / len(batches)

    return trial


def writes(rows: int, size: int, scale: float) -> None:
    others = scaled(1000, scale)
    bare, deferred, crowded = (database(rows) for _ in range(3))
    for n in range(10):
        query = f"SELECT shop, sum(amount) FROM sales WHERE amount > {n} GROUP BY shop"
        deferred.create_view(f"v{n}", query, refresh="manual")
    for n in range(others):
        query = f"SELECT region, count(*) FROM shops WHERE shop <> {n} GROUP BY region"
        crowded.create_view(f"v{n}", query, refresh="manual" if n % 2 else "immediate")
    writers = [writer(db, rows, size) for db in (bare, deferred, crowded)]
    alone, under, beside = in_turns(*writers, rounds=scaled(101, scale))
    deferred.verify()
    report(f"{size:,}-row write under no view, µs", alone * 1e6)
    report("  under ten deferred views, times that", under / alone, at_most=1.5)
    report(f"  beside {others:,} views of another table, times that", beside / alone, at_most=1.2)


def main() -> None:
    scale = command_line(__doc__).parse_args().scale
    rows = scaled(ROWS, scale)
    for name, query in AGGREGATES.items():
        fresh_read(name, query, rows)
    for size in (1, 1000):
        writes(rows, size, scale)


if __name__ == "__main__":
    main()
