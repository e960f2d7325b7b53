"""everview, called from Python with SQL. It takes Arrow tables, and polls the view's feed."""

from collections import Counter
from functools import partial

import pyarrow as pa
from workload import given, report, timed

import everview as ev

work, db = given(), ev.connect(threads=1)
feeds, received = [], []


def create() -> None:
    feeds.append(db.create_view("v", work.query).subscribe())
    received.append(feeds[0].poll())


load, backfill = timed(
    lambda: [db.create_table(name, rows, primary_key="id") for name, rows in work.tables.items()],
    create,
)
table, feed = db.table("deliveries"), feeds[0]


def commit(weight: int, rows: pa.Table) -> None:
    (table.insert if weight > 0 else table.delete)(rows)
    received.append(feed.poll())


steps = [partial(commit, w, rows if w > 0 else rows.select(["id"])) for w, rows in work.steps]
seconds, net = [backfill, *timed(*steps)], Counter()
for change in filter(None, received):
    for row in change.to_pylist():
        weight = row.pop("_weight")
        net[tuple(row.values())] += weight
assert min(net.values()) >= 0
report(seconds, net.elements(), load)
