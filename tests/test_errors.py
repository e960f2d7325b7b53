"""Errors say what to mend, and an expression fails only on rows that are read or committed."""

import pytest

import everview as ev
from everview import col

BIGGEST = 2**63 - 1


@pytest.fixture
def orders(db):
    return db.create_table("orders", {"id": [1], "amount": [10], "parts": [2]}, primary_key="id")


@pytest.fixture
def shares(db, orders):
    return db.create_view("shares", "SELECT id, amount // parts AS share FROM orders")


def message(kind, call):
    with pytest.raises(kind) as raised:
        call()
    assert isinstance(raised.value, ev.Error)
    return str(raised.value)


@pytest.mark.parametrize(
    ("sql", "kind", "expected"),
    [
        ("SELECT id,\n  amout FROM orders", ev.PlanError, ["line 2, column 3", '"amount"']),
        ("SELECT 'é', uper('a')", ev.PlanError, ["line 1, column 13", '"upper"']),
        ("SELECT 1;\nFROM ordres", ev.PlanError, ["line 2, column 6", '"orders"']),
        ("SELECT id FROM orders\nWHERE )", ev.ParseError, ["line 2, column 7"]),
        ("SELECT 1 AS checkpoint; -- a\r\nCHECKPOINT", ev.PlanError, ["CHECKPOINT", "line 2"]),
        ("SUMMARIZE orders", ev.PlanError, ["SUMMARIZE", "not supported"]),
        ("SELECT 'open", ev.ParseError, ["line 1"]),
        ("SELECT id FROM orders a, orders b", ev.PlanError, ["ambiguous", "a.id", "b.id"]),
        ("SELECT id, amount FROM orders GROUP BY id", ev.PlanError, ['"amount"', "GROUP BY"]),
        ("SELECT upper(id) FROM orders", ev.PlanError, ["upper", "BIGINT"]),
        ("UPDATE orders SET prats = 1", ev.PlanError, ['"parts"']),
        ("FROM orders TABLESAMPLE 10", ev.PlanError, ["TABLESAMPLE", "not supported"]),
        ("FROM orders a POSITIONAL JOIN orders b", ev.PlanError, ["POSITIONAL JOIN"]),
        ("CREATE MATERIALIZED VIEW v AS SELECT random()", ev.PlanError, ["random"]),
        ("INSERT INTO orders VALUES (2, 0, 0), (1, 0, 0)", ev.ConstraintError, ["id = 1"]),
        ("INSERT INTO orders VALUES (NULL, 77, 0)", ev.ConstraintError, ['"id"', "amount = 77"]),
        ("INSERT INTO orders VALUES (2, 'ten', 0)", ev.DataError, ["'ten'", "BIGINT"]),
    ],
)
def test_a_message_says_where_and_what(db, orders, sql, kind, expected):
    text = message(kind, lambda: db.sql(sql))
    assert [part for part in expected if part not in text] == [], text


def test_methods_suggest_the_nearest_name(db, orders):
    assert '"amount"' in message(ev.PlanError, lambda: orders.select("amout"))
    assert '"amount"' in message(ev.PlanError, lambda: orders.update(True, amout=1))
    assert '"amount"' in message(ev.DataError, lambda: orders.insert({"id": [2], "amout": [1]}))
    assert '"orders"' in message(ev.PlanError, lambda: db["ordres"])
    assert '"id"' in message(
        ev.PlanError, lambda: db.create_table("t", {"id": [1]}, primary_key="ids")
    )


def test_all_messages_count_rows_from_one(orders):
    taken = message(ev.ConstraintError, lambda: orders.insert({"id": [5, 6, 1]}))
    lossy = message(ev.DataError, lambda: orders.insert({"id": [5.0, 6.0, 7.5]}))
    unreadable = message(ev.DataError, lambda: orders.insert({"id": [5, 6, object()]}))
    assert all("row 3" in text.lower() for text in (taken, lossy, unreadable))


def test_a_write_on_which_a_view_fails_is_rejected(db, orders, shares):
    feed, version = shares.subscribe(snapshot=False), db.version
    rows = {"id": [2, 3], "amount": [8, 9], "parts": [4, 0]}
    text = message(ev.DataError, lambda: orders.insert(rows))
    assert all(part in text for part in ('"shares"', "division by zero", "id = 3", "parts = 0"))
    assert (len(orders.rows()), db.version, feed.poll()) == (1, version, None)


