"""Each TPC-H query as a view, against DuckDB recomputing it. Both have two threads.

Changes go to the largest table that the query reads. These are not TPC results.
"""

import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import tpch_tables
from engines import check, in_duckdb, mean_change, recomputation
from measure import command_line, report, scaled, seconds

import everview as ev

THREADS = 2
HEADINGS = ["DuckDB, ms", "one row, µs", "× faster", "0.1%, × faster", "backfill, × slower"]


@dataclass
class Costs:
    duckdb: float
    one_row: float
    batch: float
    backfill: float


def measure(
    query: str, tables: dict[str, pa.Table], duck: duckdb.DuckDBPyConnection, singles: int
) -> Costs:
    tables = {name: tables[name] for name in tpch_tables.read_by(query)}
    keys, theirs = tpch_tables.KEYS, recomputation(duck, query)
    with ev.connect(threads=THREADS) as db:
        for name, rows in tables.items():
            db.create_table(name, rows, primary_key=keys[name])
        backfill = seconds(lambda: db.create_view("v", query))
        view = db.view("v")
        # An index that is built on first use belongs to the backfill.
        for name, rows in tables.items():
            if len(rows) > 100:
                backfill += 2 * mean_change(db.table(name), keys[name], view, [rows.slice(0, 1)])

        name = max(tables, key=lambda each: len(tables[each]))
        table, key, rows = db.table(name), keys[name], tables[name]
        size = scaled(len(rows), 0.001)
        chosen = np.random.default_rng(0).choice(len(rows), singles + 3 * size, replace=False)
        victims = rows.take(chosen).combine_chunks()
        one_row = mean_change(table, key, view, [victims.slice(n, 1) for n in range(singles)])
        batches = [victims.slice(singles + n * size, size) for n in range(3)]
        batch = mean_change(table, key, view, batches)

        # The answer is checked with the rows gone, or a view that ignored every change would pass.
        table.delete(victims.select(key))
        duck.begin()
        duck.register("victims", victims)
        same = " AND ".join(f"{name}.{column} = victims.{column}" for column in key)
        duck.execute(f"DELETE FROM {name} USING victims WHERE {same}")
        check("the view", view.rows(), duck, query)
        duck.rollback()
    return Costs(theirs, one_row, batch, backfill)


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("queries", nargs="*", type=int, default=range(1, 23), help="their numbers")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        tpch_tables.generate(Path(folder), args.scale)
        tables = {
            name: tpch_tables.stream(Path(folder), name).read_all() for name in tpch_tables.KEYS
        }
    duck, ratios = in_duckdb(tables, THREADS), []
    singles = min(100, len(tables["orders"]) // 500)

    print("query" + "".join(f"{heading:>20}" for heading in HEADINGS))
    for number in args.queries:
        took = measure(tpch_tables.query(number, args.scale), tables, duck, singles)
        ratios.append(
            (took.duckdb / took.one_row, took.duckdb / took.batch, took.backfill / took.duckdb)
        )
        figures = took.duckdb * 1e3, took.one_row * 1e6, *ratios[-1]
        print(f"Q{number:<4}" + "".join(f"{figure:>20,.1f}" for figure in figures), flush=True)
    one_row, batch, backfill = map(statistics.geometric_mean, zip(*ratios, strict=True))
    report("one row, times faster (geometric mean)", one_row, at_least=700)
    report("0.1% of the table, times faster", batch, at_least=20)
    report("backfill, times slower", backfill, at_most=4)


if __name__ == "__main__":
    main()
