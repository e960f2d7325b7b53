"""Writing to tables, through SQL and through methods, and the constraints that they keep."""

import datetime as dt
import math
from decimal import Decimal

import duckdb
import pytest
from oracle import assert_same_rows

import everview as ev
from everview import col

STOCK = """
CREATE TABLE stock (id INT PRIMARY KEY, name TEXT NOT NULL DEFAULT 'new', n INT DEFAULT 1 + 1);
INSERT INTO stock VALUES (1, 'bolt', 10), (2, 'nut', NULL), (3, 'pin', 30);
CREATE TABLE delivery (id INT, n INT);
INSERT INTO delivery VALUES (1, 5), (4, 6), (NULL, 7), (NULL, 7)"""
ADD = "ON CONFLICT (id) DO UPDATE SET n = stock.n + excluded.n"


@pytest.fixture
def stock(db):
    db.sql(STOCK)
    return db["stock"]


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO stock (id) VALUES (4)",
        "INSERT INTO stock VALUES (4, DEFAULT, NULL), (5, 'x', DEFAULT)",
        "INSERT INTO stock (n, id) VALUES ('7', 4.4)",
        "INSERT INTO stock BY NAME SELECT 9 AS n, 8 AS id",
        "INSERT INTO stock SELECT id + 10, name, n FROM stock",
        "INSERT INTO delivery DEFAULT VALUES",
        "INSERT INTO delivery FROM delivery",
        "INSERT INTO stock VALUES (1, 'x', 1), (4, 'y', 2) ON CONFLICT DO NOTHING",
        "INSERT INTO stock VALUES (4, 'x', 1), (4, 'y', 2) ON CONFLICT DO NOTHING",
        "INSERT OR IGNORE INTO stock VALUES (1, 'x', 1), (1, 'y', 2)",
        "INSERT OR REPLACE INTO stock VALUES (1, 'x', 1), (4, 'y', 2)",
        "INSERT OR REPLACE INTO stock VALUES (1, 'x', 1), (1, 'y', 2)",
        "INSERT OR REPLACE INTO stock VALUES (4, 'x', 1), (4, 'y', 2)",
        "INSERT OR REPLACE INTO stock (id, n) VALUES (1, 0)",
        f"INSERT INTO stock VALUES (1, 'x', 1), (2, 'y', 2), (4, 'z', 3) {ADD}",
        f"INSERT INTO stock VALUES (1, 'x', 1), (1, 'y', 2) {ADD}",
        f"INSERT INTO stock VALUES (4, 'x', 1), (4, 'y', 2) {ADD}",
        f"INSERT INTO stock VALUES (1, 'x', 1), (3, 'y', 2) {ADD} WHERE stock.n > 20",
        f"INSERT INTO stock (id, n) SELECT * FROM delivery WHERE id > 0 {ADD}",
        "UPDATE stock SET n = n + 1, name = upper(name) WHERE n > 10",
        "UPDATE stock SET n = id, id = n WHERE id = 1",
        "UPDATE stock SET id = id + 1",
        "UPDATE stock SET n = n",
        "UPDATE stock SET n = DEFAULT WHERE n IS NULL",
        "UPDATE stock SET n = (SELECT max(n) FROM stock) - n",
        "UPDATE stock SET n = delivery.n FROM delivery WHERE stock.id = delivery.id",
        "UPDATE delivery SET n = 0 WHERE id IS NULL",
        "DELETE FROM stock WHERE n <> 10",
        "DELETE FROM stock WHERE id IN (SELECT id FROM delivery)",
        "DELETE FROM stock USING delivery WHERE stock.n > delivery.n",
        "DELETE FROM delivery WHERE n = 7",
        "DELETE FROM stock WHERE id = 99",
        "TRUNCATE delivery",
    ],
)
def test_a_statement_does_what_it_does_in_duckdb(db, stock, statement):
    duck = duckdb.connect()
    duck.execute(STOCK)
    db.create_view("v", "SELECT * FROM stock FULL JOIN delivery USING (id)")
    result = db.sql(statement)
    assert (result.columns, result.rows()) == (["count"], duck.execute(statement).fetchall())
    for table in db.tables():
        assert_same_rows(db[table].rows(), duck.sql(f"FROM {table}").fetchall())
    db.verify()


