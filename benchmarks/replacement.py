"""Replacing a live view over TPC-H: what writers feel meanwhile, and what the switch costs.

Each edit leaves a thousandth of the orders out of `lineitem`, beneath every operator that reads it,
so the view's state is built again while little of it changes. A row is written every millisecond.
"""

import itertools
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import tpch_tables
from measure import command_line, report, scaled, seconds

import everview as ev

VIEWS = {f"q{number}": tpch_tables.query(number) for number in (1, 5, 9)} | {
    "order_totals": """
        SELECT o_orderkey, o_orderdate, sum(l_extendedprice * (1 - l_discount)) AS total
        FROM orders JOIN lineitem ON l_orderkey = o_orderkey GROUP BY ALL"""
}
PAUSE, USUAL_WRITES = 0.001, 500


def edited(query: str, edit: int) -> str:
    return f"WITH lineitem AS (FROM main.lineitem WHERE l_orderkey % 1009 <> {edit}) {query}"


def one_row_writer(db: ev.Database) -> Callable[[], float]:
    """Gives a function that pauses, changes a line's price, and says how long the change took."""
    table, draw = db.table("lineitem"), random.Random(1)
    lines = table.filter(ev.col("l_orderkey") % 997 == 0).to_arrow().to_pylist()

    def write() -> float:
        line = draw.choice(lines)
        line["l_extendedprice"] += 1
        time.sleep(PAUSE)
        return seconds(partial(table.upsert, [line]))

    return write


def measure(db: ev.Database, name: str, query: str, rounds: int, writes: int) -> None:
    view, write = db.create_view(name, query), one_row_writer(db)
    usual, disturbed, backfills, switches, differences = [], [], [], [], []
    edits = itertools.count(1)
    for _ in range(rounds):
        usual += [write() for _ in range(writes)]
        replacement = view.stage(edited(query, next(edits)))
        with ThreadPoolExecutor() as pool:
            ready = pool.submit(replacement.wait)
            disturbed.append(write())  # a small view may be ready at once
            while not ready.done():
                disturbed.append(write())
        differences.append(len(replacement.diff()))
        switches.append(seconds(replacement.apply))

        # With no writer to slow it, the backfill is at its quickest.
        started = time.perf_counter()
        replacement = view.stage(edited(query, next(edits)))
        replacement.wait()
        backfills.append(time.perf_counter() - started)
        replacement.drop()

    print(f"{name}: {view.status.rows:,} rows, of which an edit changes {max(differences)} at most")
    usual_99, disturbed_99 = (np.quantile(times, 0.99) for times in (usual, disturbed))
    backfill, switch = statistics.median(backfills), statistics.median(switches)
    report("  a write's 99th percentile, usually (µs)", usual_99 * 1e6)
    report(f"  of {len(disturbed):,} during hydration (µs)", disturbed_99 * 1e6)
    report("  the slowest of those (µs)", max(disturbed) * 1e6)
    report("  during hydration / usually", disturbed_99 / usual_99, at_most=5)
    report("  backfill (ms)", backfill * 1e3)
    report("  applying (ms)", switch * 1e3)
    report("  backfill / applying", backfill / switch, at_least=50)
    db.drop(name)


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="for each view (default: 3)")
    parser.add_argument("--durable", action="store_true", help="keep the database in files")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        ev.connect(Path(folder, "tpch.ev") if arguments.durable else None) as db,
    ):
        tpch_tables.generate(Path(folder), arguments.scale)
        tpch_tables.load(db, Path(folder))
        writes = scaled(USUAL_WRITES, arguments.scale, at_least=10)
        for name, query in VIEWS.items():
            measure(db, name, query, arguments.rounds, writes)


if __name__ == "__main__":
    main()
