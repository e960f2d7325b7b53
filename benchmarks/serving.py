"""Lookups by key as tables grow, and the time that planning a statement once saves."""

import itertools
from collections.abc import Callable
from functools import partial

import numpy as np
from measure import command_line, in_turns, report, scaled, seconds

import everview as ev

CALLS = 1_000
Call = Callable[[int], object]


def microseconds(*calls: tuple[Call, int]) -> list[float]:
    """The time of each call on random keys below its bound."""
    random, count = np.random.default_rng(0), min(CALLS, 1 + calls[0][1] // 50)

    def trial(call: Call, bound: int) -> float:
        keys = random.integers(bound, size=count).tolist()
        return seconds(lambda: [call(key) for key in keys]) / count * 1e6

    return in_turns(*(partial(trial, *each) for each in calls))


def loaded(rows: int) -> ev.Database:
    db = ev.connect()
    ids = np.random.default_rng(1).permutation(rows)
    db.create_table("t", {"id": ids, "k": ids // 4, "x": ids * 0.5}, primary_key="id")
    db.create_view("v", "SELECT k, sum(x) AS total FROM t GROUP BY k")
    db.sql("CREATE INDEX ON t (k)")
    return db


def lookups(db: ev.Database) -> dict[str, tuple[Call, int]]:
    t, v = db.table("t"), db.view("v")
    groups = v.status.rows
    return {
        "primary key": (lambda key: t.get(id=key), groups * 4),
        "an index that finds 4 rows": (lambda key: t.get(k=key), groups),
        "a view's group key": (lambda key: v.get(k=key), groups),
    }


def compare_sizes(small: ev.Database, large: ev.Database) -> None:
    for (name, few), many in zip(lookups(small).items(), lookups(large).values(), strict=True):
        a, b = microseconds(few, many)
        report(f"get by {name}, µs", a)
        report("  on ten times the rows, × as long", b / a, at_most=2)


def compare_planning(db: ev.Database, name: str, text: str) -> None:
    unique, groups = itertools.count(), db.view("v").status.rows
    repeated, new = microseconds(
        (lambda key: db.sql(text, [key]).rows(), groups),
        (lambda key: db.sql(f"{text} -- {next(unique)}", [key]).rows(), groups),
    )
    report(f"{name}, repeated, µs", repeated)
    report("  with a new text each time, × as long", new / repeated)


def main() -> None:
    rows = scaled(1_000_000, command_line(__doc__).parse_args().scale)
    small = loaded(rows)
    compare_sizes(small, loaded(10 * rows))
    upsert = "INSERT INTO t VALUES (?, 0, 1) ON CONFLICT DO UPDATE SET x = excluded.x"
    compare_planning(small, "SELECT by key", "SELECT x FROM t WHERE id = ?")
    compare_planning(small, "aggregate by index", "SELECT count(*), max(x) FROM t WHERE k = ?")
    compare_planning(small, "UPDATE by key", "UPDATE t SET x = x + 1 WHERE id = ?")
    compare_planning(small, "INSERT", upsert)


if __name__ == "__main__":
    main()
