"""What the database says of its tables, views and operators."""

import re

import duckdb
import pytest

import everview as ev

SETUP = """
CREATE TABLE "Order" (id INT PRIMARY KEY, "a b" TEXT DEFAULT 'it''s', n DOUBLE NOT NULL DEFAULT 3.5,
                      price DECIMAL(5, 2), tags TEXT[], seen TIMESTAMPTZ, pair STRUCT(a INT));
CREATE VIEW plain AS SELECT id + 1 AS next FROM "Order";
"""


@pytest.mark.parametrize(
    "statement",
    [
        "SHOW TABLES",
        "SHOW ALL TABLES",
        'DESCRIBE "order"',
        'DESC TABLE main."order"',
        "SHOW plain",
        "DESCRIBE (FROM plain)",
        "DESCRIBE VALUES (1, 'a')",
        'DESCRIBE SELECT n, id, id * 2 FROM "order"',
        'SELECT column_name FROM (DESCRIBE FROM "order") WHERE "null" = \'NO\'',
        "SELECT count(*) AS n FROM (SHOW TABLES)",
    ],
)
def test_as_in_duckdb(db, statement):
    twin = duckdb.connect()
    for engine in (db, twin):
        engine.sql(SETUP)
    ours, theirs = db.sql(statement), twin.sql(statement)
    assert (ours.columns, ours.rows()) == (theirs.columns, theirs.fetchall())


@pytest.mark.parametrize(
    ("definition", "parameters"),
    [
        ("v AS SELECT a, -- why\n  b AS é FROM t WHERE b <> ';'", None),
        ('"select ""x""" WITH (refresh = \'90s\', on_error = \'quarantine\') AS FROM t', None),
        ("v (p, \"q r\") WITH (refresh = 'manual') AS FROM t ORDER BY a DESC", None),
        ("v AS FROM t WHERE a > -? AND b <> ? AND a < ?", [-1, "'); DROP TABLE t; --", 2.5]),
    ],
)
def test_show_create_gives_a_statement_that_makes_the_same_view(db, definition, parameters):
    db.create_table("t", {"a": [1, 2], "b": ["x", "y"]})
    db.sql(f"SELECT 1; CREATE MATERIALIZED VIEW {definition}; SELECT 2", parameters)
    summary = "SELECT name, refresh, on_error, plan_hash FROM everview_views()"
    before, (name,) = db.sql(summary).rows(), db.views()
    quoted = '"' + name.replace('"', '""') + '"'
    [(shown, statement)] = db.sql(f"SHOW CREATE MATERIALIZED VIEW {quoted}").rows()
    db.drop(name)
    db.sql(statement)
    assert shown == name and db.sql(summary).rows() == before


def test_show_create_follows_python_definitions_and_alterations(db):
    t = db.create_table("t", {"a": [1]})

    def shown():
        return db.sql("SHOW CREATE MATERIALIZED VIEW v").rows()[0][1]

    db.create_view("v", " SELECT a FROM t; ")
    db.sql("ALTER MATERIALIZED VIEW v SET (refresh = 'manual')")
    assert shown() == "CREATE MATERIALIZED VIEW v WITH (refresh = 'manual') AS SELECT a FROM t"
    db.create_view("v", t.filter(ev.col("a") > 5))
    assert re.search("-- .*a > 5", shown())


def test_views_are_listed_with_their_status(db):
    t = db.create_table("t", {"g": [1, 1, 2]})
    db.create_view("Now", "SELECT g, count(*) FROM t GROUP BY g")
    db.create_view("later", "FROM now", refresh="manual")
    db.sql("CREATE VIEW plain AS FROM t")
    listing = db.sql("FROM everview_views()")
    t.insert({"g": [3]})
    rows = listing.to_arrow().to_pylist()
    assert [(row["name"], row["reads"]) for row in rows] == [("Now", ["t"]), ("later", ["Now"])]
    for row in rows:
        view = db.view(row["name"])
        assert vars(view.status).items() <= row.items() and row["plan_hash"] == view.plan_hash
    assert db.sql("SHOW MATERIALIZED VIEWS").rows() == [
        ("Now", "immediate", "reject"),
        ("later", "manual", "reject"),
    ]


@pytest.mark.parametrize("refresh", ["immediate", "manual"])
def test_operators_add_up_to_their_view(db, refresh):
    t = db.create_table("t", {"g": [1, 1, 2]})
    db.create_view("twin", "SELECT g, count(*) FROM t GROUP BY g")
    view = db.create_view("v", "SELECT g, count(*) FROM t GROUP BY g", refresh=refresh)
    t.insert({"g": [3]})
    view.refresh()
    query = "SELECT operator, views, rows_processed FROM everview_operators() WHERE 'v' IN views"
    operators = db.sql(query).rows()
    assert sum(rows for *_, rows in operators) == view.status.rows_processed
    [(_, sharers, rows)] = [each for each in operators if each[0] == "aggregate"]
    assert sharers == (["twin", "v"] if refresh == "immediate" else ["v"])
    assert re.search(rf"aggregate.*\[{rows} rows processed", view.explain(analyze=True))


@pytest.mark.parametrize(
    ("statement", "error", "message"),
    [
        ("CREATE MATERIALIZED VIEW w AS FROM everview_views()", ev.PlanError, "everview_views"),
        ("FROM everview_views(1)", ev.PlanError, "no argument"),
        ("FROM stored()", ev.PlanError, "name of one"),
        ("SHOW CREATE MATERIALIZED VIEW t", ev.PlanError, "is a table"),
        ("SHOW CREATE MATERIALIZED VIEW", ev.PlanError, "name of one"),
        ("SHOW CREATE TABLE t", ev.ParseError, "MATERIALIZED VIEW or REPLACEMENT"),
        ("DESCRIBE missing", ev.PlanError, "no table or view"),
        ("DESCRIBE", ev.ParseError, "syntax error"),
        ("REFRESH t", ev.ParseError, "expected MATERIALIZED VIEW"),
        ("REFRESH MATERIALIZED VIEW a.", ev.ParseError, "expected a name"),
        ("ALTER MATERIALIZED VIEW v SET", ev.ParseError, "syntax error"),
        ("CREATE REPLACEMENT r AS FROM t", ev.ParseError, "expected FOR"),
    ],
)
def test_misuse_is_named(db, statement, error, message):
    db.create_table("t", {"a": [1]})
    with pytest.raises(error, match=message):
        db.sql(statement)


@pytest.mark.parametrize(
    "column", ["FLOAT DEFAULT 'nan'", "TEXT[] DEFAULT ['a', 'it''s']", "DOUBLE DEFAULT '-inf'"]
)
def test_a_described_default_is_sql_for_the_same_value(db, column):
    db.sql(f"CREATE TABLE t (k INT, x {column}); INSERT INTO t (k) VALUES (1)")
    _, ty, _, _, default, _ = db.sql("DESCRIBE t").rows()[1]
    assert db.sql(f"SELECT x = CAST({default} AS {ty}) FROM t").rows() == [(True,)]
