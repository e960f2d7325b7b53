"""How long Ctrl-C can go unheard: the longest stretch of a statement without a signal handler."""

import itertools
import signal
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from measure import command_line, report, scaled

import everview as ev

QUERIES = {
    "map": "SELECT md5(s), n + 1 FROM t",
    "sort": "FROM t ORDER BY s",
    "top-k": "FROM t QUALIFY row_number() OVER (PARTITION BY k ORDER BY s) <= 2",
    "distinct": "SELECT DISTINCT s, n FROM t",
    "sum": "SELECT n, sum(x), var_pop(x) FROM t GROUP BY n",
    "extremes": "SELECT n, min(x), max(s) FROM t GROUP BY n",
    "median": "SELECT k, median(x), count(DISTINCT n) FROM t GROUP BY k",
    "list": "SELECT len(list(s ORDER BY x)) FROM t",
    "join": "SELECT a.id, b.x FROM t a JOIN t b ON a.n = b.id",
    "outer join": "SELECT a.id, b.x FROM t a FULL JOIN t b ON a.n = b.id",
    "anti join": "SELECT id FROM t WHERE id NOT IN (SELECT n FROM t)",
    "range join": "SELECT count(*) FROM t a JOIN t b ON b.n BETWEEN a.id AND a.id + 1",
    "as-of join": "SELECT sum(b.n) FROM t a ASOF JOIN t b ON a.k = b.k AND a.x > b.x",
    "set operation": "SELECT id FROM t EXCEPT ALL SELECT n FROM t",
    "window": """
        SELECT lag(n) OVER w, sum(n) OVER w FROM t WINDOW w AS (ORDER BY x ROWS 9 PRECEDING)""",
    "partitions": """
        SELECT rank() OVER w, max(x) OVER w FROM t WINDOW w AS (PARTITION BY n ORDER BY x)""",
    "unnest": "SELECT unnest([id, n, k]) FROM t",
    "recursion": """
        WITH RECURSIVE r(n) AS (SELECT n FROM t UNION SELECT n // 2 + 1 FROM r) FROM r""",
}


def longest_deafness(call: Callable[[], object]) -> float:
    heard = [time.perf_counter()]
    signal.signal(signal.SIGALRM, lambda *_: heard.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    call()
    signal.setitimer(signal.ITIMER_REAL, 0)
    heard.append(time.perf_counter())
    return max(later - earlier for earlier, later in itertools.pairwise(heard))


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("kinds", nargs="*", default=QUERIES, help="all, unless some are named")
    arguments = parser.parse_args()
    rows = scaled(3_000_000, arguments.scale)
    random, db = np.random.default_rng(0), ev.connect()
    numbers = {"n": random.integers(rows, size=rows), "x": random.random(rows)}
    db.create_table("numbers", {"id": np.arange(rows), **numbers})
    db.sql("CREATE TABLE t AS SELECT *, n % 1000 AS k, x::TEXT AS s FROM numbers")
    for kind in arguments.kinds:
        with db.transaction():
            db.sql("SAVEPOINT whole")
            calls: dict[str, Callable[[], object]] = {
                "query": db.sql(QUERIES[kind]).to_arrow,
                "backfill": partial(db.create_view, "v", QUERIES[kind]),
                "large change": lambda: db.sql(
                    "UPDATE t SET n = n + 1, x = 1 - x WHERE k < 300; SELECT count(*) FROM v"
                ).rows(),
            }
            for name, call in calls.items():
                report(f"{kind}, {name}: seconds", longest_deafness(call), at_most=1)
            db.sql("ROLLBACK TO whole")


if __name__ == "__main__":
    main()
