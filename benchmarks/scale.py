"""TPC-H at scale 10 against scale 1: the backfills of Q1, Q3 and Q9, each view alone.

The tables are streamed from Parquet under `memory_limit="16GB"`. Ten times the data may take 12
times as long. It needs a machine with 24 GB that does nothing else, and 20 GB of disk.
"""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import tpch_tables
from engines import check
from measure import command_line, peak_megabytes, report, seconds

import everview as ev

NUMBERS = (1, 3, 9)
LIMIT = 16e9
ROUNDS = 3


def backfills(scale: float, limit: int) -> list[list[float]]:
    """The seconds of each query in each round. The first may have to read columns from files."""
    with tempfile.TemporaryDirectory() as name:
        folder, queries = Path(name), list(map(tpch_tables.query, NUMBERS))
        tpch_tables.generate(folder, scale)
        rows = tpch_tables.first_rows(folder)
        with ev.connect(threads=2, memory_limit=limit) as db:
            loading = seconds(lambda: tpch_tables.load(db, folder))
            runs = [[tpch_tables.backfill(db, it, rows) for _ in range(ROUNDS)] for it in queries]
        print(f"scale {scale:g}: loaded in {loading:.1f} s, peak {peak_megabytes():,.0f} MB")
        duck = tpch_tables.in_duckdb(folder)
        for query, rounds in zip(queries, runs, strict=True):
            check("the view", rounds[0][1], duck, query)
    times = [[elapsed for elapsed, _ in rounds] for rounds in runs]
    for number, rounds in zip(NUMBERS, times, strict=True):
        print(f"  Q{number}, ms:" + "".join(f"{1e3 * each:10,.0f}" for each in rounds), flush=True)
    return times


def main() -> None:
    scale = command_line(__doc__).parse_args().scale
    limit, context = int(LIMIT * scale), multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as processes:
        small, large = processes.map(backfills, (scale, 10 * scale), (limit, limit))
    print()
    for number, before, after in zip(NUMBERS, small, large, strict=True):
        report(f"Q{number} on ten times the data, first backfill", after[0] / before[0], at_most=12)
        report(f"Q{number} on ten times the data, best backfill", min(after) / min(before))


if __name__ == "__main__":
    main()
