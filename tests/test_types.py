"""Each type as a column, group key, join key and sort key, and on its way to and from Python."""

import datetime as dt
import random
import uuid
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pytest
from oracle import Replica, assert_same_rows, cost

import everview as ev

VALUES = {
    "UTINYINT": ["0", "127", "128", "255"],
    "UBIGINT": ["0", "1", "9223372036854775808", "18446744073709551615"],
    "DECIMAL(30,4)": ["-1e25", "-0.0001", "0", "12.5"],
    "FLOAT": ["'-inf'", "-1.5", "0", "'nan'"],
    "BLOB": ["''", r"'\x00'", r"'\x00a'", r"'\xFF'"],
    "TIME": ["'00:00:00'", "'09:30:00.5'", "'23:59:59'"],
    "TIMESTAMPTZ": ["'1969-12-31 23:00 Asia/Tokyo'", "'2024-01-01 01:00+01'", "'2024-01-01'"],
    "UUID": [f"'{digit * 32}'" for digit in "078f"],
    "JSON": ["'1'", "'[1, 2]'", "'[1,2]'", """'{"a": null}'""", "'null'"],
    "INT[]": ["[]", "[-1]", "[0]", "[0, 0]", "[0, NULL]", "[NULL]", "[256]"],
    "TEXT[]": ["[]", "['']", "['', '']", "['a', 'b']", "['ab']", "['a' || chr(0)]", "[NULL]"],
    "DOUBLE[]": ["[]", "[-1.5]", "[0.25, 1]", "['nan']", "['inf']", "[NULL]"],
    "BOOLEAN[][]": ["[]", "[[]]", "[[], []]", "[[true]]", "[[false], NULL]", "[NULL]", "[[NULL]]"],
    "STRUCT(a INT, b TEXT)": ["(1, 'x')", "(1, NULL)", "(NULL, 'x')", "(NULL, NULL)", "(-1, '')"],
    "STRUCT(i INTERVAL, u UUID[])[]": [
        "[]",
        "[('1 day', [])]",
        "[('2 hours', NULL), NULL]",
        f"[('1 day', ['{'a' * 32}'::UUID])]",
    ],
    "MAP(TEXT, INT)": ["map()", "map(['a'], [NULL])", "map(['a', 'b'], [1, 2])", "map(['b'], [2])"],
}
VIEWS = [
    "SELECT v, count(*) AS n, min(id) AS first FROM a GROUP BY v",
    "SELECT DISTINCT v FROM a",
    "SELECT g, min(v) AS least, max(v) AS most, count(DISTINCT v) AS n FROM a GROUP BY g",
    "SELECT a.id, b.id AS other, b.v FROM a JOIN b USING (v)",
    "SELECT a.id, b.v FROM a LEFT JOIN b ON a.v IS NOT DISTINCT FROM b.v AND a.g = b.g",
    "SELECT a.id, b.id AS other FROM a JOIN b ON a.v < b.v",
    "SELECT v FROM a EXCEPT ALL SELECT v FROM b",
    "SELECT id, v FROM a ORDER BY v, id LIMIT 4",
    "SELECT id, v FROM a ORDER BY v DESC, id LIMIT 4",
    "SELECT id, v FROM a ORDER BY v DESC NULLS FIRST, id",
    "SELECT id, rank() OVER (ORDER BY v) AS r, lag(v) OVER (ORDER BY id) AS before FROM a",
    "SELECT g, list(v ORDER BY id) AS every FROM a GROUP BY g",
    "SELECT a.id, unnest([a.v, b.v]) AS v FROM a JOIN b USING (id)",
    "SELECT id, CASE WHEN g = 0 THEN v END AS some, {'v': v}.v AS v, v::TEXT AS shown FROM a",
]


@pytest.mark.parametrize("ty", VALUES)
def test_views_follow_random_writes(ty):
    chance, db, duck = random.Random(ty), ev.connect(), duckdb.connect(config={"threads": 1})
    duck.execute("SET TimeZone = 'UTC'")

    def execute(sql):
        db.sql(sql)
        duck.execute(sql)

    def value():
        return f"CAST({chance.choice([*VALUES[ty], 'NULL'])} AS {ty})"

    for table in "ab":
        execute(f"CREATE TABLE {table} (id INT, g INT, v {ty})")
    views = [db.create_view(f"v{number}", sql) for number, sql in enumerate(VIEWS)]
    replicas = [Replica(view) for view in views]
    for step in range(10):
        table = "ab"[step % 2]
        rows = (f"({step // 2 * 4 + n}, {chance.randrange(3)}, {value()})" for n in range(4))
        execute(f"INSERT INTO {table} VALUES {', '.join(rows)}")
        execute(f"UPDATE {table} SET v = {value()} WHERE id % 5 = {chance.randrange(5)}")
        execute(f"DELETE FROM {table} WHERE v = {value()} AND g = {chance.randrange(3)}")
        for view, sql in zip(views, VIEWS, strict=True) if step % 3 == 0 else ():
            found, expected = view.to_arrow(), duck.sql(sql).to_arrow_table()
            found, expected = (
                [list(row.values()) for row in it.to_pylist()] for it in (found, expected)
            )
            assert_same_rows(found, expected, ordered="a ORDER BY" in sql)
    for replica in replicas:
        replica.check()
    db.verify()

    copy = db.create_table("copy", db["a"].to_arrow())
    assert copy.schema.equals(db["a"].schema, check_metadata=True)
    copy.delete([dict(zip(copy.columns, row, strict=True)) for row in db["a"].rows()])
    assert copy.rows() == []
    assert len(db["a"].to_polars()) == len(db["a"].to_pandas()) == len(db["a"].rows())


