"""Work follows the change, not the size of the tables or of their groups."""

import numpy as np
import pytest
from oracle import cost

import everview as ev

ROWS = 10_000
SMALL = 200  # a few rows for each operator, and a fiftieth of the table


@pytest.fixture
def big(db):
    """Rows in two large groups, and a small table with a row for each group."""
    db.create_table("small", {"g": [0, 1], "name": ["even", "odd"]}, primary_key="g")
    ids = np.arange(ROWS)
    return db.create_table("big", {"id": ids, "g": ids % 2, "x": ids * 3}, primary_key="id")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id, x + 1 FROM big WHERE x % 2 = 0",
        "SELECT g, count(*), sum(x), avg(x / 7) FROM big GROUP BY g",
        "SELECT g, min(x), max(x), median(x) FROM big GROUP BY g",
        "SELECT g, count(DISTINCT x) FROM big GROUP BY g",
        "SELECT DISTINCT g FROM big",
        "SELECT id FROM big ORDER BY x LIMIT 10",
        "SELECT id FROM big ORDER BY x LIMIT 5000 OFFSET 2000",
        "SELECT id, name FROM big JOIN small USING (g)",
        "SELECT name, id FROM small LEFT JOIN big USING (g)",
        "SELECT name, id FROM small FULL JOIN big USING (g)",
        "SELECT l.id, r.id FROM big l JOIN big r ON l.x = r.id",
        "SELECT name FROM small WHERE EXISTS (FROM big WHERE big.g = small.g)",
        "SELECT name FROM small WHERE NOT EXISTS (FROM big WHERE big.g = small.g AND x > small.g)",
        "SELECT id FROM big WHERE id NOT IN (SELECT x FROM big)",
        "SELECT name, (SELECT max(x) FROM big WHERE big.g = small.g) FROM small",
        "SELECT id FROM big WHERE x = (SELECT min(x) FROM big)",
        "SELECT id FROM big EXCEPT SELECT x FROM big",
    ],
)
def test_a_change_of_one_row_is_little_work(db, big, query):
    view = db.create_view("v", query)
    for write in [
        "DELETE FROM big WHERE id = 0",
        f"DELETE FROM big WHERE id = {ROWS - 1}",
        "INSERT INTO big VALUES (-1, 1, -6)",
        f"UPDATE big SET x = 1, g = 1 WHERE id = {ROWS // 2}",
    ]:
        assert cost(view, lambda write=write: db.sql(write)) < SMALL, write
    db.verify()


def test_rows_that_have_left_cost_nothing_more(db, big):
    view = db.create_view("v", "SELECT g, min(x) FROM big GROUP BY g ORDER BY 2 LIMIT 1")
    big.delete(ev.col("id") < 4000)
    assert cost(view, lambda: big.delete({"id": [4000]})) < SMALL
    assert view.rows() == [(1, 12_003)]


def test_a_view_whose_input_did_not_change_does_no_work(db, big):
    other = db.create_view("other", "SELECT count(*) FROM small")
    db.create_view("groups", "SELECT DISTINCT g FROM big")
    downstream = db.create_view("downstream", "SELECT max(g) FROM groups")
    assert cost(other, lambda: big.delete({"id": [1]})) == 0
    assert cost(downstream, lambda: big.delete({"id": [2]})) == 0


def test_reading_a_view_does_no_work(db, big):
    view = db.create_view("v", "SELECT g, median(x) FROM big GROUP BY g")
    assert cost(view, view.rows) == 0


def test_a_rollback_leaves_nothing_to_rebuild(db, big):
    view = db.create_view("v", "SELECT name, max(x) FROM big JOIN small USING (g) GROUP BY name")
    db.sql("BEGIN; TRUNCATE big")
    assert view.rows() == []
    assert cost(view, lambda: db.sql("ROLLBACK; DELETE FROM big WHERE id = 5")) < SMALL


def test_sync_costs_views_only_the_difference(db, big):
    view = db.create_view("v", "SELECT sum(x) FROM big")
    assert cost(view, lambda: big.sync(big.filter(ev.col("id") != 7))) < SMALL


@pytest.mark.parametrize(
    "query",
    [
        "SELECT at.t, id FROM at ASOF JOIN rows ON at.k = rows.k AND at.t >= rows.id",
        "SELECT id FROM rows WHERE k = -1 AND id < (SELECT max(t) FROM at)",
    ],
)
def test_a_join_comes_to_seek_once_its_groups_are_no_longer_small(db, query):
    db.sql(f"CREATE TABLE rows AS SELECT range AS id, range // 5 AS k FROM range({ROWS})")
    db.sql("CREATE TABLE at AS SELECT -1 AS k, 0 AS t")
    view = db.create_view("v", query)
    db.sql(f"INSERT INTO rows SELECT range, -1 FROM range({ROWS}, {3 * ROWS})")
    db.sql(f"UPDATE at SET t = {ROWS}")
    costs = [cost(view, lambda: db.sql("UPDATE at SET t = t + 1")) for _ in range(6)]
    assert max(costs[3:]) < SMALL
    db.verify()


def test_a_large_write_beneath_a_window_costs_no_more_for_spilling():
    def work(**options):
        with ev.connect(**options) as db:
            db.sql("CREATE TABLE t AS SELECT 2 * range AS id, 1 AS x FROM range(30000)")
            view = db.create_view("v", "SELECT id, sum(x) OVER (ORDER BY id) FROM t")
            done = cost(view, lambda: db.sql("INSERT INTO t SELECT id + 1, x FROM t"))
            db.verify()
            return done

    assert work(memory_limit="2MB") < 1.5 * work()
