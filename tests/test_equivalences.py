"""Which refactorings keep a view, and how an edit that does not is put into words."""

from collections import Counter

import pytest

import everview as ev
from everview import col

#: Each is a value or, after WHERE, a condition on `t`; or a query; or a dataframe expression.
SAME = [
    ("a + b", "b + a"),
    ("x * a * 2", "2 * (a * x)"),
    ("least(a, b, k)", "least(k, a, b)"),
    ("s || 'x' || 'y' || s", "s || ('xy' || s)"),
    ("coalesce(a, b, 0)", "ifnull(a, ifnull(b, 0))"),
    ("coalesce(a, b)", "CASE WHEN a IS NULL THEN b ELSE a END"),
    ("coalesce(a, b)", "CASE WHEN a IS NOT NULL THEN a ELSE b END"),
    ("if(a IS NULL, b, k)", "if(a IS NOT NULL, k, b)"),
    ("CASE a WHEN 1 THEN 'x' WHEN 2 THEN 'y' END", "CASE a WHEN 2 THEN 'y' WHEN 1 THEN 'x' END"),
    ("CASE a WHEN 1 THEN 5 WHEN 2 THEN 5 END", "CASE WHEN a IN (2, 1) THEN 5 END"),
    ("CASE WHEN a > 0 THEN 1 WHEN b > 0 THEN 2 ELSE 2 END", "if(a > 0, 1, 2)"),
    ("lag(a) OVER (ORDER BY id)", "lag(a, 1, NULL) OVER (ORDER BY id)"),
    ("count(*) FILTER (b > 0)", "count(CASE WHEN b > 0 THEN 1 END)"),
    ("a", "t.with_columns(m=col('b').max().over('x'), n=col('b').sum()).select(y='a')"),
    (
        "SELECT max(a) OVER (PARTITION BY k) AS m, min(b) OVER (PARTITION BY s) AS n FROM t",
        "t.with_columns(n=col('b').min().over('s')).select(m=col('a').max().over('k'), n='n')",
    ),
    ("WHERE s = 'b'", "WHERE s LIKE 'b'"),
    ("WHERE s LIKE 'a%'", "t.filter(col('s').str.starts_with('a')).select('id')"),
    ("WHERE s LIKE '%a%'", "t.filter(col('s').str.contains('a')).select('id')"),
    ("WHERE a > 0", "WHERE (a > 0) IS TRUE"),
    ("WHERE a > 0", "WHERE (a <= 0) = false"),
    ("WHERE a > 0", "WHERE coalesce(a > 0, false)"),
    ("WHERE a > 0", "WHERE CASE WHEN a > 0 THEN true ELSE false END"),
    ("WHERE a > 0", "WHERE a > 0 AND (a > 0 OR b > 0)"),
    ("WHERE a > 0", "t.drop_nulls('a').filter(col('a') > 0).select('id')"),
    ("WHERE a IN (1, 2)", "WHERE a IN [2, 1]"),
    ("WHERE a NOT IN (1, 2)", "t.filter(col('a') != 2).filter(col('a') != 1).select('id')"),
    ("WHERE a = 1 AND b = 2", "WHERE (a, b) = (1, 2)"),
    ("WHERE k IN (SELECT k FROM u)", "WHERE EXISTS (FROM u WHERE u.k = t.k)"),
    ("WHERE k IN (SELECT k FROM u)", "WHERE k IN (SELECT DISTINCT k FROM u)"),
    (
        "WHERE NOT EXISTS (FROM u WHERE u.k = t.k)",
        "SELECT id FROM t LEFT JOIN u USING (k) WHERE u.k IS NULL",
    ),
    (
        "WHERE k IN (SELECT k FROM u) AND a IN (SELECT c FROM u) AND b IN (SELECT c FROM u)",
        "WHERE b IN (SELECT c FROM u) AND a IN (SELECT c FROM u) AND k IN (SELECT k FROM u)",
    ),
    (
        "WHERE k IN (SELECT k FROM u) AND NOT EXISTS (FROM u WHERE c = a)",
        "t.join(u, left_on='a', right_on='c', how='anti').join(u, on='k', how='semi').select('id')",
    ),
    (
        "SELECT id, c FROM t JOIN u USING (k) WHERE t.k > 0",
        "SELECT id, c FROM t JOIN u USING (k) WHERE u.k > 0",
    ),
    ("SELECT DISTINCT x FROM t", "t.select('x', 'a').unique().select('x').unique()"),
    ("SELECT k, sum(a) FROM t GROUP BY k", "SELECT DISTINCT k, sum(a) FROM t GROUP BY k"),
    (
        "SELECT k FROM t UNION SELECT k FROM u UNION SELECT c FROM u",
        "SELECT DISTINCT k FROM t UNION (SELECT c FROM u UNION SELECT k FROM u)",
    ),
]
NEAR_MISSES = [
    ("a - b", "b - a"),
    ("s || 'x'", "'x' || s"),
    ("coalesce(a, b)", "coalesce(b, a)"),
    ("a > 0", "(a > 0) IS TRUE"),
    ("if(a > 0, 1, 2)", "if(a <= 0, 2, 1)"),
    ("CASE a WHEN 1 THEN 5 WHEN 1 THEN 6 END", "CASE a WHEN 1 THEN 6 WHEN 1 THEN 5 END"),
    ("WHERE s = '_'", "WHERE s LIKE '_'"),
    ("WHERE s LIKE '%.%'", "t.filter(col('s').str.contains('.')).select('id')"),
    ("WHERE NOT coalesce(a > 0, false)", "WHERE NOT a > 0"),
    ("WHERE coalesce(a, 1) > 0", "WHERE coalesce(a, 1) > 0 AND a IS NOT NULL"),
    (
        "WHERE NOT EXISTS (FROM u WHERE u.k = t.k)",
        "SELECT id FROM t LEFT JOIN u USING (k) WHERE u.c IS NULL",
    ),
    ("SELECT count(*) AS n FROM u", "SELECT count(*) AS n FROM (SELECT DISTINCT * FROM u)"),
]
JOIN = "SELECT t.k, c FROM t JOIN u ON t.k = u.k"
GROUPS = "SELECT k, sum(a) AS n FROM t GROUP BY k"
MANY = ", ".join(map(str, range(500)))
REASONS = [
    ("WHERE a > 0", "WHERE a > 1", "filter changed: a > 0 to a > 1"),
    ("WHERE a > 0", "WHERE a > 0 AND s = 'b'", "filter added: s = 'b'"),
    ("WHERE k = b AND a > 0", "WHERE k = b", "filter removed: a > 0"),
    ("a + 1", "a + 2", "column `y` changed: a + 1 to a + 2"),
    ("SELECT a AS y FROM t", "SELECT a AS z FROM t", "column `y` renamed to `z`"),
    ("SELECT a, b FROM t", "SELECT b, a FROM t", "columns reordered"),
    ("SELECT a, b FROM t", "SELECT a, s FROM t", "column `s` added; column `b` removed"),
    ("SELECT k FROM t", "SELECT k FROM u", "source changed: t to u"),
    ("SELECT k FROM t", "SELECT DISTINCT k FROM t", "distinct added: k"),
    (GROUPS, GROUPS.replace("sum", "max"), "column `n` changed: sum(a) to max(a)"),
    (GROUPS, GROUPS + ", s", "grouping added: s"),
    (GROUPS, GROUPS + " HAVING n > 1", "filter added: sum(a) > 1"),
    (GROUPS, GROUPS + " ORDER BY n DESC", "order added: sum(a) desc"),
    (JOIN + " WHERE a > 0", JOIN + " WHERE a > 1", "filter changed: a > 0 to a > 1"),
    (JOIN, JOIN + " WHERE a + 1 > 2", "filter added: a + 1 > 2"),
    (JOIN, JOIN.replace("JOIN", "LEFT JOIN"), "join changed: t.k = u.k to left join on t.k = u.k"),
    ("FROM u ORDER BY c LIMIT 3", "FROM u ORDER BY c LIMIT 4", "limit changed: 3 by c to 4 by c"),
    (
        "rank() OVER (PARTITION BY k ORDER BY a)",
        "rank() OVER (PARTITION BY s ORDER BY a)",
        "column `y` changed: rank() per k by a to rank() per s by a",
    ),
    (
        f"WHERE a IN ({MANY})",
        f"WHERE a IN ({MANY}, 777)",
        "filter changed: …, 495, 496, 497, 498, 499) to …, 495, 496, 497, 498, 499, 777)",
    ),
]


