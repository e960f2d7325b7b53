"""What a Python function adds to a backfill, and what defining its view again costs."""

from collections.abc import Callable
from functools import partial

import numpy as np
import numpy.typing as npt
from measure import command_line, in_turns, report, scaled, seconds

import everview as ev
from everview import col

Define = Callable[[ev.Database], ev.View]
Floats = npt.NDArray[np.float64]


def grouped(db: ev.Database) -> ev.View:
    return db.create_view("v", db["t"].group_by("x").agg(n=ev.len()))


def scored_by_batch(db: ev.Database) -> ev.View:
    """Declares the function anew each time, as running a notebook's cell does."""

    @ev.udf(returns=float, batch=True)
    def score(x: Floats) -> Floats:
        return np.sqrt(x) * 2 + 1

    return db.create_view("v", db["t"].select("x", y=score(col("x"))))


def scored_by_row(db: ev.Database) -> ev.View:
    @ev.udf
    def score(x: float) -> float:
        return x * 2 + 1

    return db.create_view("v", db["t"].select("x", y=score(col("x"))))


def defining(arguments: Floats, define: Define, *, again: bool = False) -> float:
    with ev.connect() as db:
        db.create_table("t", {"x": arguments})
        if again:
            define(db)
        taken = seconds(lambda: define(db))
        assert db.view("v").outcome == ("unchanged" if again else "created")
        assert db.view("v").status.rows == len(arguments)
        return taken


def main() -> None:
    rows = scaled(1_000_000, command_line(__doc__).parse_args().scale)
    arguments = np.random.default_rng(0).permutation(rows) * 0.5
    group, batch, row, again = in_turns(
        partial(defining, arguments, grouped),
        partial(defining, arguments, scored_by_batch),
        partial(defining, arguments, scored_by_row),
        partial(defining, arguments, scored_by_batch, again=True),
        rounds=7,
    )
    report("backfill of GROUP BY, ms", group * 1e3)
    report("backfill of a NumPy batch function, ms", batch * 1e3)
    report("  over GROUP BY", batch / group, at_most=3)
    report("backfill of a function of one row, over GROUP BY", row / group)
    report("unchanged redefinition, ms", again * 1e3)
    report("  percent of the batch function's backfill", 100 * again / batch, at_most=1)


if __name__ == "__main__":
    main()
