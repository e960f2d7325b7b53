"""The DB-API driver."""

import threading

import pandas as pd
import polars as pl
import pytest

import everview as ev
from everview import dbapi


@pytest.fixture
def connection(db):
    db.create_table("t", {"id": [1, 2, 3], "s": ["a", "b", None]}, primary_key="id")
    db.create_view("n", "SELECT count(*) FROM t")
    opened = dbapi.connect(db, timeout=0.05)
    yield opened
    opened.close()


def test_fetching(connection):
    cursor = connection.execute("SELECT id FROM t WHERE id >= ? ORDER BY id", (1,))
    assert (cursor.fetchone(), cursor.fetchmany(), cursor.fetchmany(0)) == ((1,), [(2,)], [])
    assert (cursor.fetchall(), cursor.fetchone(), cursor.rowcount) == ([(3,)], None, -1)
    assert list(cursor.execute("SELECT $s AS count", {"s": "'; --"})) == [("'; --",)]
    assert cursor.execute("FROM t WHERE false").fetchall() == []
    assert sum(n for (n,) in cursor.execute("FROM range(200000)")) == sum(range(200000))


def test_a_result_stays_as_it_was_when_it_was_executed(connection, db):
    cursor = connection.execute("SELECT id FROM t ORDER BY id")
    db.sql("TRUNCATE t")
    assert cursor.fetchall() == [(1,), (2,), (3,)]


@pytest.mark.parametrize(
    ("group", "types"),
    [
        ("NUMBER", ["TINYINT", "UBIGINT", "UINTEGER", "FLOAT", "DOUBLE", "DECIMAL(9,2)"]),
        ("STRING", ["VARCHAR", "JSON", "UUID"]),
        ("BINARY", ["BLOB"]),
        ("DATETIME", ["DATE", "TIME", "TIMESTAMP", "TIMESTAMPTZ", "INTERVAL"]),
        (None, ["INT[]", "DECIMAL(9,2)[]", "STRUCT(a INT)"]),
    ],
)
def test_type_codes(connection, group, types):
    for ty in types:
        [(name, code, *rest)] = connection.execute(f"SELECT NULL::{ty} AS x").description
        assert (name, rest) == ("x", [None] * 5)
        for each in ["NUMBER", "STRING", "BINARY", "DATETIME", "ROWID"]:
            assert (code == getattr(dbapi, each)) == (each == group), ty


def test_writes_wait_for_commit(connection, db):
    cursor = connection.execute("DELETE FROM t WHERE id < 3")
    assert (cursor.rowcount, cursor.description) == (2, None)
    assert (connection.execute("FROM n").fetchall(), db["n"].rows()) == ([(1,)], [(3,)])
    connection.rollback()
    assert cursor.execute("CREATE TABLE u (a INT)").rowcount == -1
    connection.commit()
    assert (db.tables(), db["n"].rows()) == (["t", "u"], [(3,)])
    connection.execute("TRUNCATE t")
    connection.close()
    assert db["n"].rows() == [(3,)]


def test_a_block_commits_or_rolls_back(connection, db):
    with pytest.raises(KeyError), connection:
        connection.execute("TRUNCATE t")
        raise KeyError
    with connection:
        connection.execute("DELETE FROM t WHERE id = 1")
    assert db["n"].rows() == [(2,)]


def test_the_transaction_belongs_to_the_connection(connection, db):
    connection.execute("TRUNCATE t")
    other = dbapi.connect(db, timeout=0.01)
    assert other.execute("FROM n").fetchall() == [(3,)]
    with pytest.raises(dbapi.OperationalError):
        other.execute("TRUNCATE t")
    thread = threading.Thread(target=connection.commit)
    thread.start()
    thread.join()
    assert other.execute("FROM n").fetchall() == [(0,)]


def test_transactions_in_sql(connection, db):
    for text in ["SAVEPOINT s", "TRUNCATE t", "ROLLBACK TO s", "DELETE FROM t WHERE id = 1"]:
        connection.execute(text)
    assert db["n"].rows() == [(3,)]
    connection.execute("COMMIT")
    eager = dbapi.connect(db, autocommit=True)
    for text in ["DELETE FROM t WHERE id = 2", "BEGIN", "TRUNCATE t"]:
        eager.execute(text)
    eager.rollback()
    assert db["n"].rows() == [(1,)]


