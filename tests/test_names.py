"""Names keep the case that they were given, and match in any."""

import pytest


@pytest.mark.parametrize("key", ["ID", None])
def test_sql_writes_to_columns_with_capitals(db, key):
    table = db.create_table("Stock", {"Id": [1, 2], "Größe": [10, 20]}, primary_key=key)
    view = db.create_view("Total", "SELECT sum(größe) FROM stock")
    db.sql("UPDATE stock SET größe = Größe + 1 WHERE id = 2; DELETE FROM STOCK WHERE ID = 1")
    assert (table.columns, table.rows(), view.rows()) == (["Id", "Größe"], [(2, 21)], [(21,)])
    db.sql("TRUNCATE stock")
    assert view.rows() == [(None,)]


@pytest.mark.parametrize("name", ["localtime", "current_date", "current_timestamp"])
def test_a_column_hides_the_clock_of_its_name(db, name):
    db.create_table("stamped", {name: ["noon", "dusk"]})
    query = f"SELECT {name} FROM stamped WHERE {name} <> 'dusk' GROUP BY {name} ORDER BY {name}"
    assert db.sql(query).rows() == [("noon",)]
    assert len(db.sql(f"SELECT {name} AS {name} WHERE {name} IS NOT NULL").rows()) == 1