@pytest.mark.parametrize(
    "write",
    [
        "INSERT INTO stock (id) VALUES (4), (1)",
        "INSERT INTO stock (id) VALUES (4), (4)",
        "INSERT INTO stock (id) VALUES (4), (NULL)",
        "INSERT INTO stock (n) VALUES (4)",
        "INSERT OR REPLACE INTO stock VALUES (1, NULL, 0)",
        "INSERT INTO stock (id) VALUES (4), (1) ON CONFLICT DO UPDATE SET name = NULL",
        "UPDATE stock SET id = 1 WHERE id = 2",
        "UPDATE stock SET id = 9",
        "UPDATE stock SET name = NULL WHERE id = 3",
        lambda stock: stock.insert({"id": [4, 1]}),
        lambda stock: stock.upsert({"id": [1, 4], "name": ["x", None]}),
        lambda stock: stock.update(col("id") > 1, id=1),
        lambda stock: stock.apply([{"id": 4, "_weight": 2}]),
        lambda stock: stock.apply([{"id": 1, "_weight": 1}]),
        lambda stock: stock.sync({"id": [1, 1], "n": [1, 2]}),
    ],
)
def test_a_write_that_breaks_a_constraint_changes_nothing(db, stock, write):
    view = db.create_view("v", "SELECT count(*), sum(n) FROM stock")
    feed = view.subscribe(snapshot=False)
    before = sorted(stock.rows()), view.rows(), db.version
    with pytest.raises(ev.ConstraintError):
        db.sql(write) if isinstance(write, str) else write(stock)
    assert (sorted(stock.rows()), view.rows(), db.version) == before
    assert feed.poll() is None


def test_a_table_whose_data_breaks_its_key_is_not_created(db):
    with pytest.raises(ev.ConstraintError):
        db.create_table("t", {"a": [1, 1], "b": [2, 2]}, primary_key=["a", "b"])
    assert db.tables() == []
    table = db.create_table("t", {"a": [1, 1], "b": [2, 3]}, primary_key=["a", "b"])
    assert table.delete({"b": [3, 1], "a": [1, 2]}) == 1


def test_keys_compare_by_value(db):
    table = db.create_table("t", {"k": [0.0, math.nan]}, primary_key="k")
    for same in (-0.0, -math.nan):
        with pytest.raises(ev.ConstraintError):
            table.insert({"k": [same]})


def test_parameters(db, stock):
    db.sql("INSERT INTO stock VALUES (?, ?, ?)", [4, "it's; --", None])
    db.sql("UPDATE stock SET n = $n WHERE id = $id OR n = $n", {"id": 4, "n": 30})
    assert stock.get(id=4) == [{"id": 4, "name": "it's; --", "n": 30}]
    values = True, 2**40, 0.5, Decimal("1.25"), dt.date(2024, 2, 29), dt.timedelta(3), b"\0"
    assert db.sql("SELECT ?, ?, ?, ?, ?, ?, ?", values).rows() == [values]
    for wrong in ([], [1, 2], {"a": 1}):
        with pytest.raises(ev.PlanError):
            db.sql("SELECT ?", wrong)


def test_a_query_is_lazy_and_a_write_is_not(db, stock):
    count = db.sql("DELETE FROM stock WHERE id = 1; SELECT count(*) FROM stock")
    assert stock.get(id=1) == []
    db.sql("DELETE FROM stock WHERE id = 2")
    assert count.rows() == [(1,)]


