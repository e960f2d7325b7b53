"""The central property: whatever is written, undone or redefined, a view equals its query."""

from dataclasses import replace
from itertools import pairwise

import duckdb
import pytest
from oracle import FLOAT, GROUP, NUMBER, TABLES, TEXT, TableSpec, Twins

import everview as ev

# A pair is a query, and its spelling for DuckDB with the ties broken as everview breaks them.
QUERIES = {
    "rows": [
        "SELECT * FROM a",
        "SELECT g FROM b",
        "SELECT id, x * 2 + g AS n, f / 4 AS q FROM a WHERE x > 0 OR s = 'a'",
        "SELECT s FROM b WHERE x IS NULL OR x NOT IN (1, 2)",
        "SELECT g, x FROM b WHERE x BETWEEN y AND 5 AND s IS DISTINCT FROM 'a'",
        "SELECT CASE WHEN x > 2 THEN s WHEN x > 0 THEN 'small' END AS size FROM b",
        "SELECT coalesce(x, y, -1) AS first, nullif(x, 2) AS other, x % 2 AS odd FROM b",
        "SELECT upper(s) || '!' AS loud, length(s) AS n FROM a WHERE s LIKE 'a%'",
        "SELECT m * n AS total, m + 0.005 AS more, round(m) AS whole FROM c WHERE NOT ok",
        "SELECT d + 1 AS next, d + INTERVAL 1 MONTH AS later, ts - span AS began FROM c",
        "SELECT year(d) AS y, date_trunc('month', ts) AS month FROM c WHERE d < ts",
        "SELECT CAST(x AS VARCHAR) AS text, CAST(f AS DECIMAL(8,2)) AS exact FROM a",
        "SELECT 1 AS one FROM a WHERE false",
        "SELECT * FROM (VALUES (1, 'x'), (1, 'x'), (NULL, 'y')) AS v(n, s)",
    ],
    "inner joins": [
        "SELECT a.id, b.y FROM a JOIN b ON a.g = b.g",
        "SELECT * FROM a JOIN b USING (g, x)",
        "SELECT * FROM a NATURAL JOIN b",
        "SELECT a.id, b.y FROM a, b WHERE a.s = b.s AND a.x < b.y",
        "SELECT a.id, b.s FROM a JOIN b ON a.x + 1 = b.y * 2",
        "SELECT a.id, b.y FROM a JOIN b ON a.x IS NOT DISTINCT FROM b.x",
        "SELECT a.id, b.y FROM a JOIN b ON a.f = b.y",
        "SELECT a.id, c.n FROM a JOIN c ON a.x = c.m",
        "SELECT l.x, r.y FROM b l JOIN b r ON l.y = r.x",
        "SELECT l.id, r.id AS other FROM a l JOIN a r ON l.x = r.id",
        "SELECT a.id, b.s, c.m FROM a JOIN b ON a.g = b.g JOIN c ON c.g = b.g AND c.n = b.x",
        "SELECT p.s FROM b p, b q, b r WHERE p.x = q.y AND q.x = r.y AND r.x = p.y",
        "SELECT a.x, c.ok FROM a CROSS JOIN c",
        "SELECT a.id, b.x FROM a JOIN b ON a.x = b.x OR a.g = b.y",
        "SELECT a.id, t.n FROM a JOIN (SELECT g, count(*) AS n FROM b GROUP BY g) t USING (g)",
    ],
    "outer joins": [
        "SELECT a.id, b.y FROM a LEFT JOIN b ON a.g = b.g",
        "SELECT a.id, b.y FROM a RIGHT JOIN b ON a.x = b.x AND a.s = b.s",
        "SELECT a.id, b.y FROM a FULL JOIN b ON a.x = b.y",
        "SELECT g, b.x, c.n FROM b FULL JOIN c USING (g)",
        "SELECT a.id, b.y FROM a LEFT JOIN b ON a.g = b.g AND a.x > b.x",
        "SELECT a.id, b.y FROM a LEFT JOIN b ON a.g = b.g AND a.f > 0 AND b.s <> ''",
        "SELECT a.id, b.y FROM a FULL JOIN b ON a.g = b.g AND a.x <> b.x",
        "SELECT a.id FROM a LEFT JOIN b ON a.x = b.y WHERE b.y IS NULL",
        "SELECT a.id, b.y FROM a LEFT JOIN b ON a.g = b.g WHERE b.x > 1",
        "SELECT l.s, r.s AS other FROM b l LEFT JOIN b r ON l.x = r.y",
        "SELECT id, y, m FROM a LEFT JOIN b USING (x) LEFT JOIN c ON c.n = b.y",
        "SELECT id, y, m FROM a LEFT JOIN (b JOIN c USING (g)) ON a.x = b.x",
        "SELECT id, t.one FROM a LEFT JOIN (SELECT x, 1 AS one FROM b) t USING (x)",
        "SELECT * FROM b SEMI JOIN a ON a.x = b.x",
        "SELECT * FROM b ANTI JOIN a USING (s)",
        "SELECT * FROM b SEMI JOIN a ON a.g = b.g AND a.x > b.y",
        "SELECT * FROM b ANTI JOIN a ON a.g = b.g AND a.x > b.y",
    ],
    "grouping": [
        "SELECT count(*), count(x), sum(x), avg(x), min(x), max(x), median(x) FROM b",
        "SELECT g, count(*) AS n, sum(f) AS total, avg(f) AS mean FROM a GROUP BY g",
        "SELECT g, s, min(x) AS least, max(y) AS most FROM b GROUP BY ALL",
        "SELECT x % 2 AS odd, min(s) AS first, median(f) AS middle FROM a GROUP BY 1",
        "SELECT g FROM b GROUP BY g HAVING count(*) > 2 AND max(x) > min(y)",
        "SELECT sum(x) AS total FROM b HAVING count(*) > 8",
        "SELECT g, sum(x) FILTER (WHERE y > 1) AS part, count(*) AS n FROM b GROUP BY g",
        "SELECT ok, sum(m) AS total, avg(m) AS mean, median(m) AS middle FROM c GROUP BY ok",
        "SELECT d, min(ts) AS first, max(span) AS longest, bool_or(ok) AS some FROM c GROUP BY d",
        "SELECT g, var_samp(x) AS var, stddev_pop(f) AS spread FROM a GROUP BY g",
        "SELECT quantile_disc(x, 0.25) AS low, quantile_cont(y, 0.9) AS high FROM b",
        "SELECT n, count(*) AS groups FROM (SELECT count(*) AS n FROM b GROUP BY x) GROUP BY n",
        "SELECT a.g, count(b.y) AS n, max(b.s) AS s FROM a LEFT JOIN b USING (x) GROUP BY a.g",
        "SELECT count(*) AS n, sum(x) AS total FROM a WHERE x > 100",
    ],
    "distinct": [
        "SELECT DISTINCT g FROM b",
        "SELECT DISTINCT f, s FROM a",
        "SELECT DISTINCT span, d FROM c",
        "SELECT DISTINCT a.g, b.y FROM a JOIN b USING (x)",
        "SELECT count(DISTINCT x) AS n, count(DISTINCT s) AS texts FROM b",
        "SELECT g, count(DISTINCT x) AS n, sum(DISTINCT y) AS s, count(*) AS k FROM b GROUP BY g",
        "SELECT g, avg(DISTINCT f) AS mean, max(x) AS most FROM a GROUP BY g",
        "SELECT count(DISTINCT x) FILTER (WHERE y > 0) AS n FROM b",
    ],
    "order and limit": [
        "SELECT id, x FROM a ORDER BY x DESC, id",
        "SELECT s FROM a ORDER BY f NULLS FIRST, id DESC",
        "SELECT id FROM a ORDER BY x, id LIMIT 3",
        "SELECT id, s FROM a ORDER BY s DESC NULLS FIRST, id LIMIT 4 OFFSET 2",
        "SELECT id FROM a ORDER BY id OFFSET 5",
        "SELECT x FROM b ORDER BY x LIMIT 5",
        "SELECT x FROM b ORDER BY x LIMIT 0",
        "SELECT g, sum(x) AS total FROM b GROUP BY g ORDER BY total DESC, g LIMIT 2",
        "SELECT sum(x) AS total FROM (SELECT x FROM b ORDER BY x DESC LIMIT 3)",
        ("FROM b ORDER BY y DESC LIMIT 4", "FROM b ORDER BY y DESC, g, x, s LIMIT 4"),
        ("FROM b ORDER BY s", "FROM b ORDER BY s, g, x, y"),
        ("FROM (FROM b LIMIT 3)", "FROM (FROM b ORDER BY g, x, y, s LIMIT 3)"),
    ],
    "set operations": [
        "SELECT g, x FROM a UNION ALL SELECT g, y FROM b",
        "SELECT g, x FROM a UNION SELECT g, y FROM b",
        "SELECT x FROM b UNION ALL SELECT x FROM b UNION ALL SELECT 7",
        "SELECT f FROM a UNION SELECT n FROM c",
        "SELECT x FROM a INTERSECT SELECT y FROM b",
        "SELECT x FROM a INTERSECT ALL SELECT y FROM b",
        "SELECT s FROM a EXCEPT SELECT s FROM b",
        "SELECT x FROM b EXCEPT ALL SELECT y FROM b",
        "SELECT x FROM a UNION SELECT y FROM b ORDER BY 1 DESC LIMIT 3",
        "WITH t AS (SELECT g, sum(x) AS n FROM b GROUP BY g) FROM t p JOIN t q ON p.n > q.n",
        "WITH t(k) AS (SELECT x FROM a), u AS (SELECT DISTINCT k FROM t) FROM u EXCEPT SELECT 2",
    ],
    "subqueries": [
        "SELECT id FROM a WHERE x > (SELECT avg(x) FROM b)",
        "SELECT id, (SELECT count(*) FROM b WHERE b.g = a.g) AS n FROM a",
        "SELECT id, (SELECT max(y) FROM b WHERE b.x < a.x) AS most FROM a",
        "SELECT y, (SELECT s FROM a WHERE a.id = b.x) AS s FROM b",
        "SELECT id, (SELECT y FROM b WHERE b.g = a.g ORDER BY y DESC LIMIT 1) AS top FROM a",
        "SELECT * FROM b WHERE x = (SELECT min(x) FROM b o WHERE o.g = b.g)",
        "SELECT * FROM b WHERE EXISTS (FROM a WHERE a.x = b.y)",
        "SELECT * FROM b WHERE NOT EXISTS (FROM a WHERE a.g = b.g AND a.x <> b.x)",
        "SELECT id, EXISTS (FROM b WHERE b.x > a.x) AS beaten FROM a",
        "SELECT id FROM a WHERE x = 1 OR EXISTS (FROM c WHERE c.n = a.x AND ok)",
        "SELECT id FROM a WHERE x IN (SELECT y FROM b)",
        "SELECT id FROM a WHERE x NOT IN (SELECT y FROM b WHERE g = 1)",
        "SELECT id, x IN (SELECT y FROM b WHERE b.g = a.g) AS found FROM a",
        "SELECT id, x NOT IN (SELECT y FROM b WHERE b.s = a.s) AS missing FROM a",
        "SELECT id, x > ALL (SELECT y FROM b WHERE b.g = a.g) AS above FROM a",
        "SELECT id FROM a WHERE x < ANY (SELECT n FROM c)",
        "SELECT g FROM b GROUP BY g HAVING sum(x) > (SELECT count(*) FROM a WHERE a.g = b.g)",
        """SELECT id FROM a WHERE EXISTS (FROM b WHERE b.g = a.g
           AND NOT EXISTS (FROM c WHERE c.n = b.x AND c.g < a.x))""",
        """SELECT id, (SELECT count(*) FROM (SELECT x FROM b WHERE b.g = a.g
           UNION SELECT n FROM c WHERE c.g = a.x)) AS n FROM a""",
        "SELECT id, t.n FROM a, LATERAL (SELECT count(*) AS n FROM b WHERE b.x <= a.x) t",
    ],
}


