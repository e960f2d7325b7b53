"""Pathway, fed by a Python connector that waits for each commit to reach the output."""

import os
import queue
from collections import Counter
from collections.abc import Callable
from functools import partial

from workload import given, library, report, timed

# With no licence key and no monitoring server among its settings, Pathway sends no telemetry.
for setting in [name for name in os.environ if name.startswith("PATHWAY_")]:
    del os.environ[setting]
pw = library("pathway")
this, reducers = pw.this, pw.reducers

work = given()
seconds: list[float] = []
answer: Counter[tuple[object, ...]] = Counter()
row_count = 0
announced: queue.SimpleQueue[int] = queue.SimpleQueue()


class Delivery(pw.Schema):
    number: int = pw.column_definition(primary_key=True)  # `id` is reserved
    courier: int
    depot: int
    route: int
    fee: int
    km: float


class Courier(pw.Schema):
    courier: int = pw.column_definition(primary_key=True)
    city: str


class Changes(pw.io.python.ConnectorSubject):
    _deletions_enabled = True
    rows_sent = 0

    def run(self) -> None:
        steps = [(1, work.tables["deliveries"]), *work.steps]
        dicts = [(w, rows.rename_columns(Delivery.column_names()).to_pylist()) for w, rows in steps]
        seconds.extend(timed(*(partial(self.send, *step) for step in dicts)))

    def send(self, weight: int, rows: list[dict[str, object]]) -> None:
        for row in rows:
            if weight > 0:
                self.next(**row)
            else:
                self.delete(**row)
        self.commit()
        self.rows_sent += weight * len(rows)
        while announced.get() != self.rows_sent:
            pass


def tree_of_reduces(
    rows: "pw.Table", reduce: Callable[["pw.GroupedTable"], "pw.Table"]
) -> "pw.Table":
    """Reduces ever wider ranges of ids, since a reducer rereads the whole of a changed group."""
    rows = rows.with_columns(range=this.number)
    for width in (256, 16, 16, 2**62):
        rows = reduce(rows.with_columns(range=this.range // width).groupby(this.depot, this.range))
    return rows


def extremes(groups: "pw.GroupedTable") -> "pw.Table":
    lowest, highest = reducers.min(this.lowest), reducers.max(this.highest)
    return groups.reduce(this.depot, this.range, lowest=lowest, highest=highest)


def first_three(groups: "pw.GroupedTable") -> "pw.Table":
    ranked = groups.reduce(this.depot, this.range, rank=reducers.sorted_tuple(this.rank))
    cut = pw.apply_with_type(lambda ranks: ranks[:3], list[tuple[int, int]], this.rank)
    return ranked.with_columns(rank=cut).flatten(this.rank)


def view_of(deliveries: "pw.Table") -> "pw.Table":
    match work.shape:
        case "filter":
            return deliveries.filter(this.route < 100).select(this.number, fee=this.fee * 2)
        case "sum_avg":
            return deliveries.groupby(this.route).reduce(
                this.route,
                n=reducers.count(),
                fees=reducers.sum(this.fee),
                km=reducers.avg(this.km),
            )
        case "inner_join":
            rows = [tuple(row.values()) for row in work.tables["couriers"].to_pylist()]
            couriers = pw.debug.table_from_rows(Courier, rows)
            joined = deliveries.join(couriers, pw.left.courier == pw.right.courier)
            return joined.groupby(this.city).reduce(this.city, fees=reducers.sum(this.fee))
        case "min_max":
            fees = deliveries.select(this.depot, this.number, lowest=this.fee, highest=this.fee)
            return tree_of_reduces(fees, extremes).without(this.range)
        case "top_k_per_group":
            rank = pw.make_tuple(-this.fee, this.number)
            best = tree_of_reduces(
                deliveries.select(this.depot, this.number, rank=rank), first_three
            )
            return best.select(this.depot, number=this.rank[1], fee=-this.rank[0])
    raise ValueError(f"no shape is named {work.shape}")


def packed(table: "pw.Table", is_view: bool) -> "pw.Table":
    values = pw.make_tuple(*(table[name] for name in table.column_names()))
    return table.select(values=pw.declare_type(tuple, values), is_view=is_view)


def receive(key: object, row: dict[str, tuple[object, ...]], time: int, is_addition: bool) -> None:
    global row_count
    if row["is_view"]:
        answer[row["values"]] += 1 if is_addition else -1
    elif is_addition:
        (row_count,) = row["values"]


deliveries = pw.io.python.read(Changes(), schema=Delivery, autocommit_duration_ms=None)
# A commit that leaves the output as it was is not announced, so the output also has a row count.
count = packed(deliveries.reduce(n=reducers.count()), is_view=False)
output = packed(view_of(deliveries), is_view=True).concat_reindex(count)
pw.io.subscribe(output, receive, on_time_end=lambda time: announced.put(row_count))
pw.run(monitoring_level=pw.MonitoringLevel.NONE, default_logging=False)
report(seconds, answer.elements())
