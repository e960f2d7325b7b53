"""What sharding over Ray gains and costs, with every worker on this machine.

Of four workers, none may hold over 35% of the state of TPC-H's queries 3 and 9. Two workers of one
thread must take changes of 100,000 rows as fast as one embedded thread. The driver must not grow
with the data.
"""

import statistics
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import tpch_tables
from measure import command_line, in_turns, report, resident_megabytes, scaled, seconds

import everview as ev

ROWS, CHANGE, GROUPS = 1_000_000, 100_000, 10_000
VIEWS = {
    "grouped sum": "SELECT g, sum(x), avg(x) FROM t GROUP BY g",
    "min and max": "SELECT g, min(x), max(x) FROM t GROUP BY g",
    "join and sum": "SELECT region, sum(x) FROM t JOIN d USING (k) GROUP BY region",
}

Writer = Callable[[ev.Database], Callable[[int], float]]


def usage(db: ev.Database) -> list[dict[str, int]]:
    return db._sessions.engine.cluster_usage()


def traffic(db: ev.Database, work: Callable[[], object]) -> Counter[str]:
    """What `work` adds to the counts of all workers."""
    before = usage(db)
    work()
    added: Counter[str] = Counter()
    for earlier, later in zip(before, usage(db), strict=True):
        added.update({name: later[name] - earlier[name] for name in later})
    return added


def load(db: ev.Database, folder: Path, query: str) -> None:
    """The tables that `query` reads, which the workers take from the files."""
    for name in tpch_tables.read_by(query):
        rows = db.read_parquet(folder / f"{name}.parquet")
        db.create_table(name, rows, primary_key=tpch_tables.KEYS[name])


def measure_state(folder: Path, scale: float) -> None:
    """The driver is measured first, before anything else has grown it."""
    drivers, states = [], []
    tpch_tables.generate(folder / "quarter", scale / 4)
    for share, files, numbers in [(0.25, folder / "quarter", [9]), (1, folder, [9, 3])]:
        for number in numbers:
            query = tpch_tables.query(number)
            with ev.connect(cluster="local", workers=4, threads=1) as db:
                load(db, files, query)
                rows = db.create_view("v", query).rows()
                held = [worker["state_bytes"] / 1e6 for worker in usage(db)]
                drivers.append(resident_megabytes())
                states.append(sum(held))
                db.verify()
            name = f"Q{number} at scale {scale * share:g}"
            print(f"{name}: {len(rows)} rows, {sum(held):,.0f} MB, driver {drivers[-1]:,.0f} MB")
            if share == 1:
                largest = 100 * max(held) / sum(held)
                report("  the largest of four workers, % of the state", largest, at_most=35)
    growth = 100 * (drivers[1] - drivers[0]) / max(states[1] - states[0], 1)
    report("the driver's growth, % of the state's", growth, at_most=2)


def facts(ids: np.ndarray, rows: int, draw: np.random.Generator) -> pa.Table:
    ranges = {"g": GROUPS, "k": max(rows // 10, 1), "x": 1_000_000}
    columns = {name: draw.integers(end, size=len(ids)) for name, end in ranges.items()}
    return pa.table({"id": ids} | columns)


def writer(db: ev.Database, query: str, rows: int) -> Callable[[int], float]:
    """Gives a function that times an upsert of so many rows. Every database gets the same."""
    draw, keys = np.random.default_rng(0), np.arange(max(rows // 10, 1))
    table = db.create_table("t", facts(np.arange(rows), rows, draw), primary_key="id")
    db.create_table("d", {"k": keys, "region": keys % 100}, primary_key="k")
    db.create_view("v", query)

    def write(size: int) -> float:
        change = facts(draw.choice(rows, size, replace=False), rows, draw)
        return seconds(lambda: table.upsert(change))

    write(1)
    return write


def tpch_writer(db: ev.Database, folder: Path, number: int) -> Callable[[int], float]:
    """The same for a TPC-H query, whose line items get other discounts."""
    draw, query = np.random.default_rng(0), tpch_tables.query(number)
    load(db, folder, query)
    db.create_view("v", query)
    items = tpch_tables.stream(folder, "lineitem").read_all().combine_chunks()
    at = items.column_names.index("l_discount")

    def write(size: int) -> float:
        change = items.take(draw.choice(len(items), size, replace=False))
        change = change.set_column(at, "l_discount", change[at].take(draw.permutation(size)))
        return seconds(lambda: db["lineitem"].upsert(change))

    write(1)
    return write


def measure_changes(name: str, start: Writer, scale: float) -> None:
    size = scaled(CHANGE, scale)
    with (
        ev.connect(threads=1) as alone,
        ev.connect(cluster="local", workers=2, threads=1) as sharded,
    ):
        here, there = start(alone), start(sharded)
        rounds = scaled(15, scale, at_least=2)
        embedded, two = in_turns(lambda: here(size), lambda: there(size), rounds=rounds)
        here(size)
        sent = traffic(sharded, lambda: there(size))
        assert sorted(alone["v"].rows()) == sorted(sharded["v"].rows())
    print(f"{name}, {size:,} rows: one thread {embedded * 1e3:.1f} ms, two workers {two * 1e3:.1f}")
    report("  two workers, times as fast", embedded / two, at_least=1)
    report("  bytes between workers, for a row written", sent["sent_bytes"] / size)


def measure_commits(name: str, workers: int | None, scale: float) -> None:
    options = {"cluster": "local", "workers": workers} if workers else {}
    with ev.connect(threads=1, **options) as db:
        write = writer(db, VIEWS[name], scaled(ROWS, scale))
        median = statistics.median(write(1) for _ in range(scaled(200, scale, at_least=3)))
        line = f"{name}, one row, {workers or 'no'} workers: {median * 1e3:.3f} ms"
        if workers:
            counts = traffic(db, lambda: write(1))
            counts.subtract(traffic(db, lambda: None))
            calls, exchanges = counts["requests"], counts["exchanges"] // workers
            line += f"; {calls} messages from the driver, {exchanges} exchanges"
    print(line, flush=True)


def main() -> None:
    parts = ["state", "changes", "commits"]
    parser = command_line(__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder, scale = Path(temporary), arguments.scale
        tpch_tables.generate(folder, scale)
        if "state" in arguments.only:
            measure_state(folder, scale)
        rows = scaled(ROWS, scale)
        starts = {name: partial(writer, query=query, rows=rows) for name, query in VIEWS.items()}
        starts |= {f"Q{n}": partial(tpch_writer, folder=folder, number=n) for n in (3, 9)}
        for name, start in starts.items() if "changes" in arguments.only else []:
            measure_changes(name, start, scale)
    for name in ["grouped sum", "join and sum"] if "commits" in arguments.only else []:
        for workers in (None, 1, 2, 4):
            measure_commits(name, workers, arguments.scale)


if __name__ == "__main__":
    main()
