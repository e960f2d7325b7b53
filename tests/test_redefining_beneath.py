"""Redefining a view that others rest on, in ways that its columns do not show."""

import pytest

import everview as ev


@pytest.mark.parametrize("kind", ["VIEW", "MATERIALIZED VIEW"])
@pytest.mark.parametrize("order", ["b DESC", "b NULLS FIRST", "b, a DESC"])
def test_a_limit_never_keeps_an_order_that_its_view_has_lost(db, kind, order):
    db.create_table("t", {"a": [1, 2, 3, 4], "b": [30, 10, 10, None]})
    db.sql(f"CREATE {kind} ordered AS FROM t ORDER BY b")
    stale, top = db["ordered"].head(1), db.create_view("top", "FROM ordered LIMIT 1")
    reorder = f"CREATE OR REPLACE {kind} ordered AS FROM t ORDER BY {order}"
    with pytest.raises(ev.PlanError, match='view "top" depends on its order'):
        db.sql(reorder)
    assert top.rows() == stale.rows() == [(2, 10)]

    db.drop("top")
    db.sql(reorder)
    with pytest.raises(ev.PlanError, match="not ordered in the same way"):
        stale.rows()


def test_a_limit_follows_another_key_that_sorts_the_same_way(db):
    db.create_table("t", {"a": [1, 2], "b": [30, 10]})
    db.create_view("ordered", "FROM t ORDER BY b")
    top = db.create_view("top", "FROM ordered LIMIT 1")
    db.create_view("ordered", "FROM t ORDER BY a")
    assert top.rows() == [(1, 30)]


def test_no_view_sees_a_plain_view_half_replaced(db):
    db.create_table("t", {"x": [1, 2]})
    db.sql("""
        CREATE VIEW plain AS SELECT max(x) AS x FROM t;
        CREATE MATERIALIZED VIEW stored AS FROM plain;
        CREATE MATERIALIZED VIEW above AS
        SELECT CASE WHEN p.x = s.x THEN p.x ELSE error('they differ') END FROM plain p, stored s;
        CREATE OR REPLACE VIEW plain AS SELECT min(x) AS x FROM t;
    """)
    assert db["above"].rows() == [(1,)]
    db.verify()


def test_plain_views_that_are_read_along_many_paths(db):
    db.create_table("t", {"x": [1, 2]})
    db.sql("CREATE VIEW high0 AS FROM t; CREATE VIEW low0 AS FROM t")
    for level in range(1, 31):
        both = f"(FROM high{level - 1} UNION ALL FROM low{level - 1})"
        db.sql(f"CREATE VIEW high{level} AS SELECT max(x) AS x FROM {both}")
        db.sql(f"CREATE VIEW low{level} AS SELECT min(x) AS x FROM {both}")
    top = db.create_view("top", "FROM high30")
    assert top.rows() == [(2,)]
    db.sql("CREATE OR REPLACE VIEW high0 AS SELECT x * 10 AS x FROM t")
    assert top.rows() == [(20,)]