def define(twins, query, **options):
    return twins.view(*([query] if isinstance(query, str) else query), **options)


@pytest.mark.parametrize("family", QUERIES)
def test_views_equal_their_queries(family):
    twins = Twins(seed=family)
    for query in QUERIES[family]:
        define(twins, query)
    twins.run(15)


@pytest.mark.parametrize("family", QUERIES)
def test_views_defined_on_empty_tables_fill_and_empty_again(family):
    twins = Twins(seed=family, batch=10)
    with twins.transaction():
        for table in twins.tables:
            twins.execute(f"TRUNCATE {table}")
    for query in QUERIES[family]:
        define(twins, query, feed=False)
    with twins.transaction():
        for table in [*twins.tables] * 3:
            twins.write(table)
    twins.run(3)
    for table in twins.tables:
        twins.execute(f"DELETE FROM {table}")
    twins.check()


@pytest.mark.parametrize("family", QUERIES)
def test_one_off_queries_see_the_writes_of_their_transaction(family):
    twins = Twins(seed=f"one-off {family}")
    with twins.transaction(commit=False):
        for table in twins.tables:
            twins.write(table)
        for query in QUERIES[family]:
            twins.check_query(*([query] if isinstance(query, str) else query))


def test_the_twin_notices_a_lost_write():
    twins = Twins(seed=0)
    twins.view("SELECT count(*) AS n FROM b")
    twins.duck.execute("INSERT INTO b (x) VALUES (1)")
    with pytest.raises(AssertionError, match="where DuckDB has"):
        twins.check(["v0"])


