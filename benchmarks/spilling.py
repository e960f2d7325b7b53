"""Tables and state ten times the memory limit, under a join and a grouped max.

The same work runs in two processes, with and without a limit. Each loads a stream of orders,
defines the view, changes single rows, changes a twentieth of all rows in one commit, and streams
the table out again. Peak resident memory must stay under 600 MB with a limit of 256 MB, and a
one-row change may cost at most 10 times what it does in memory.
"""

import argparse
import multiprocessing
import random
import statistics
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from measure import peak_megabytes, report, seconds

import everview as ev

ORDERS = 22_000_000
ORDERS_PER_CUSTOMER = 20
REGIONS = 10_000
BATCH_ROWS = 50_000
CHANGES = 2_000
MOST_RESIDENT_MB = 600
MOST_SLOWDOWN = 10

VIEW = """
    SELECT region, max(amount) AS largest
    FROM orders JOIN customers ON orders.customer = customers.id GROUP BY region"""
NOTE = "delivered to the side door, which is to the left of the gate: "


@dataclass
class Run:
    """What one process measured."""

    phases: dict[str, tuple[float, float]]
    """The seconds of each, and the peak resident megabytes by its end."""
    changes: list[float]
    """The seconds of each one-row change."""
    answer: list[tuple[int, int]]


def random_integers(count: int, below: int, seed: int) -> pa.Array:
    scaled = pc.multiply(pc.random(count, initializer=seed), below)
    return pc.floor(scaled).cast(pa.int64())


def order_batches(orders: int, customers: int) -> Iterator[pa.RecordBatch]:
    for start in range(0, orders, BATCH_ROWS):
        ids = pa.arange(start, min(orders, start + BATCH_ROWS))
        yield pa.record_batch(
            {
                "id": ids,
                "customer": random_integers(len(ids), customers, start),
                "amount": random_integers(len(ids), 10**9, start + 1),
                "note": pc.binary_join_element_wise(NOTE, ids.cast(pa.string()), ""),
            }
        )


def run(orders: int, memory_limit: str | int) -> tuple[Run, float]:
    """The measurements, and the gigabytes of tables and state."""
    customers, chance = max(1, orders // ORDERS_PER_CUSTOMER), random.Random(0)
    measured = Run({}, [], [])

    def phase(name: str, work: Callable[[], object]) -> None:
        measured.phases[name] = (seconds(work), peak_megabytes())

    def load() -> None:
        regions = random_integers(customers, REGIONS, orders)
        db.create_table(
            "customers", {"id": pa.arange(0, customers), "region": regions}, primary_key="id"
        )
        schema = next(order_batches(1, 1)).schema
        stream = pa.RecordBatchReader.from_batches(schema, order_batches(orders, customers))
        db.create_table("orders", stream, primary_key="id")

    def change_rows() -> None:
        table = db["orders"]
        for _ in range(CHANGES):
            row = {
                "id": chance.randrange(orders),
                "customer": chance.randrange(customers),
                "amount": chance.randrange(10**9),
                "note": NOTE,
            }
            measured.changes.append(seconds(partial(table.upsert, [row])))

    def stream_out() -> None:
        sizes.extend(batch.nbytes for batch in pa.RecordBatchReader.from_stream(db["orders"]))

    sizes: list[int] = []
    with ev.connect(memory_limit=memory_limit) as db:
        phase("load", load)
        phase("backfill", lambda: db.create_view("largest", VIEW))
        phase("one-row changes", change_rows)
        phase("large commit", lambda: db.sql("UPDATE orders SET amount = id WHERE id % 20 = 0"))
        phase("stream out", stream_out)
        measured.answer = sorted(db["largest"].rows())
        return measured, (sum(sizes) + db["largest"].status.state_bytes) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="of the data and of the limit")
    scale = parser.parse_args().scale
    orders, limit = int(ORDERS * scale), int(256e6 * scale)

    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as processes:
        limited, gigabytes = processes.submit(run, orders, limit).result()
        roomy, _ = processes.submit(run, orders, "1TB").result()
    if limited.answer != roomy.answer:
        sys.exit("the two runs give different views")

    print(f"{gigabytes:.2f} GB of tables and state, under a limit of {limit / 1e6:.0f} MB\n")
    print(f"{'':16}{'limited':>10}{'peak':>10}{'in memory':>12}{'peak':>10}")
    for name, (taken, peak) in limited.phases.items():
        roomy_taken, roomy_peak = roomy.phases[name]
        print(f"{name:16}{taken:8.1f} s{peak:7.0f} MB{roomy_taken:10.1f} s{roomy_peak:7.0f} MB")
    print()
    peak = max(peak for _, peak in limited.phases.values())
    report("peak resident memory under the limit, MB", peak, at_most=MOST_RESIDENT_MB)
    for average in (statistics.median, statistics.mean):
        slow, fast = average(limited.changes), average(roomy.changes)
        what = f"one-row change, {average.__name__}: {slow * 1e6:.0f} µs over {fast * 1e6:.0f} µs"
        report(what, slow / fast, at_most=MOST_SLOWDOWN)


if __name__ == "__main__":
    main()