def test_columns_match_by_name_and_omitted_ones_take_defaults(db, stock):
    assert stock.insert([{"N": 7, "id": 4}]) == stock.insert({"id": [5]}) == 1
    assert stock.filter(col("id") > 3).sort("id").rows() == [(4, "new", 7), (5, "new", 2)]
    assert db["delivery"].insert({"n": [0]}) == 1
    assert db["delivery"].get(n=0) == [{"id": None, "n": 0}]


def test_the_last_of_two_upserted_rows_wins(stock):
    stock.upsert({"id": [1, 4, 1, 4], "name": ["a", "b", "c", "d"], "n": [1, 2, 3, 4]})
    assert sorted(stock.rows()) == [(1, "c", 3), (2, "nut", None), (3, "pin", 30), (4, "d", 4)]


def test_an_update_reads_the_old_row(stock):
    assert stock.update(col("n") >= 10, id=col("n"), n=col("id"), name="n") == 2
    assert sorted(stock.rows()) == [(2, "nut", None), (10, "n", 1), (30, "n", 3)]


def test_without_a_key_one_copy_goes_for_each_row_given(db):
    table = db.create_table("t", {"f": [None, None, None, math.nan, math.nan, 1.0]})
    assert table.delete({"f": [None, None, math.nan, 1.0, 1.0, 7.0]}) == 4
    assert sorted(map(repr, table.rows())) == ["(None,)", "(nan,)"]
    with pytest.raises(ev.PlanError, match="primary key"):
        table.upsert({"f": [1.0]})


def test_apply(db, stock):
    delivery = db["delivery"]
    assert delivery.apply({"id": [None, 9], "n": [7, 9], "_weight": [-2, 3]}) == 5
    assert sorted(delivery.rows()) == [(1, 5), (4, 6), (9, 9), (9, 9), (9, 9)]
    assert stock.apply({"id": [1, 1], "name": ["bolt"] * 2, "n": [11, 10], "_weight": [1, -1]}) == 2
    for table, absent in [(delivery, {"id": 1, "n": 5, "_weight": -2}), (stock, {"id": 3})]:
        with pytest.raises(ev.DataError, match="not in the table"):
            table.apply([{"_weight": -1} | absent])
    assert len(delivery.rows()) == 5 and len(stock.rows()) == 3


def test_a_feed_can_be_applied_to_another_table(db, stock):
    view = db.create_view("v", "SELECT n > 15 AS plenty, count(*) AS kinds FROM stock GROUP BY 1")
    copy, feed = db.create_table("copy", view.schema), view.subscribe()
    stock.update(col("id") < 3, n=20)
    for change in iter(feed.poll, None):
        copy.apply(change)
    assert copy.rows() == view.rows() == [(True, 3)]


def test_sync_counts_and_sends_the_difference(db, stock):
    feed = db.create_view("v", "SELECT id, n FROM stock").subscribe(snapshot=False)
    assert stock.sync({"id": [1, 2, 4], "name": ["bolt", "nut", "cog"], "n": [10, 0, 1]}) == 3
    changed = [(row["id"], row["_weight"]) for row in feed.poll().to_pylist()]
    assert sorted(changed) == [(2, -1), (2, 1), (3, -1), (4, 1)]
    assert stock.sync(stock) == 0
    assert stock.sync([]) == 3


@pytest.mark.parametrize("method", ["insert", "upsert", "delete", "apply"])
def test_empty_data_is_no_error_and_no_commit(db, stock, method):
    version = db.version
    for empty in ([], {"id": []}, stock.schema.empty_table(), stock.filter(False)):
        assert getattr(stock, method)(empty) == 0
    assert db.version == version


