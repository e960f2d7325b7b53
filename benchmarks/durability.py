"""What files cost: a one-row commit beside one in memory, and reopening beside a backfill.

With sync=False a commit may cost at most 1.5 times one in memory, and with sync=True one fsync
more. TPC-H with five views must reopen and answer in a twentieth of the time that its views took.
"""

import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import tpch_tables
from measure import command_line, report, scaled, seconds

import everview as ev

ROWS = 1_000_000
ROUNDS, COMMITS_A_ROUND = 20, 200

VIEWS = (1, 3, 5, 9, 13)


def committer(db: ev.Database, rows: int) -> Callable[[], object]:
    """Gives a function that changes one row beneath a grouped sum."""
    ids = pa.arange(0, rows)
    table = db.create_table("t", {"id": ids, "g": pa.repeat(0, rows), "x": ids}, primary_key="id")
    db.create_view("sums", "SELECT g, sum(x) FROM t GROUP BY g")
    draw = random.Random(1).randrange
    return lambda: table.upsert([{"id": draw(rows), "g": draw(100), "x": draw(1000)}])


def measure_commits(folder: Path, scale: float) -> None:
    rows, commits = scaled(ROWS, scale), scaled(COMMITS_A_ROUND, scale)
    with (
        ev.connect() as in_memory,
        ev.connect(folder / "unsynced", sync=False) as unsynced,
        ev.connect(folder / "synced") as synced,
        open(folder / "bare", "ab", buffering=0) as bare,
    ):
        contenders = {
            "in memory": committer(in_memory, rows),
            "sync=False": committer(unsynced, rows),
            "sync=True": committer(synced, rows),
            "append and fsync": lambda: (bare.write(bytes(100)), os.fsync(bare.fileno())),
        }
        times: dict[str, list[float]] = {name: [] for name in contenders}
        for _ in range(ROUNDS):
            for name, commit in contenders.items():
                times[name] += [seconds(commit) for _ in range(commits)]
    for name, each in times.items():
        median, mean = statistics.median(each) * 1e6, statistics.mean(each) * 1e6
        print(f"{name:18} median {median:8.1f} µs   mean {mean:8.1f} µs")
    memory, no_sync, sync, fsync = map(statistics.median, times.values())
    report("one row, sync=False / in memory", no_sync / memory, at_most=1.5)
    report("one row, what sync=True adds / a bare append and fsync", (sync - no_sync) / fsync)


def measure_reopening(folder: Path, scale: float) -> None:
    tpch_tables.generate(folder / "tables", scale)

    def load(db: ev.Database) -> None:
        tpch_tables.load(db, folder / "tables")

    def define(db: ev.Database) -> None:
        for number in VIEWS:
            db.create_view(f"q{number}", tpch_tables.query(number))

    def answers(db: ev.Database) -> list[pa.Table]:
        return [db[f"q{number}"].to_arrow() for number in VIEWS]

    # The backfill to beat is the one in memory, which writes no file.
    with ev.connect() as db:
        load(db)
        backfill, expected = seconds(lambda: define(db)), answers(db)
    with ev.connect(folder / "tpch") as db:
        loading, defining = seconds(lambda: load(db)), seconds(lambda: define(db))
    start = time.perf_counter()
    with ev.connect(folder / "tpch") as db:
        found = answers(db)
        reopening = time.perf_counter() - start
        change = "UPDATE orders SET o_orderdate = o_orderdate + 1 WHERE o_orderkey = 1"
        first_change = seconds(lambda: db.sql(change))
    assert found == expected
    size = sum(file.stat().st_size for file in (folder / "tpch").iterdir())
    print(f"TPC-H scale {scale:g}: {size / 1e6:.0f} MB of files")
    print(f"in files, loading took {loading:.2f} s and five views {defining:.2f} s")
    print(f"in memory, five views took {backfill:.2f} s")
    print(f"reopening and reading them took {reopening * 1e3:.1f} ms")
    print(f"the first change then took {first_change * 1e3:.1f} ms")
    report("backfill / reopening and reading", backfill / reopening, at_least=20)


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--folder", help="on the disk to measure (default: the temp folder)")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        measure_commits(Path(folder), arguments.scale)
        measure_reopening(Path(folder), arguments.scale)


if __name__ == "__main__":
    main()