@pytest.fixture
def db():
    db = ev.connect()
    db.sql("""
        CREATE TABLE t (id BIGINT, k BIGINT, a BIGINT, b BIGINT, x DOUBLE, s TEXT);
        CREATE TABLE u (k BIGINT, c BIGINT);
        INSERT INTO t VALUES (1, 1, 1, 2, 0.5, 'ab'), (2, 2, NULL, 1, 0.5, 'b'),
            (3, 0, 2, NULL, NULL, NULL), (4, NULL, -1, 1, -2, 'c'), (5, 9, 3, 3, 1, 'b');
        INSERT INTO u VALUES (1, 1), (1, 1), (2, NULL), (0, 2), (NULL, 3)""")
    return db


def query(db, text):
    if text.startswith("t."):
        return eval(text, {"t": db["t"], "u": db["u"], "col": col})
    if text.startswith("WHERE"):
        return db.sql(f"SELECT id FROM t {text}")
    return db.sql(text if text.startswith(("SELECT", "FROM")) else f"SELECT {text} AS y FROM t")


@pytest.mark.parametrize("old, new", SAME)
def test_refactoring_keeps_the_view(db, old, new):
    db.create_view("v", query(db, old))
    assert db.create_view("v", query(db, new)).outcome == "unchanged"


@pytest.mark.parametrize("old, new", NEAR_MISSES)
def test_near_miss_replaces_the_rows(db, old, new):
    before = Counter(db.create_view("v", query(db, old)).rows())
    view = db.create_view("v", query(db, new))
    assert view.outcome == "replaced"
    assert Counter(view.rows()) != before


@pytest.mark.parametrize("old, new, reason", REASONS, ids=lambda text: text[:40])
def test_reason(db, old, new, reason):
    db.create_view("v", query(db, old))
    assert db.create_view("v", query(db, new)).reason == reason


def test_reason_for_many_edits_is_short(db):
    db.create_view("v", "SELECT a FROM t")
    view = db.create_view("v", db["t"].select("a", **{f"c{n}": col("a") + n for n in range(50)}))
    assert view.reason.endswith("column `c6` added; and 43 more changes")


@pytest.mark.parametrize("window", [lambda it: it, lambda it: it.over("k")])
def test_chain_of_windows_has_a_plan_of_linear_size(db, window):
    frame = db["t"]
    for n in range(20):
        frame = frame.with_columns(**{f"c{n}": window((col("a") + n).max())})
    assert len(frame.explain().splitlines()) < 5 * 20
    assert frame.filter(col("id") == 5).select("c0", "c19").rows() == [(3, 22)]
