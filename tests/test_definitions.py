"""Defining, redefining and dropping views and tables."""

import subprocess
import sys

import pyarrow as pa
import pytest
from oracle import Replica, cost, tuples

import everview as ev
from everview import col

TOTALS = "SELECT shop, sum(amount) AS total FROM sales WHERE amount > 0 GROUP BY shop"


@pytest.fixture
def sales(db):
    rows = {"id": [1, 2, 3], "shop": ["a", "a", "b"], "amount": [1, 2, 50]}
    return db.create_table("sales", rows, primary_key="id")


@pytest.fixture
def events(db):
    rows = {"id": range(5000), "k": [n % 10 for n in range(5000)]}
    return db.create_table("events", pa.table(rows), primary_key="id")


def test_three_ways_to_define_one_view(db, sales):
    assert db.create_view("totals", TOTALS).outcome == "created"
    version, work = db.version, db["totals"].status.rows_processed

    @db.materialized_view
    def totals():
        return sales.filter(col("amount") > 0).group_by("shop").agg(total=col("amount").sum())

    assert totals.outcome == "unchanged"
    db.sql("""create or replace materialized view TOTALS as -- respelled
              with paid as (from sales s where 0 < s.amount)
              select shop, sum(amount) total from paid group by 1""")
    assert db.view("totals").outcome == "unchanged"
    assert (db.version, totals.status.rows_processed) == (version, work)
    assert totals.plan_hash == db.sql(TOTALS).plan_hash


@pytest.mark.parametrize(
    ("edited", "reason"),
    [
        (TOTALS.replace("> 0", "> 1"), "filter"),
        (TOTALS.replace("sum(", "max("), "sum(amount) to max(amount)"),
        (TOTALS.replace("total", "takings"), "renamed"),
        (TOTALS + " ORDER BY shop", "order"),
    ],
)
def test_an_edit_is_explained(db, sales, edited, reason):
    first = db.create_view("totals", TOTALS)
    old_hash, version = first.plan_hash, db.version
    second = db.create_view("totals", edited)
    assert (first.outcome, second.outcome, db.version) == ("created", "replaced", version + 1)
    assert reason in second.reason
    assert first.plan_hash == second.plan_hash != old_hash
    assert sorted(first.rows()) == sorted(db.sql(edited).rows())


def test_the_hash_follows_column_types_but_not_contents_or_process(db, sales):
    def hash_elsewhere(ty):
        code = f"""import everview as ev
print(ev.connect().sql("CREATE TABLE sales (amount {ty}, shop TEXT); {TOTALS}").plan_hash)"""
        return subprocess.check_output([sys.executable, "-c", code], text=True).strip()

    here = db.sql(TOTALS).plan_hash
    assert len(bytes.fromhex(here)) == 32
    assert hash_elsewhere("BIGINT") == here != hash_elsewhere("DOUBLE")


def test_the_decorator_fills_parameters_and_takes_a_name(db, sales):
    db.create_view("totals", TOTALS)

    @db.materialized_view(name="large")
    def anything(totals, sales, floor=10):
        return sales.join(totals.filter(col("total") > floor), on="shop").select("id")

    assert (anything.name, anything.rows()) == ("large", [(3,)])
    with pytest.raises(ev.PlanError, match="missing"):
        db.materialized_view(name="other")(lambda missing: missing)


def test_create_without_replace(db, sales):
    db.sql(f"CREATE MATERIALIZED VIEW totals AS {TOTALS}")
    with pytest.raises(ev.PlanError, match="already exists"):
        db.sql("CREATE MATERIALIZED VIEW totals AS SELECT 1")
    db.sql("CREATE MATERIALIZED VIEW IF NOT EXISTS totals AS SELECT 1")
    assert db["totals"].columns == ["shop", "total"]
    with pytest.raises(ev.PlanError, match="already exists"):
        db.create_table("SALES", {"a": [1]})
    assert len(db.create_table("sales", {"a": [1]}, if_not_exists=True).rows()) == 3
    with pytest.raises(ev.PlanError, match="table"):
        db.create_view("sales", "SELECT 1")
    with pytest.raises(ev.PlanError, match="view"):
        db.create_table("totals", {"a": [1]}, replace=True)


def test_the_catalog(db, sales):
    db.create_view("Totals", TOTALS)
    assert (db.tables(), db.views()) == (["sales"], ["Totals"])
    assert isinstance(db["SALES"], ev.Table) and isinstance(db["totals"], ev.View)
    for wrong in (lambda: db.table("totals"), lambda: db.view("sales"), lambda: db["nothing"]):
        with pytest.raises(ev.PlanError):
            wrong()


def test_a_second_view_shares_the_operators_of_the_first(db, events):
    counts = "SELECT k, count(*) AS n, median(id) AS middle FROM events GROUP BY k"
    first = db.create_view("first", counts)
    assert first.status.rows_processed >= 5000
    assert cost(first, lambda: db.create_view("second", f"FROM ({counts}) WHERE n > 500")) < 100
    db.drop("first")
    events.insert({"id": [5000], "k": [0]})
    assert db["second"].rows() == [(0, 501, 2500.0)]


def test_an_edited_view_keeps_the_state_of_its_unedited_parts(db, events):
    counts = "SELECT k FROM events GROUP BY k HAVING max(id) > {}"
    view = db.create_view("v", counts.format(4990))
    # The witness shares only the scan, so its count shows whether the table is read again.
    witness = db.create_view("witness", "SELECT id + k AS n FROM events")
    assert cost(witness, lambda: db.create_view("v", counts.format(4998))) == 0
    assert view.rows() == [(9,)]
    assert cost(witness, lambda: db.create_view("v", counts.format("min(id) + 4990"))) >= 5000


