"""The cost of one small change: at best, after wear, and at worst. Also the time to import.

The whole run makes ten million commits. For less, name parts or shapes: `decay --shape min_max`.
"""

import gc
import itertools
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import shapes
from engines import check, in_duckdb, in_everview, mean_change, recomputation
from measure import command_line, in_turns, report, scaled, seconds

import everview as ev

COMMITS, ROUNDS = 1_000_000, 15


def maintained(tables: shapes.Tables, shape: str) -> ev.Database:
    db = in_everview(tables, threads=1)
    db.create_view("v", shapes.QUERIES[shape])
    return db


def verify(db: ev.Database, shape: str) -> None:
    duck = in_duckdb({name: db[name].to_arrow() for name in db.tables()}, threads=2)
    check(shape, db["v"].rows(), duck, shapes.QUERIES[shape])


def corrections(deliveries: pa.Table, count: int) -> Iterator[dict[str, object]]:
    """Random rows, each with a new fee."""
    random = np.random.default_rng(2)
    rows = deliveries.take(random.integers(len(deliveries), size=count)).drop_columns("fee")
    rows = rows.append_column("fee", [random.integers(shapes.FEES, size=count)])
    for batch in rows.to_batches(1000):
        yield from batch.to_pylist()


def round_trip(tables: shapes.Tables, calls: int) -> None:
    db = maintained(tables, "sum_avg")
    ducks = [in_duckdb(tables, threads) for threads in (1, 2)]
    table, view = db.table("deliveries"), db.view("v")
    ids = itertools.count(len(tables["deliveries"]))

    def trial(write: Callable[[object], int], rows: list[dict[str, object]]) -> float:
        return seconds(lambda: [(write([row]), view.get(route=row["route"])) for row in rows])

    rows = corrections(tables["deliveries"], 2 * 15 * calls)
    insert, upsert, theirs, paired = in_turns(
        lambda: trial(table.insert, [next(rows) | {"id": next(ids)} for _ in range(calls)]) / calls,
        lambda: trial(table.upsert, [next(rows) for _ in range(calls)]) / calls,
        *(partial(recomputation, duck, shapes.QUERIES["sum_avg"]) for duck in ducks),
        rounds=15,
    )
    verify(db, "sum_avg")
    report("DuckDB recomputes sum_avg, µs", theirs * 1e6)
    report("  with two threads", paired * 1e6)
    report("a dict in and a get out, µs", insert * 1e6)
    report("  times faster than DuckDB with one thread", theirs / insert, at_least=300)
    report("the same where the dict replaces a row, µs", upsert * 1e6)


def decay(tables: shapes.Tables, shape: str, commits: int) -> None:
    """Times a worn database in turns with a new one, since the machine's speed drifts."""
    new, worn = maintained(tables, shape), maintained(tables, shape)
    table, deliveries = worn.table("deliveries"), tables["deliveries"]

    def one_row(db: ev.Database, rows: pa.Table) -> float:
        singles = [rows.take([n]) for n in range(len(rows))]
        return mean_change(db.table("deliveries"), ["id"], db.view("v"), singles)

    def each_once(db: ev.Database) -> Callable[[], float]:
        """Each round has other rows, since one that was put back is no longer in the worn state."""
        size = min(100, len(deliveries) // 50)
        rows = shapes.victims(db["deliveries"].to_arrow(), ROUNDS * size)
        starts = iter(range(0, len(rows), size))
        return lambda: one_row(db, rows.slice(next(starts), size))

    fifth, ranked = len(deliveries) // 5, shapes.dearest_first(deliveries)
    for keys in ranked.slice(0, fifth).select(["id"]).to_batches(1000):
        table.delete(keys)
    before, after = in_turns(each_once(new), each_once(worn), rounds=ROUNDS)
    report(f"{shape}: a one-row change, µs", before * 1e6)
    report("  once the largest fifth is deleted, times that", after / before, at_most=2)

    # Route 0 passes the filter, and every other fee is a new maximum, so each view changes.
    hot = ranked.slice(fifth, 1).to_pylist()[0] | {"route": 0}
    updates = itertools.count()

    def update(db: ev.Database, times: int) -> float:
        fees = [
            shapes.FEES + n if n % 2 else n % shapes.FEES for n in itertools.islice(updates, times)
        ]
        upsert = db.table("deliveries").upsert
        return seconds(lambda: [upsert([hot | {"fee": fee}]) for fee in fees])

    update(worn, commits)
    before, after = in_turns(each_once(new), each_once(worn), rounds=ROUNDS)
    report(f"  after {commits:,} updates to one key, times that", after / before, at_most=2)
    before, after = in_turns(partial(update, new, 100), partial(update, worn, 100))
    report("  and an update of that key, times one in a new table", after / before, at_most=2)
    verify(worn, shape)


def tail(tables: shapes.Tables, shape: str, commits: int) -> None:
    db, times = maintained(tables, shape), np.empty(commits)
    table = db.table("deliveries")
    for n, row in enumerate(corrections(tables["deliveries"], commits)):
        started = time.perf_counter()
        table.upsert([row])
        times[n] = time.perf_counter() - started
    verify(db, shape)
    median, rare = np.quantile(times, [0.5, 0.999])
    report(f"{shape}: the median of {commits:,} commits, µs", median * 1e6)
    report("  the 99.9th percentile, times that", rare / median, at_most=30)
    report("  the slowest, ms", times.max() * 1e3)


def importing(rounds: int) -> None:
    def trial(statement: str) -> float:
        code = f"import time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
        return float(subprocess.check_output([sys.executable, "-c", code]))

    # The package loads its parts on first use, so the import alone would hide a slow start.
    statements = ["import everview", "import everview; everview.connect()", "import pyarrow"]
    ours, connected, theirs = in_turns(*(partial(trial, it) for it in statements), rounds=rounds)
    report("import everview, ms", ours * 1e3)
    report("  times import pyarrow", ours / theirs, at_most=1.5)
    report("  with a first connect, times import pyarrow", connected / theirs)


def main() -> None:
    parts = ["get", "decay", "tail", "import"]
    parser = command_line(__doc__)
    parser.add_argument("parts", nargs="*", default=parts, help=f"some of {', '.join(parts)}")
    parser.add_argument("--shape", nargs="+", choices=shapes.QUERIES, default=shapes.QUERIES)
    parser.add_argument("--commits", type=int, help="fewer, on a table of the same size")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"no part is named {min(unknown)}")
    tables = shapes.tables(scaled(shapes.ROWS, args.scale, at_least=100))
    commits = args.commits or scaled(COMMITS, args.scale)
    gc.disable()  # the collector's pauses are not the engine's
    if "get" in args.parts:
        round_trip(tables, scaled(1000, args.scale))
    for name, part in {"decay": decay, "tail": tail}.items():
        if name in args.parts:
            for shape in args.shape:
                part(tables, shape, commits)
    if "import" in args.parts:
        importing(scaled(15, args.scale))


if __name__ == "__main__":
    main()
