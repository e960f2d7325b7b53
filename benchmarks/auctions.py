"""Events a second through each view of an auction stream, at one thread, for three batch sizes.

A batch is one transaction, after which the feeds are polled. A million events come in the largest
batches, and the smaller ones follow, so they meet all that state. Nothing is ever expired.
"""

from functools import partial

import auction_stream
import numpy as np
import pyarrow as pa
from engines import Row, check, in_duckdb, in_everview
from measure import command_line, scaled, seconds

EVENTS_BY_BATCH_SIZE = {10_000: 1_000_000, 100: 50_000, 1: 2_000}
Batch = dict[str, pa.Table]


def batches(tables: dict[str, pa.Table], start: int, stop: int, size: int) -> list[Batch]:
    bounds = [*range(start, stop, size), stop]
    cut: list[Batch] = [{} for _ in bounds[1:]]
    for name, rows in tables.items():
        ends = np.searchsorted(rows["id"].to_numpy(), bounds)
        for batch, first, end in zip(cut, ends[:-1], ends[1:], strict=True):
            if end > first:
                batch[name] = rows.slice(first, end - first)
    return cut


def run(
    queries: list[str], tables: dict[str, pa.Table], phases: list[list[Batch]]
) -> tuple[list[float], list[list[Row]]]:
    """The seconds that each phase takes, and each view's rows at the end."""
    with in_everview({name: rows.slice(0, 0) for name, rows in tables.items()}, threads=1) as db:
        views = [db.create_view(f"v{n}", query) for n, query in enumerate(queries)]
        feeds = [view.subscribe(snapshot=False) for view in views]
        handles = {name: db.table(name) for name in tables}

        def ingest(phase: list[Batch]) -> None:
            for batch in phase:
                with db.transaction():
                    for name, rows in batch.items():
                        handles[name].insert(rows)
                for feed in feeds:
                    feed.poll()

        return [seconds(partial(ingest, phase)) for phase in phases], [v.rows() for v in views]


def main() -> None:
    scale = command_line(__doc__).parse_args().scale
    counts = {
        size: scaled(events, scale, at_least=100) for size, events in EVENTS_BY_BATCH_SIZE.items()
    }
    tables, phases, start = auction_stream.tables(sum(counts.values())), [], 0
    for size, events in counts.items():
        phases.append(batches(tables, start, start + events, size))
        start += events
    duck = in_duckdb(tables, threads=2)
    workloads = {name: [query] for name, query in auction_stream.QUERIES.items()}
    workloads["all at once"] = list(auction_stream.QUERIES.values())

    print(f"{'events a second, in batches of':<34}" + "".join(f"{size:>12,}" for size in counts))
    for name, queries in workloads.items():
        times, answers = run(queries, tables, phases)
        for query, answer in zip(queries, answers, strict=True):
            assert answer, f"{name} is empty, which would check nothing"
            check(name, answer, duck, query)
        rates = (events / time for events, time in zip(counts.values(), times, strict=True))
        print(f"{name:<34}" + "".join(f"{rate:>12,.0f}" for rate in rates), flush=True)


if __name__ == "__main__":
    main()