def test_whole_rows_are_deleted_by_equal_values(db):
    db.sql("""
        CREATE TABLE t (span INTERVAL, x DOUBLE);
        INSERT INTO t VALUES ('24 hours', '-0.0'), ('24 hours', '-0.0'), ('1 day', 0), ('1 day', 1)
    """)
    assert db["t"].delete([{"span": dt.timedelta(days=1), "x": 0.0}] * 2) == 2
    left = db.sql("SELECT span::TEXT, x::TEXT FROM t ORDER BY ALL").rows()
    assert left == [("1 day", "1.0"), ("24:00:00", "-0.0")]


def test_replacing_a_table_from_data_keeps_its_defaults(db):
    db.sql(STOCK)
    stock = db.create_table("stock", db["stock"].to_arrow(), primary_key="id", replace=True)
    stock.insert({"id": [9]})
    assert stock.get(id=9) == [{"id": 9, "name": "new", "n": 2}]
    with pytest.raises(ev.ConstraintError):
        stock.insert({"id": [10], "name": [None]})


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO t (id) VALUES (1) ON CONFLICT DO UPDATE SET n = n + 1",
        "INSERT OR REPLACE INTO t (id, s) VALUES (1, 'b')",
        "INSERT OR IGNORE INTO t (id) VALUES (1)",
    ],
)
def test_a_row_that_conflicts_may_omit_a_column_that_needs_a_value(db, statement):
    script = f"""CREATE TABLE t (id INT PRIMARY KEY, n INT NOT NULL, s TEXT);
        INSERT INTO t VALUES (1, 5, 'a'); {statement}; FROM t"""
    assert db.sql(script).rows() == duckdb.connect().sql(script).fetchall()
    with pytest.raises(ev.ConstraintError, match="Row 3 has id = 2, n = NULL"):
        db.sql("INSERT OR IGNORE INTO t (id) VALUES (1), (1), (2)")


def test_a_failure_on_conflict_names_the_row(db):
    db.sql(STOCK)
    with pytest.raises(ev.DataError, match="The row has id = 3"):
        db.sql("INSERT INTO stock VALUES (3, 'x', 1) ON CONFLICT DO UPDATE SET n = stock.name::INT")


@pytest.mark.parametrize(("direction", "kept"), [("ASC", 1), ("DESC", 3)])
@pytest.mark.parametrize(
    "insert",
    [
        "INSERT OR IGNORE INTO latest FROM events ORDER BY ts {}",
        "INSERT OR REPLACE INTO latest BY NAME SELECT ts, id FROM events ORDER BY ts * 2 {}",
        "INSERT INTO latest FROM events WHERE ts > ? ORDER BY ts {} ON CONFLICT DO NOTHING",
    ],
)
def test_of_rows_with_one_key_the_first_in_order_is_taken(db, insert, direction, kept):
    db.sql("CREATE TABLE events AS FROM (VALUES (1, 2), (1, 1), (1, 3)) AS v(id, ts)")
    db.sql("CREATE TABLE latest (id INT PRIMARY KEY, ts INT)")
    for _ in range(3):  # a repeated statement is planned otherwise
        db.sql("DELETE FROM latest")
        db.sql(insert.format(direction), [0] * ("?" in insert))
        assert db["latest"].rows() == [(1, kept)]


def test_a_column_keeps_its_constraints_when_a_replacement_retypes_it(db):
    db.sql("CREATE TABLE kept (k BIGINT, n INT NOT NULL DEFAULT 7)")
    table = db.create_table("kept", {"k": [1], "n": [2]}, replace=True)
    table.insert({"k": [2]})
    assert table.sort("k").rows() == [(1, 2), (2, 7)]
    with pytest.raises(ev.ConstraintError):
        table.insert({"k": [3], "n": [None]})


def test_values_keep_their_order_beside_a_subquery(db):
    db.sql("CREATE TABLE latest (k INT PRIMARY KEY, v INT)")
    db.sql("INSERT OR IGNORE INTO latest VALUES (1, 2), (1, 1), (2, (SELECT 7))")
    assert db["latest"].sort("k").rows() == [(1, 2), (2, 7)]