def test_a_join_keeps_an_index_and_no_copy_of_its_input(db, events):
    db.create_table("wanted", {"id": [7]}, primary_key="id")
    view = db.create_view("v", "SELECT k FROM wanted JOIN events USING (id)")
    copy = db.create_view("copy", "FROM events")
    assert view.rows() == [(7,)]
    assert view.status.state_bytes < copy.status.state_bytes


def test_dependents_and_feeds_receive_only_the_difference(db, events):
    base = db.create_view("base", "SELECT id, k FROM events WHERE id >= 2")
    total = db.create_view("total", "SELECT count(*) AS n FROM base")
    feed = base.subscribe(snapshot=False)
    assert cost(total, lambda: db.create_view("base", "SELECT id, k FROM events WHERE id > 2")) < 20
    assert total.rows() == [(4997,)]
    assert tuples(feed.poll()) == [(2, 2, -1)]
    assert feed.poll() is None


def test_columns_that_no_dependent_uses_may_change(db, sales):
    base = db.create_view("base", "SELECT id, shop FROM sales")
    shops = db.create_view("shops", "SELECT DISTINCT shop FROM base ORDER BY shop")
    feed, shops_feed = base.subscribe(snapshot=False), shops.subscribe(snapshot=False)
    db.create_view("base", "SELECT amount, shop FROM sales")
    assert shops_feed.poll() is None
    sales.insert({"id": [4], "shop": ["c"], "amount": [7]})
    changes = list(iter(feed.poll, None))
    assert all(change.column_names == ["amount", "shop", "_weight"] for change in changes)
    assert tuples(changes[-1]) == [(7, "c", 1)]
    assert shops.rows() == [("a",), ("b",), ("c",)]
    db.verify()


@pytest.mark.parametrize("edited", ["SELECT id FROM sales", "SELECT id AS shop FROM sales"])
def test_columns_that_a_dependent_uses_must_stay(db, sales, edited):
    base = db.create_view("base", "SELECT id, shop FROM sales")
    db.create_view("shops", "SELECT DISTINCT shop FROM base")
    db.create_view("further", "SELECT count(*) FROM shops")
    db.create_view("unharmed", "SELECT count(*) FROM base")
    with pytest.raises(ev.PlanError, match='"shops".*"shop"'):
        db.create_view("base", edited)
    assert base.columns == ["id", "shop"]
    db.create_view("base", edited, cascade=True)
    assert sorted(db.views()) == ["base", "unharmed"]
    assert db["unharmed"].rows() == [(3,)]


def test_a_view_cannot_come_to_depend_on_itself(db, sales):
    db.create_view("one", "SELECT id FROM sales")
    db.create_view("two", "FROM one")
    with pytest.raises(ev.PlanError, match="itself"):
        db.create_view("one", "FROM two")


def test_dropping(db, sales):
    totals = db.create_view("totals", TOTALS)
    db.create_view("best", "SELECT max(total) FROM totals")
    feed = totals.subscribe(snapshot=False)
    with pytest.raises(ev.PlanError, match="best"):
        db.sql("DROP MATERIALIZED VIEW totals")
    with pytest.raises(ev.PlanError, match="totals"):
        db.drop("sales")
    db.sql("DROP MATERIALIZED VIEW IF EXISTS absent; DROP MATERIALIZED VIEW totals CASCADE")
    assert db.views() == list(feed) == []
    with pytest.raises(ev.PlanError, match="totals"):
        totals.rows()
    db.create_view("totals", TOTALS)
    db.drop("sales", cascade=True)
    assert db.tables() == db.views() == []


def test_replacing_a_table_sends_only_the_difference(db, sales):
    view = db.create_view("v", "SELECT id, amount FROM sales")
    feed, version = view.subscribe(snapshot=False), db.version
    rows = {"id": [1, 2, 3], "shop": ["a", "a", "b"], "amount": [1, 2, 50]}
    db.create_table("sales", rows, primary_key="id", replace=True)
    db.create_table("sales", sales.schema, primary_key="id", replace=True)
    assert (db.version, len(sales.rows())) == (version, 3)
    db.create_table("sales", rows | {"amount": [1, 2, 51]}, primary_key="id", replace=True)
    assert sorted(tuples(feed.poll())) == [(3, 50, -1), (3, 51, 1)]


def test_a_table_may_change_the_columns_that_no_view_uses(db, sales):
    view = db.create_view("v", "SELECT sum(amount) AS total FROM sales")
    replica = Replica(view)
    db.create_table("sales", {"note": ["x", "y"], "amount": [5, 6]}, replace=True)
    sales.insert({"amount": [1]})
    assert view.rows() == [(12,)]
    replica.check()
    with pytest.raises(ev.PlanError, match='"v".*"amount"'):
        db.create_table("sales", {"amount": ["text"]}, replace=True)
    assert sales.columns == ["note", "amount"]


def test_explain_marks_the_operators_that_hold_state(db, sales):
    view = db.create_view("v", "SELECT sum(l.amount) FROM sales l JOIN sales r USING (shop)")
    holding = [line.split()[0] for line in view.explain().splitlines() if "[state" in line]
    assert holding == ["aggregate", "join"]
    assert "scan sales" in view.explain()
    assert "rows processed" in view.explain(analyze=True)


def test_status(db, sales):
    view = db.create_view("totals", TOTALS)
    before = view.status
    sales.insert({"id": [4], "shop": ["c"], "amount": [1]})
    view.refresh()
    after = view.status
    assert (after.version, after.rows, after.pending_rows, after.error) == (db.version, 3, 0, None)
    assert after.rows_processed > before.rows_processed and after.state_bytes > 0