BASES = [
    "SELECT g, x FROM b",
    "SELECT g, x FROM a WHERE x > 0",
    "SELECT g, max(x) AS x FROM b GROUP BY g",
    "SELECT DISTINCT a.g, b.x FROM a LEFT JOIN b ON a.x = b.y",
    "SELECT x, s, g FROM (FROM a ORDER BY id LIMIT 6)",
    "SELECT g, x FROM a UNION ALL SELECT g, y FROM b",
]
DEPENDENTS = {
    "totals": "SELECT g, sum(x) AS total, median(x) AS middle FROM base GROUP BY g",
    "joined": "SELECT base.x, c.n FROM base FULL JOIN c USING (g)",
    "diamond": "SELECT base.x, total FROM base JOIN totals USING (g) JOIN b USING (x)",
    "best": "SELECT total FROM diamond ORDER BY total DESC LIMIT 3",
    "others": "SELECT id FROM a WHERE x NOT IN (SELECT x FROM base WHERE x IS NOT NULL)",
}


@pytest.mark.parametrize("seed", range(2))
def test_views_on_views_follow_redefinitions(seed):
    twins = Twins(seed)
    twins.view(BASES[0], name="base", feed=False)
    for name, query in DEPENDENTS.items():
        twins.view(query, name=name)
    for _ in range(6):
        with twins.transaction(commit=twins.random.random() < 0.7):
            twins.write()
            twins.view(twins.random.choice(BASES), name="base", feed=False)
            twins.write()
        twins.check()
        twins.run(2)


