"""What a Python function adds to a backfill, and what defining its view again costs."""

import argparse
import statistics
import time
from collections.abc import Callable

import numpy as np
import numpy.typing as npt

import everview as ev
from everview import col

ROUNDS = 5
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


def seconds(define: Callable[[ev.Database], ev.View], db: ev.Database, outcome: str) -> float:
    started = time.perf_counter()
    view = define(db)
    elapsed = time.perf_counter() - started
    assert view.outcome == outcome
    return elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    arguments = np.random.default_rng(0).permutation(rows) * 0.5

    views = (grouped, scored_by_batch, scored_by_row)
    backfills: dict[object, list[float]] = {define: [] for define in views}
    redefinitions = []
    for _ in range(ROUNDS):
        for define in views:
            with ev.connect() as db:
                db.create_table("t", {"x": arguments})
                backfills[define].append(seconds(define, db, "created"))
                assert db.view("v").status.rows == rows
                if define is scored_by_batch:
                    redefinitions.append(seconds(define, db, "unchanged"))

    group, batch, row = (statistics.median(backfills[define]) for define in views)
    again = statistics.median(redefinitions)
    print(f"{rows:,} distinct arguments, median of {ROUNDS}")
    for label, time_taken, remark in [
        ("GROUP BY view", group, ""),
        ("NumPy batch function", batch, f"{batch / group:.2f} of GROUP BY (target: at most 3)"),
        ("function of one row", row, f"{row / group:.2f} of GROUP BY"),
        ("unchanged redefinition", again, f"{again / batch:.4f} of backfill (target: under 0.01)"),
    ]:
        print(f"{label:24}{time_taken * 1e3:9.2f} ms   {remark}")


if __name__ == "__main__":
    main()