@pytest.mark.parametrize("autocommit", [False, True])
def test_executemany_is_atomic(connection, db, autocommit):
    with dbapi.connect(db, autocommit=autocommit) as own, own.cursor() as cursor:
        insert = "INSERT INTO t VALUES (?, ?)"
        assert cursor.executemany(insert, iter([(4, "d"), (5, None)])).rowcount == 2
        with pytest.raises(dbapi.IntegrityError):
            cursor.executemany(insert, [(6, "f"), (1, "taken")])
    assert db["n"].rows() == [(5,)]


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("SELEC 1", dbapi.ProgrammingError),
        ("SELECT 'open", dbapi.ProgrammingError),
        ("FROM missing", dbapi.ProgrammingError),
        ("SELECT ?", dbapi.ProgrammingError),
        ("SELECT 1 // (id - 1) FROM t", dbapi.DataError),
        ("INSERT INTO t VALUES (1, 'a')", dbapi.IntegrityError),
    ],
)
def test_errors_have_both_hierarchies(connection, text, error):
    with pytest.raises(error) as raised:
        connection.execute(text)
    assert isinstance(raised.value, ev.Error) and isinstance(raised.value, dbapi.DatabaseError)


def test_misuse(connection):
    cursor = connection.cursor()
    with pytest.raises(dbapi.ProgrammingError, match="no rows"):
        cursor.execute("").fetchall()
    with pytest.raises(dbapi.ProgrammingError, match="only statements that write"):
        cursor.executemany("SELECT ?", [(1,)])
    cursor.close()
    with pytest.raises(dbapi.InterfaceError, match="cursor is closed"):
        cursor.execute("SELECT 1")
    connection.close()
    with pytest.raises(dbapi.InterfaceError, match="connection is closed"):
        connection.commit()


def test_it_closes_a_database_that_it_opened(tmp_path):
    connection = dbapi.connect(tmp_path / "db", sync=False)
    connection.execute("CREATE TABLE t AS SELECT 1 AS a")
    connection.commit()
    connection.close()
    reader = dbapi.connect(tmp_path / "db", read_only=True)
    assert reader.execute("FROM t").fetchall() == [(1,)]
    with pytest.raises(dbapi.OperationalError, match="read-only"):
        reader.execute("TRUNCATE t")


@pytest.mark.filterwarnings("ignore:pandas only supports SQLAlchemy")
def test_pandas_and_polars_read_through_it(connection):
    query = "FROM t WHERE id < ? ORDER BY id"
    expected = {"id": [1, 2], "s": ["a", "b"]}
    assert pd.read_sql(query, connection, params=[3]).to_dict("list") == expected
    assert [len(it) for it in pd.read_sql(query, connection, params=[9], chunksize=2)] == [2, 1]
    found = pl.read_database(query, connection, execute_options={"parameters": [3]})
    assert found.to_dict(as_series=False) == expected


@pytest.mark.parametrize("text", ["SELEC 1", "INSERT INTO t VALUES (1, 'taken')", "RELEASE s"])
def test_a_first_statement_that_fails_holds_up_no_writer(connection, db, text):
    with pytest.raises(dbapi.DatabaseError):
        connection.execute(text)
    with db.transaction(timeout=0):
        db.sql("DELETE FROM t WHERE id = 3")
    connection.execute("DELETE FROM t WHERE id = 2")
    with pytest.raises(dbapi.DatabaseError):
        connection.execute(text)
    connection.commit()
    assert db["n"].rows() == [(1,)]


@pytest.mark.parametrize("start", ["", "BEGIN;", "SELECT 1; BEGIN;"])
def test_a_write_after_a_commit_in_one_text_can_be_rolled_back(connection, db, start):
    text = f"{start} DELETE FROM t WHERE id = 1; COMMIT; TRUNCATE t"
    assert connection.execute(text).rowcount == 2
    connection.rollback()
    assert db["n"].rows() == [(2,)]
    with pytest.raises(dbapi.ProgrammingError, match="one by one"):
        connection.execute("DELETE FROM t WHERE id = ?; COMMIT", [2])


def test_habits_from_sqlite(connection):
    cursor = connection.executemany("DELETE FROM t WHERE id = ?", [(1,), (2,)])
    assert (cursor.rowcount, cursor.lastrowid) == (2, None)
    assert next(cursor.execute("FROM n")) == (1,) and list(cursor) == []
    with pytest.raises(dbapi.ProgrammingError, match="cannot fetch -1 rows"):
        cursor.fetchmany(-1)


def test_copying_to_a_file_neither_waits_for_a_writer_nor_holds_one_up(connection, db, tmp_path):
    path = str(tmp_path / "t.csv")
    with db.transaction():
        assert connection.execute("COPY (FROM t WHERE id > 1) TO ?", [path]).rowcount == 2
    assert connection.execute("COPY t TO ?", [path]).rowcount == 3
    assert dbapi.connect(db, autocommit=True, timeout=0).execute("TRUNCATE t").rowcount == 3
    assert connection.execute("COPY t FROM ?", [path]).rowcount == 3
    connection.rollback()
    assert db["t"].rows() == []