def test_a_table_changes_its_columns_and_key_beneath_its_views():
    twins = Twins(seed=3)
    twins.view("SELECT g, x FROM b", name="base")
    for name, query in DEPENDENTS.items():
        twins.view(query, name=name)
    twins.view("SELECT l.g, a.id FROM b l JOIN b r ON l.x < r.g LEFT JOIN a ON a.x = r.x")
    twins.view("SELECT count(*) AS n FROM b")
    for _ in range(8):
        extra = twins.random.sample([("f", FLOAT), ("s", TEXT), ("id", ("INT", range(30)))], 2)
        columns = dict(twins.random.sample([("g", GROUP), ("x", NUMBER), *extra], 4))
        table = TableSpec("b", columns, key=("id",) if "id" in columns else ())
        with twins.transaction():
            twins.write("b")
            twins.replace_table(table)
            twins.write("b")
        twins.check()
        twins.run(1)


FALLIBLE = [
    "SELECT 12 // (x + y) AS q FROM b",
    "SELECT 12 // (a.x + b.y + 2) AS q FROM a JOIN b USING (g)",
    "SELECT g, 12 // (sum(x) - 5) AS q FROM b GROUP BY g",
    "SELECT 12 // (coalesce(b.y, 1) + a.x) AS q FROM a LEFT JOIN b USING (s)",
    "SELECT 12 // x AS q FROM (FROM a ORDER BY id LIMIT 3)",
]


