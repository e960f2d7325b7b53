"""The memory of all 22 TPC-H views at once, tables included, against the tables' size in Arrow.

The tables are streamed from Parquet, so the process holds no other copy of them. What it has
resident once the views exist, beyond what it had before loading, may be 3 times their size.
"""

import tempfile
from pathlib import Path

import pyarrow as pa
import tpch_tables
from engines import check
from measure import command_line, peak_megabytes, report, resident_megabytes

import everview as ev


def held_megabytes() -> float:
    pa.default_memory_pool().release_unused()
    return resident_megabytes()


def main() -> None:
    scale = command_line(__doc__).parse_args().scale
    # With a limit, state would move to files and so look smaller than it is.
    db = ev.connect(threads=2, memory_limit="1TB")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tpch_tables.generate(folder, scale)
        streams = (tpch_tables.stream(folder, table) for table in tpch_tables.KEYS)
        arrow = sum(batch.nbytes for stream in streams for batch in stream) / 1e6
        rows, before = tpch_tables.first_rows(folder), held_megabytes()
        tpch_tables.load(db, folder)
        loaded = held_megabytes() - before
        queries = {f"q{n}": tpch_tables.query(n, scale) for n in tpch_tables.NUMBERS}
        views = [db.create_view(name, query) for name, query in queries.items()]
        tpch_tables.change_each(db, rows)
        held, peak = held_megabytes() - before, peak_megabytes() - before
        duck = tpch_tables.in_duckdb(folder)
        for name, query in queries.items():
            check(name, db[name].rows(), duck, query)

    for view in views:
        report(f"state of {view.name}, shared parts included, MB", view.status.state_bytes / 1e6)
    print()
    report("tables in Arrow, MB", arrow)
    report("resident with the tables, MB", loaded)
    report("resident with the tables and views, MB", held)
    report("peak on the way, MB", peak)
    report("tables and views, over the tables in Arrow", held / arrow, at_most=3)


if __name__ == "__main__":
    main()
