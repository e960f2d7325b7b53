"""everview, called from Python with SQL. It takes Arrow tables, and polls the view's feed."""

from functools import partial

import pyarrow as pa
from workload import given, report, timed

import everview as ev

work, db = given(), ev.connect(threads=1)
load, backfill = timed(
    lambda: [db.create_table(name, rows, primary_key="id") for name, rows in work.tables.items()],
    lambda: db.create_view("v", work.query),
)
table, feed = db.table("deliveries"), db.view("v").subscribe(snapshot=False)


def commit(weight: int, rows: pa.Table) -> None:
    (table.insert if weight > 0 else table.delete)(rows)
    feed.poll()


steps = [partial(commit, w, rows if w > 0 else rows.select(["id"])) for w, rows in work.steps]
report([backfill, *timed(*steps)], db["v"].rows(), load)