@pytest.mark.parametrize("query", FALLIBLE)
def test_a_view_fails_just_when_its_query_does(query):
    twins = Twins(seed=query, tables=[replace(table, rows=5) for table in TABLES[:2]])
    twins.execute("TRUNCATE a")
    twins.execute("TRUNCATE b")
    view, failed = twins.view(query), []
    with twins.transaction(commit=False):
        while len(failed) < 30 or (True, False) not in pairwise(failed):
            twins.write()
            try:
                twins.duck.sql(query).fetchall()
            except duckdb.Error:
                failed.append(True)
                with pytest.raises(ev.DataError, match="division by zero"):
                    view.rows()
            else:
                failed.append(False)
                twins.check([view.name])
    twins.check()


def test_views_come_and_go_while_others_share_their_parts():
    twins = Twins(seed=7)
    queries = [query for family in QUERIES.values() for query in family]
    for _ in range(25):
        for name in twins.random.sample("pqrstuvw", 2):
            define(twins, twins.random.choice(queries), name=f"view_{name}", feed=False)
        twins.drop(twins.random.choice(list(twins.views)))
        twins.run(1)


LARGE = [
    "SELECT id, x + 1 AS next FROM fact WHERE s > 'a' AND x % 7 = 0",
    "SELECT k, count(*) AS n, sum(f) AS total FROM fact GROUP BY k",
    "SELECT s, min(x) AS least, median(x) AS middle, count(DISTINCT k) AS n FROM fact GROUP BY s",
    "SELECT id, x FROM fact ORDER BY x DESC, id LIMIT 20 OFFSET 10000",
    "SELECT w, count(*) AS n, max(x) AS most FROM fact JOIN bag USING (k) GROUP BY w",
    "SELECT count(*) AS n, count(id) AS facts, sum(w) AS total FROM fact FULL JOIN bag USING (k)",
    "SELECT id FROM fact WHERE NOT EXISTS (FROM bag WHERE bag.k = fact.k)",
    "SELECT k FROM bag EXCEPT SELECT k FROM fact",
    "SELECT w, sum(id) AS total FROM fact JOIN bag USING (k) WHERE x < 100 GROUP BY w",
    "SELECT w, count(*) AS n FROM fact JOIN bag ON fact.k = bag.k AND x = w WHERE x < 9 GROUP BY w",
]


def test_large_tables_and_large_changes():
    """Tables and changes of several batches, which threads share."""
    key, number = ("INT", [None, *range(12_000)]), ("INT", range(1000))
    columns = {"id": ("BIGINT", range(200_000)), "k": key, "x": number, "f": FLOAT, "s": TEXT}
    fact = TableSpec("fact", columns, key=("id",), rows=45_000)
    bag = TableSpec("bag", {"k": key, "w": ("INT", range(20))}, rows=40_000)
    twins = Twins(seed=4, tables=[fact, bag], batch=20_000, threads=4)
    for query in LARGE:
        twins.view(query)
    with twins.transaction():
        twins.execute("UPDATE fact SET k = k + 1, x = 999 - x WHERE id % 3 > 0")
        twins.execute("DELETE FROM bag WHERE w < 12")
    twins.check(list(twins.views))
    twins.execute("INSERT INTO bag SELECT k, x % 20 FROM fact")
    twins.write("fact")
    twins.batch = 3
    twins.write("bag")
    twins.check()
    twins.db.verify()


def test_a_float_that_leaves_takes_its_rounding_with_it(db):
    table = db.create_table("t", {"f": [0.1, 0.2]})
    view = db.create_view("v", "SELECT sum(f), avg(f), var_pop(f) FROM t")
    before = view.rows()
    for passing in (1e150, 1e-300, 1e17):
        table.insert({"f": [passing]})
        table.delete({"f": [passing]})
    assert view.rows() == before