def test_equal_values_with_other_bits_share_a_group_and_join():
    db = ev.connect()
    table = db.create_table("t", {"id": [1, 2], "v": [[0.0], [-0.0]]})
    groups = db.create_view("groups", "SELECT count(*) FROM t GROUP BY v")
    pairs = db.create_view("pairs", "SELECT count(*) FROM t a JOIN t b USING (v)")
    assert (groups.rows(), pairs.rows()) == ([(2,)], [(4,)])
    table.insert([{"id": 1, "v": [-0.0]}])
    # An identical row goes before one that is only equal.
    assert table.delete([{"id": 1, "v": [-0.0]}, {"id": 2, "v": [0.0]}]) == 2
    assert repr(table.rows()) == "[(1, [0.0])]"
    assert (groups.rows(), pairs.rows()) == ([(1,)], [(1,)])


def test_unnest_costs_what_changes():
    db = ev.connect()
    table = db.create_table("t", {"id": range(5000), "v": [[1, 2]] * 5000}, primary_key="id")
    view = db.create_view("v", "SELECT id, unnest(v) AS x, unnest(range(id % 4)) AS y FROM t")
    assert cost(view, lambda: table.upsert([{"id": 3, "v": [7]}])) < 50
    assert sorted(view.filter(ev.col("id") == 3).rows(), key=lambda row: row[2]) == [
        (3, 7, 0),
        (3, None, 1),
        (3, None, 2),
    ]
    assert db.sql("SELECT sum(x) FROM (SELECT unnest(range(40000)) AS x)").rows() == [(799980000,)]


def test_a_lambda_reads_its_row_and_fails_only_there():
    db = ev.connect()
    db.create_table("t", {"n": [2, 0, 0, 5], "v": [[4, 6], [], None, [5, None]]})
    query = "SELECT list_transform(v, lambda x: x // n) FROM t ORDER BY n, v"
    assert db.sql(query).rows() == [([],), (None,), ([2, 3],), ([1, None],)]
    db["t"].insert([{"n": 0, "v": [1]}])
    with pytest.raises(ev.DataError, match="by zero"):
        db.sql(query).rows()


def test_python_values_find_their_types_and_come_back():
    key = uuid.UUID(int=2**127 + 5)
    rows = [
        {"l": [1, None], "s": {"a": 1, "b": [Decimal("1.5")]}, "m": {1: dt.date.max}, "u": key},
        {"l": [], "s": {"a": None, "b": None}, "m": {}, "u": None},
    ]
    db = ev.connect()
    table = db.create_table("t", rows)
    assert db.sql("SELECT DISTINCT typeof(l), typeof(s), typeof(m), typeof(u) FROM t").rows() == [
        ("BIGINT[]", "STRUCT(a BIGINT, b DECIMAL(18,1)[])", "MAP(BIGINT, DATE)", "UUID")
    ]
    assert table.get(u=key) == rows[:1]
    assert sorted(table.rows(), key=repr) == [tuple(row.values()) for row in rows]
    assert db.sql("SELECT ?, (1, 'a')", [[1, 2.5]]).rows() == [([1.0, 2.5], (1, "a"))]


def test_a_dict_suits_a_struct_a_map_and_json():
    db = ev.connect()
    db.sql("CREATE TABLE t (s STRUCT(a INT, b INT), m MAP(TEXT, INT), j JSON)")
    db["t"].insert([dict.fromkeys("smj", {"b": 1}), dict.fromkeys("smj", {})])
    assert sorted(db["t"].rows(), key=repr) == [
        ({"a": None, "b": 1}, {"b": 1}, '{"b":1}'),
        ({"a": None, "b": None}, {}, "{}"),
    ]


@pytest.mark.parametrize(
    "layout", [pa.list_, pa.large_list, pa.list_view, lambda item: pa.list_(item, 2)]
)
def test_every_layout_of_lists_is_read(layout):
    lists = pa.array([["x", "y"], ["a", None], None, ["b", "c"]], layout(pa.string()))
    table = ev.connect().create_table("t", pa.table({"v": lists[1:]}))
    table.insert(pl.DataFrame({"v": [["d"]]}))
    assert sorted(table.rows(), key=repr) == [(None,), (["a", None],), (["b", "c"],), (["d"],)]


@pytest.mark.parametrize(
    "ty, good, bad",
    [
        ("TINYINT[]", [1, 2], [3, 300]),
        ("INT[]", [1], 1),
        ("STRUCT(a INT)", {"a": 1}, {"a": 1, "b": 2}),
        ("STRUCT(a INT)", {"a": 1}, {"a": 1.5}),
        ("JSON", "{}", "{"),
        ("UUID", "0" * 32, "0" * 31),
        ("DOUBLE[]", [0.5], [2**60 + 1]),
    ],
)
def test_a_lossy_value_is_refused_with_its_row(ty, good, bad):
    db = ev.connect()
    db.sql(f"CREATE TABLE t (v {ty})")
    with pytest.raises(ev.DataError, match=r'column "v".*row 2'):
        db["t"].insert({"v": [good, bad]})
    assert db["t"].rows() == []


def test_nesting_is_bounded():
    db, cycle = ev.connect(), []
    cycle.append(cycle)
    with pytest.raises(ev.Error, match="levels deep"):
        db.create_table("t", {"v": [cycle]})
    with pytest.raises(ev.LimitError, match="levels deep"):
        db.sql(f"SELECT {'[' * 70}1{']' * 70}")
    deep = "[" * 100_000 + "]" * 100_000
    assert db.sql("SELECT length(json_extract(?, 0))", [deep]).rows() == [(199_998,)]
