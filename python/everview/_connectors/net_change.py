"""Sums of weighted rows, by the engine, as Arrow's own grouping cannot compare every type."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from everview._scratch import scratch_database


def negated(change: pa.Table) -> pa.Table:
    """The change that undoes `change`."""
    return change.set_column(change.num_columns - 1, "_weight", pc.negate(change["_weight"]))


def net_change(changes: Sequence[pa.Table]) -> pa.Table:
    """One change that does what all of `changes` do, each of which has each row once."""
    if len(changes) == 1:
        return changes[0]
    every = pa.concat_tables(changes)
    with scratch_database() as db:
        rows = db.create_table("rows", every.schema.remove(every.num_columns - 1))
        rows.apply(negated(every.filter(pc.less(every["_weight"], 0))))
        with db.create_view("copy", rows).subscribe(snapshot=False, max_pending=2**62) as feed:
            rows.apply(every)
            change = feed.poll()
    return every[:0] if change is None else change
