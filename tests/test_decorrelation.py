"""Correlated subqueries of every shape agree with DuckDB, and the common ones stay cheap."""

import pytest
from oracle import Twins, cost

import everview as ev

INEQUALITIES = [
    "SELECT id FROM a WHERE x > ALL (SELECT y FROM b WHERE y < 5)",
    "SELECT id FROM a WHERE x + 1 >= ALL (SELECT y FROM b WHERE b.g = a.g)",
    "SELECT id FROM a WHERE x < ANY (SELECT y * 2 FROM b)",
    "SELECT id, x <= ANY (SELECT y FROM b WHERE b.g = a.g) AS v FROM a",
    "SELECT id, x = ALL (SELECT y FROM b WHERE b.g = 2) AS v FROM a",
    "SELECT id, s <> ANY (SELECT s FROM b WHERE b.x = 2) AS v FROM a",
    "SELECT id FROM a WHERE EXISTS (FROM a AS o WHERE o.f = a.f AND o.id > a.id)",
    "SELECT id FROM a WHERE NOT EXISTS (FROM b WHERE b.g = a.g AND b.x > a.x AND a.id > 5)",
    "SELECT id FROM a WHERE NOT EXISTS (FROM b WHERE b.x - 5 > a.x)",
    "SELECT id, y FROM a JOIN b ON a.x BETWEEN b.x - 1 AND b.x + 1",
    "SELECT id, y FROM a JOIN b ON a.g = b.g AND a.x BETWEEN b.x - 1 AND b.x + 1",
    "SELECT id FROM a WHERE EXISTS (FROM b, c WHERE b.x + 1 = c.n AND b.g = a.g)",
]

LIMITS = [
    "SELECT id, l.* FROM a, (SELECT x, y * 2 AS z FROM b WHERE g = a.g ORDER BY x, y LIMIT 2) l",
    """SELECT id, l.* FROM a LEFT JOIN LATERAL (
         SELECT y, y + a.x AS z FROM b WHERE b.g = a.g AND a.id > 4 ORDER BY y DESC LIMIT 1
       ) l ON true""",
    "SELECT id, (SELECT count(*) FROM b WHERE a.x > 1) AS n FROM a",
]

WINDOWS = [
    "SELECT id, l.* FROM a, (SELECT x, rank() OVER (ORDER BY x) AS r FROM b WHERE b.g = a.g) l",
    """SELECT id, l.* FROM a, (
         SELECT y, count(x + a.x) OVER (PARTITION BY g ORDER BY y) AS n FROM b WHERE b.x < a.x
       ) l""",
    """SELECT id FROM a WHERE x IN (
         SELECT row_number() OVER (ORDER BY y) FROM b WHERE b.g <> a.g
       )""",
]

RECURSIONS = [
    """SELECT id, (
         WITH RECURSIVE r(n) AS (SELECT a.x UNION SELECT y FROM r JOIN b ON b.x = r.n)
         SELECT count(*) FROM r
       ) AS reached FROM a""",
    """SELECT id, l.* FROM a, (
         WITH RECURSIVE r(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM r WHERE n < a.x) FROM r
       ) l""",
    """WITH RECURSIVE r(n) AS (
         SELECT x FROM a UNION SELECT n + 1 FROM r WHERE EXISTS (FROM b WHERE b.y > r.n)
       ) FROM r WHERE n > 2""",
    """WITH RECURSIVE
         p(n) AS (SELECT x FROM a UNION SELECT n + 1 FROM p WHERE n < 4),
         q(n) AS (SELECT y * 2 FROM b UNION SELECT n + 1 FROM q WHERE n < 4)
       SELECT p.n AS pn, q.n AS qn FROM p FULL JOIN q ON p.n = q.n""",
]

LISTS = [
    "SELECT id, u.v FROM a, unnest([x, g]) AS u(v) WHERE id > 3 AND v > 0",
    "SELECT id, (SELECT max(v) FROM (SELECT unnest([y, a.x]) AS v FROM b WHERE g = a.g)) m FROM a",
]


@pytest.mark.parametrize("query", INEQUALITIES + LIMITS + WINDOWS + RECURSIONS + LISTS)
def test_agrees_with_duckdb(query):
    twins = Twins(seed=len(query))
    twins.view(query)
    twins.run(6)


@pytest.mark.parametrize(
    "query",
    [
        "FROM t WHERE x > ALL (SELECT y FROM u)",
        "FROM t WHERE x < ANY (SELECT y FROM u)",
        "FROM t WHERE EXISTS (FROM u WHERE u.k = t.k AND u.y > t.x)",
        "FROM t WHERE NOT EXISTS (FROM u WHERE u.k = t.k AND u.y > t.x)",
        "FROM t, (SELECT y, y * 2 AS z FROM u WHERE u.k = t.k ORDER BY y DESC LIMIT 2)",
    ],
)
def test_row_that_is_no_extreme_costs_little(query):
    db = ev.connect()
    db.sql("CREATE TABLE t (k INT, x INT); CREATE TABLE u (k INT, y INT)")
    db["t"].insert({"k": [1] * 1000, "x": list(range(1000))})
    db["u"].insert({"k": [1] * 900, "y": list(range(900))})
    view = db.create_view("v", query)
    assert cost(view, lambda: db.sql("INSERT INTO u VALUES (1, 500)")) < 50
