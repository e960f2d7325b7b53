"""A plain view keeps no rows: its query takes its place wherever it is read."""

import pytest

import everview as ev


@pytest.fixture
def shop(db):
    db.sql("""
        CREATE TABLE sale (item VARCHAR, price INTEGER);
        INSERT INTO sale VALUES ('fig', 3), ('nut', 8), ('jam', 20);
        CREATE VIEW dear AS SELECT item, price FROM sale WHERE price > 5 ORDER BY price DESC;
        CREATE VIEW names AS SELECT upper(item) AS name FROM dear;
        CREATE MATERIALIZED VIEW counted AS SELECT count(*), min(name) FROM names;
    """)
    return db


def test_reads_follow_the_tables_in_its_order(shop):
    shop.sql("INSERT INTO sale VALUES ('ham', 12)")
    assert shop.sql("SELECT item FROM dear").rows() == [("jam",), ("ham",), ("nut",)]
    assert shop["dear"].select("price").rows() == [(20,), (12,), (8,)]
    assert shop["counted"].rows() == [(3, "HAM")]


def test_redefining_it_reaches_the_materialized_views_above(shop):
    feed = shop.view("counted").subscribe(snapshot=False)
    shop.sql("CREATE OR REPLACE VIEW dear AS SELECT item FROM sale WHERE price < 5")
    assert sorted(feed.poll().to_pydict()["_weight"]) == [-1, 1]
    shop.sql("INSERT INTO sale VALUES ('egg', 1)")
    assert shop["counted"].rows() == [(2, "EGG")]
    shop.verify()


def test_its_failures_do_not_fail_a_write(shop):
    shop.sql("CREATE VIEW numbers AS SELECT CAST(item AS INTEGER) FROM sale")
    shop.sql("INSERT INTO sale VALUES ('oat', 1)")
    with pytest.raises(ev.DataError):
        shop["numbers"].rows()


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("DROP VIEW dear", 'read by "names"'),
        ("DROP MATERIALIZED VIEW dear", "not materialized"),
        ("CREATE OR REPLACE VIEW dear AS SELECT price FROM sale", 'column "item"'),
        ("CREATE OR REPLACE VIEW dear AS SELECT name AS item FROM names", "depend on itself"),
        ("CREATE OR REPLACE MATERIALIZED VIEW dear AS SELECT 1", "is a plain view"),
    ],
)
def test_refusals(shop, statement, message):
    with pytest.raises(ev.PlanError, match=message):
        shop.sql(statement)
    assert shop["counted"].rows() == [(2, "JAM")]


def test_dropping_with_cascade(shop):
    shop.sql("DROP VIEW dear CASCADE")
    assert shop.views() == []


@pytest.mark.parametrize("kind", ["VIEW", "MATERIALIZED VIEW"])
def test_a_view_over_an_ordered_view_depends_on_its_order_only_under_a_limit(db, kind):
    db.create_table("t", {"a": [1, 2, 3], "b": [30, 10, 20]})
    db.sql(f"CREATE {kind} ordered AS SELECT a, b FROM t ORDER BY b")
    every = db.create_view("every", db["ordered"].select("a"))
    assert every.plan_hash == db.sql("SELECT a FROM ordered").plan_hash
    assert db.create_view("two", "SELECT a FROM ordered LIMIT 2").rows() == [(2,), (3,)]
    db.drop("two")
    db.sql(f"CREATE OR REPLACE {kind} ordered AS SELECT a FROM t")
    assert db.create_view("every", db["ordered"].select("a")).outcome == "unchanged"


def test_dropping_a_view_together_with_its_readers(shop):
    shop.sql("DROP VIEW dear, names, counted")
    assert shop.views() == []
