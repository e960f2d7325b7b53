"""Joins on <, <=, > and >= are right, and read only the rows in their ranges."""

import itertools

import numpy as np
import pytest
from oracle import FLOAT, SPAN, TEXT, TableSpec, Twins, cost

import everview as ev

POINT = ("INTEGER", [*range(40), None])
# Few keys and many rows, so that a key's rows are kept in order too.
COLUMNS = {"k": ("INTEGER", [0, 0, 1, None]), "lo": POINT, "hi": POINT, "f": FLOAT, "s": TEXT}
TABLES = [
    TableSpec("l", COLUMNS | {"span": SPAN}, rows=220),
    TableSpec("r", COLUMNS | {"span": SPAN}, rows=30),
]
CONDITIONS = [
    *(f"l.lo {op} r.lo" for op in ("<", "<=", ">", ">=")),
    *(f"l.lo {a} r.lo AND l.lo {b} r.hi" for a, b in itertools.product((">", ">="), ("<", "<="))),
    "l.k = r.k AND l.lo > r.lo",
    "l.k IS NOT DISTINCT FROM r.k AND l.lo BETWEEN r.lo AND r.hi",
    "l.lo BETWEEN r.lo - 2 AND r.lo + 2",
    "l.lo < r.hi AND r.lo < l.hi",
    "l.lo >= r.lo AND coalesce(l.lo < r.hi, true)",
    "l.lo <= r.lo AND coalesce(l.lo > r.hi, true)",
    "l.k = r.k AND l.lo = r.lo + 1",
    "l.k = r.k AND l.lo * 2 < r.lo",
    "coalesce(l.lo < r.lo, true)",
    "l.k = r.k AND coalesce(l.lo <= r.hi, true) AND coalesce(l.lo > r.lo, true)",
    "l.lo > r.lo AND l.hi > r.hi AND l.f > r.f AND l.s <> r.s",
    "-l.f >= r.f",
    "l.s < r.s AND l.span >= r.span",
]


@pytest.mark.parametrize("condition", CONDITIONS)
def test_views_equal_duckdb(condition):
    twins = Twins(seed=len(condition), tables=TABLES)
    twins.view(f"SELECT l.k, count(*), sum(r.k) FROM l JOIN r ON {condition} GROUP BY 1")
    twins.view(f"SELECT r.lo, sum(l.lo), count(l.hi) FROM l FULL JOIN r ON {condition} GROUP BY 1")
    twins.view(f"SELECT lo, s FROM r WHERE NOT EXISTS (SELECT 1 FROM l WHERE {condition})")
    twins.run(10)


@pytest.fixture
def large(db):
    ids = np.arange(50_000)
    db.create_table("point", {"id": ids, "k": ids % 2, "x": ids * 10}, primary_key="id")
    db.create_table("span", {"lo": ids * 10, "hi": ids * 10 + 15})
    db.create_table("bar", {"k": [0, 1], "height": [200_000, 300_000]})
    return db


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*) FROM point WHERE x > (SELECT avg(x) FROM point)",
        "SELECT id FROM point WHERE x <= (SELECT max(height) FROM bar)",
        "SELECT id FROM point p WHERE x > (SELECT avg(x) FROM point q WHERE p.k = q.k)",
        "SELECT id FROM point, bar WHERE x BETWEEN height AND height + 100000",
        "SELECT id FROM point WHERE x > ALL (SELECT height FROM bar)",
        "SELECT id, lo FROM point JOIN span ON x >= lo AND x < hi",
        "SELECT id, lo FROM point LEFT JOIN span ON x BETWEEN lo AND hi",
        "SELECT p.id, q.id FROM point p JOIN point q ON p.x BETWEEN q.x - 20 AND q.x + 20",
        "SELECT p.id, q.id FROM point p JOIN point q ON p.k = q.k AND p.x = q.x + 20",
        "SELECT p.id, q.id FROM point p LEFT JOIN point q ON p.k = q.k AND p.x = q.x + 20",
        "SELECT id FROM point p WHERE x * 40000 > (SELECT sum(x) * 2 FROM point q WHERE p.k = q.k)",
        "SELECT id FROM point p ANTI JOIN bar ON bar.k = p.k AND x > height * 2",
        "SELECT id, bar.k FROM point p LEFT JOIN bar ON bar.k = p.k AND x > height",
        "FROM point WHERE x > (SELECT avg(x) FROM point) AND id < (SELECT avg(id) * 2 FROM point)",
        "SELECT a.lo, b.lo FROM span a JOIN span b ON a.lo < b.hi AND b.lo < a.hi",
    ],
)
def test_a_small_change_reads_few_rows(large, query):
    view = large.create_view("v", query)
    for write in [
        "INSERT INTO point VALUES (-1, 0, 123456)",
        "DELETE FROM point WHERE id = 40000",
        "UPDATE bar SET height = height + 35",
        "INSERT INTO span VALUES (250001, 250042)",
    ]:
        assert cost(view, lambda: large.sql(write)) < 400, write  # noqa: B023
    large.verify()


def test_an_inequality_beside_a_key_fails_only_on_matched_rows(db):
    db.create_table("l", {"k": [1, 1, 2, 1], "s": ["1", "9", "oops", None]})
    db.create_table("r", {"k": [1], "bound": [5]})
    view = db.create_view("v", "SELECT s FROM l JOIN r ON l.k = r.k AND s::INT < bound * 2")
    db.sql("UPDATE r SET bound = 3")
    assert view.rows() == [("1",)]
    with pytest.raises(ev.DataError, match="oops"):
        db.sql("INSERT INTO r VALUES (2, 0)")
    with pytest.raises(ev.DataError, match="overflow"):
        db.sql("INSERT INTO r VALUES (1, 9223372036854775807)")
    db.sql("INSERT INTO r VALUES (3, 9223372036854775807), (1, NULL)")
    assert view.rows() == [("1",)]


def test_explain_says_when_no_index_helps(large):
    seeks = large.sql("SELECT id FROM point JOIN span ON x >= lo AND x < hi").explain()
    reads_all = large.sql("SELECT id FROM point JOIN span ON x <> lo").explain()
    assert "reads all" not in seeks
    assert "reads all" in reads_all
    assert "reads all" in large.sql("SELECT x > (SELECT avg(lo) FROM span) FROM point").explain()


def test_a_change_to_an_unused_column_joins_nothing(db):
    db.create_table("fact", {"k": np.zeros(20_000, np.int64)})
    db.create_table("dimension", {"k": [0], "score": [11], "note": ["old"]})
    for name, kind in [("inner", "JOIN"), ("outer", "LEFT JOIN")]:
        query = f"SELECT k, score > 10 FROM fact {kind} dimension USING (k)"
        view = db.create_view(name, query)
        assert cost(view, lambda: db.sql("UPDATE dimension SET note = note || '!'")) < 20