def test_a_definition_that_fails_on_present_rows_changes_nothing(db, shares):
    for name in ("shares", "other"):
        with pytest.raises(ev.DataError, match="parts = 2"):
            db.create_view(name, "SELECT amount // (parts - 2) FROM orders")
    assert (db.views(), shares.rows()) == (["shares"], [(1, 5)])


def test_a_failure_can_be_repaired_inside_its_transaction(db, orders, shares):
    downstream = db.create_view("downstream", "SELECT sum(share) FROM shares")
    healthy = db.create_view("healthy", "SELECT count(*) FROM orders")
    with db.transaction():
        orders.insert({"id": [2], "amount": [9], "parts": [0]})
        for view in (shares, downstream):
            assert "division by zero" in message(ev.DataError, view.rows)
            assert "division by zero" in view.status.error
        assert healthy.rows() == [(2,)]
        orders.update(col("id") == 2, parts=3)
    assert (downstream.rows(), shares.status.error) == ([(8,)], None)


@pytest.mark.parametrize(
    "repair",
    [
        "DELETE FROM orders WHERE parts = 0",
        "ROLLBACK TO before",
        "DROP MATERIALIZED VIEW shares",
        "CREATE OR REPLACE MATERIALIZED VIEW shares AS SELECT amount // (parts + 1) FROM orders",
    ],
)
def test_a_failure_that_cancels_never_happened(db, shares, repair):
    with db.transaction():
        db.sql("SAVEPOINT before; INSERT INTO orders VALUES (2, 9, 0)")
        assert shares.status.error
        db.sql(repair)
    db.verify()


def test_a_failed_commit_rolls_the_whole_transaction_back(db, orders, shares):
    with pytest.raises(ev.DataError, match="division by zero"), db.transaction():
        db.create_table("log", {"a": [1]})
        db.sql("INSERT INTO orders VALUES (2, 9, 3), (3, 9, 0), (4, 9, 0)")
        assert shares.status.error
        orders.delete({"id": [3]})
    assert (db.tables(), shares.rows()) == (["orders"], [(1, 5)])


@pytest.mark.parametrize(
    "query",
    [
        "SELECT amount // parts FROM orders WHERE parts <> 0",
        "SELECT amount // 2 FROM orders WHERE amount // parts > 0 AND parts <> 0",
        "SELECT sum(CASE WHEN parts <> 0 THEN amount // parts END) FROM orders",
        "SELECT sum(amount // parts) FILTER (WHERE parts <> 0) FROM orders",
        "SELECT amount // 2 FROM orders JOIN known USING (id) WHERE amount // parts > 0",
        "SELECT amount // parts FROM (FROM orders ORDER BY id LIMIT 1)",
    ],
)
def test_a_row_that_never_reaches_an_expression_does_not_fail_it(db, orders, query):
    db.create_table("known", {"id": [1]})
    view = db.create_view("v", query)
    orders.insert({"id": [2], "amount": [9], "parts": [0]})
    assert view.rows() == db.sql(query).rows() == [(5,)]


def test_a_sum_overflows_only_if_its_final_value_does(db):
    table = db.create_table("t", {"n": [BIGGEST, BIGGEST, -BIGGEST]})
    total = db.create_view("total", "SELECT sum(n) FROM t")
    with pytest.raises(ev.DataError, match="out of range for BIGINT"):
        table.insert({"n": [1]})
    with db.transaction():
        table.insert({"n": [5]})
        assert total.status.error
        table.insert({"n": [-6]})
    assert total.rows() == [(BIGGEST - 1,)]


def test_a_scalar_subquery_must_keep_to_one_row(db, orders):
    view = db.create_view("v", "SELECT (SELECT id FROM orders WHERE amount = 10) AS id")
    with pytest.raises(ev.DataError, match="more than one row"):
        orders.insert({"id": [2], "amount": [10]})
    orders.update(True, id=2)
    assert view.rows() == [(2,)]


def test_a_failure_in_a_script_keeps_the_statements_before_it(db, orders):
    with pytest.raises(ev.ConstraintError):
        db.sql("INSERT INTO orders (id) VALUES (2); INSERT INTO orders (id) VALUES (3), (2)")
    with pytest.raises(ev.ParseError):
        db.sql("INSERT INTO orders (id) VALUES (4); SELECT (")
    assert orders.select("id").sort("id").rows() == [(1,), (2,)]
