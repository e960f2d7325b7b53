"""The sum of weighted rows, by the engine, as Arrow's own grouping cannot compare every type."""

from collections.abc import Sequence

import pyarrow as pa


def net_change(changes: Sequence[pa.Table]) -> pa.Table:
    """One change that does what all of `changes` do, each of which has each row once."""
    import pyarrow.compute as pc

    from everview._database import connect

    if len(changes) == 1:
        return changes[0]
    every = pa.concat_tables(changes)
    last = every.num_columns - 1
    leaving = every.filter(pc.less(every[last], 0))
    with connect(threads=1, clock="manual") as db:
        rows = db.create_table("rows", every.schema.remove(last))
        view = db.create_view("copy", rows)
        rows.apply(leaving.set_column(last, "_weight", pc.negate(leaving[last])))
        before = db.version
        rows.apply(every)
        return view.changes(since=before)
