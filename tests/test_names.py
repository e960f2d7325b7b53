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
