"""Backfills with one thread and with two, and one-off queries against DuckDB, on TPC-H.

Two threads must backfill at least 1.6 times as fast as one, and a one-off query may take at most 3
times as long as DuckDB's. Both are geometric means over the 22 queries, of the best of some rounds.
"""

import statistics
import tempfile
from pathlib import Path

import duckdb
import tpch_tables
from engines import check
from measure import command_line, report, seconds

import everview as ev


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    alone, paired = ev.connect(threads=1), ev.connect(threads=2)
    duck = duckdb.connect(config={"threads": 2})
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tpch_tables.generate(folder, args.scale)
        for db in (alone, paired):
            tpch_tables.load(db, folder)
        rows = tpch_tables.first_rows(folder)
        for table in tpch_tables.KEYS:
            duck.read_parquet(str(folder / f"{table}.parquet")).create(table)

    def timed(query: str) -> list[float]:
        return [
            seconds(lambda: duck.sql(query).to_arrow_table()),
            seconds(lambda: paired.sql(query).to_arrow()),
            *(tpch_tables.backfill(db, query, rows)[0] for db in (alone, paired)),
        ]

    print(f"{'ms':<6}{'DuckDB':>12}{'one-off':>12}{'1 thread':>12}{'2 threads':>12}")
    times = []
    for number in tpch_tables.NUMBERS:
        query = tpch_tables.query(number, args.scale)
        check(f"Q{number}", paired.sql(query).rows(), duck, query)
        check(f"Q{number}'s view", tpch_tables.backfill(paired, query, rows)[1], duck, query)
        rounds = map(timed, [query] * args.rounds)
        times.append([min(each) for each in zip(*rounds, strict=True)])
        print(f"Q{number:<5}" + "".join(f"{1e3 * each:12.1f}" for each in times[-1]), flush=True)
    theirs, one_off, one, two = map(statistics.geometric_mean, zip(*times, strict=True))
    print()
    report("backfill with two threads, times as fast as with one", one / two, at_least=1.6)
    report("backfill with two threads, over DuckDB's query", two / theirs, at_most=4)
    report("one-off query, over DuckDB's", one_off / theirs, at_most=3)


if __name__ == "__main__":
    main()
