"""Values cross between PostgreSQL and everview unchanged, on a server with odd settings."""

import random
import struct
from collections import Counter
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

import everview as ev
from everview._connectors.postgres import pgoutput

TEXTS = ["", " ", "NULL", 'a"b\\c,{d}', "it's\n\\.\r\n\t", "é😀", "\\N"]
FLOATS = ["NaN", "Infinity", "-Infinity", "-0", "0", "0.1"]
YEARS = ["0001-01-01", "0001-12-31 BC", "4713-03-04 BC", "0005-02-29 BC", "12000-02-29"]
# For each of PostgreSQL's types, everview's and some values.
TYPES = {
    "boolean": ("BOOLEAN", ["true", "false"]),
    "smallint": ("SMALLINT", ["-32768"]),
    "integer": ("INTEGER", ["2147483647"]),
    "bigint": ("BIGINT", ["-9223372036854775808"]),
    "real": ("FLOAT", [*FLOATS, "1e-45", "3.4028235e38", "16777217"]),
    "double precision": ("DOUBLE", [*FLOATS, "5e-324", "0.30000000000000004", "1e23"]),
    "numeric(38,10)": ("DECIMAL(38,10)", ["9" * 28 + ".9999999999", "-0.0000000001", "0", "100"]),
    "numeric(2,2)": ("DECIMAL(2,2)", ["-0.99"]),
    "numeric(60,1)": ("VARCHAR", ["9" * 59, "NaN"]),
    "numeric": ("DECIMAL(38,18)", ["1.5" + "0" * 60, "-" + "9" * 20, "1e-18", "1000"]),
    "text": ("VARCHAR", TEXTS),
    "varchar(20)": ("VARCHAR", TEXTS),
    "char(4)": ("VARCHAR", ["a", ""]),
    "uuid": ("UUID", ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"]),
    "json": ("JSON", ['{"a":  1e999, "a": "\\u00e9"}', "null"]),
    "jsonb": ("JSON", ['{"b": 1.10, "a": [12345678901234567890123]}']),
    "bytea": ("BLOB", ["", "\\x00ff5c"]),
    "date": ("DATE", ["2024-03-04", *YEARS, "5874897-12-31"]),
    "time": ("TIME", ["00:00:00.000001", "13:14:15.5", "24:00:00"]),
    "timetz": ("VARCHAR", ["13:14:15+05:45"]),
    "timestamp": ("TIMESTAMP", ["2024-03-04 05:06:07.08", "1969-12-31 23:59:59.999999", *YEARS]),
    "timestamptz": ("TIMESTAMP WITH TIME ZONE", ["2024-03-04 05:06:07.08+02", *YEARS]),
    "interval": ("INTERVAL", ["P0D", "P1D", "PT24H", "P-1Y-2M3DT-4H-5M-6.7S", "PT-0.000001S"]),
    "inet": ("VARCHAR", ["192.0.2.1"]),
    "mood": ("VARCHAR", ["so so"]),
    "price": ("DECIMAL(6,2)", ["12.30"]),
}
CUSTOM = "CREATE TYPE mood AS ENUM ('so so'); CREATE DOMAIN price AS numeric(6,2)"


def literal(text, ty):
    return "'" + text.replace("'", "''") + f"'::{ty}"


def test_every_type_comes_in_and_goes_out_unchanged(db, upstream):
    """The values pass through the snapshot, the stream and the sink, and the server compares."""
    columns, values = [], []
    for ty, (_, texts) in TYPES.items():
        literals = [literal(text, ty) for text in texts]
        columns += [ty, f"{ty}[]"]
        values += [literals, [f"ARRAY[{', '.join(literals)}, NULL]::{ty}[]", "'{}'"]]
    rows = (", ".join((each[at:] or ["NULL"])[0] for each in values) for at in range(10))
    insert = f"INSERT INTO t VALUES ({'), ('.join(rows)})"
    definitions = ", ".join(f"c{at} {ty}" for at, ty in enumerate(columns))
    upstream.sql(CUSTOM, f"CREATE TABLE t ({definitions})", insert)
    upstream.sql("ALTER TABLE t REPLICA IDENTITY FULL")
    source = db.follow(ev.postgres(upstream.dsn, tables="t"))
    assert source.wait(30)
    ours = [ty + suffix for ty, _ in TYPES.values() for suffix in ("", "[]")]
    assert [ty for _, ty, *_ in db.sql("DESCRIBE t").rows()] == ours
    sink = db.publish(db.create_view("v", "FROM t"), ev.postgres(upstream.dsn, table="back"))
    # Only the number of zeros after the point may differ, and only without a precision.
    exact = [ty.replace("numeric", "numeric(38,18)") if "(" not in ty else ty for ty in columns]
    spelled = ", ".join(f"c{at}::{ty}::text" for at, ty in enumerate(exact))
    exactly = "SET extra_float_digits = 3; SET IntervalStyle = postgres"
    for statement in "SELECT", insert, "DELETE FROM t WHERE ctid IN (SELECT ctid FROM t LIMIT 11)":
        upstream.sql(statement)
        assert source.wait(30) and sink.wait(30)
        theirs, back = (
            upstream.sql(exactly, f"SELECT {spelled} FROM {table}") for table in ("t", "back")
        )
        assert Counter(back) == Counter(theirs)
    assert sink.status.rows == 30  # so it was never written anew


def test_values_mean_the_same_here(db, upstream):
    """A round trip alone would pass with a misreading that the sink undid."""
    cases = [
        (literal("2024-03-04", "date"), date(2024, 3, 4)),
        (literal("2024-03-04 05:06:07.08", "timestamp"), datetime(2024, 3, 4, 5, 6, 7, 80000)),
        (literal("2024-03-04 05:00+02", "timestamptz"), datetime(2024, 3, 4, 3, tzinfo=UTC)),
        (literal("13:14:15.5", "time"), time(13, 14, 15, 500000)),
        (literal("P1Y-2DT-0.5S", "interval"), pa.MonthDayNano([12, -2, -500_000_000])),
        (literal("\\x00ff", "bytea"), b"\0\xff"),
        (literal("-12.50", "numeric"), Decimal("-12.5")),
        (literal("0.30000000000000004", "float8"), 0.1 + 0.2),
        (literal('{"a\\"b",NULL,"NULL",""}', "text[]"), ['a"b', None, "NULL", ""]),
        ("true", True),
    ]
    selected = ", ".join(f"{sql} AS c{at}" for at, (sql, _) in enumerate(cases))
    upstream.sql(f"CREATE TABLE t AS SELECT {selected}, date '0044-03-15 BC' AS ides")
    upstream.sql("ALTER TABLE t REPLICA IDENTITY FULL")
    assert db.follow(ev.postgres(upstream.dsn, tables="t")).wait(30)
    (row,) = db["t"].drop("ides").to_arrow().to_pylist()
    assert list(row.values()) == [value for _, value in cases]
    days = "SELECT ides - date '1970-01-01' FROM t"
    assert db.sql(days).rows() == upstream.sql(days)


def test_a_value_that_does_not_fit_stops_it_unless_it_is_followed_as_text(db, upstream):
    for at, (ty, text) in enumerate(
        [
            ("numeric(5,2)", "NaN"),
            ("numeric", "0." + "3" * 19),
            ("numeric", str(2**128 + 1)),
            ("date", "infinity"),
            ("timestamptz", "-infinity"),
            ("timestamp", "294276-01-01 00:00:00"),
            ("interval", "PT3000000H"),
            ("int[]", "{{1},{2}}"),
            ("int[]", "[0:1]={1,2}"),
        ]
    ):
        table = f"t{at}"
        upstream.sql(
            f"CREATE TABLE {table} (id int PRIMARY KEY, v {ty})",
            f"INSERT INTO {table} VALUES (1, NULL), (2, '{text}'), (3, NULL)",
        )
        with pytest.raises(ev.DataError, match=rf"as_text=\['{table}.v'\]") as failure:
            db.follow(ev.postgres(upstream.dsn, tables=table)).wait(30)
        assert text in str(failure.value)
        with db.follow(ev.postgres(upstream.dsn, tables=table, as_text=f"{table}.v")) as job:
            assert job.wait(30)
        assert db[table].get(id=2) == [{"id": 2, "v": text}]


ROW = b"\0\3t\0\0\0\2\xc3\xa9nu"
VALUES = ["é", None, pgoutput.Toast.UNCHANGED]
MESSAGES = {
    b"B" + bytes(20): pgoutput.Begin(),
    b"C\0" + struct.pack(">QQq", 5, 6, 0): pgoutput.Commit(6),
    b"I\0\0\0\7N" + ROW: pgoutput.Change(7, None, VALUES, True),
    b"U\0\0\0\7N" + ROW: pgoutput.Change(7, None, VALUES),
    b"U\0\0\0\7K" + ROW + b"N" + ROW: pgoutput.Change(7, VALUES, VALUES),
    b"D\0\0\0\7O" + ROW: pgoutput.Change(7, VALUES, None),
    b"T\0\0\0\2\0\0\0\0\7\0\0\0\10": pgoutput.Truncate(frozenset({7, 8})),
    b"R\0\0\0\7s\0t\0d\0\1\1id\0\0\0\0\27\xff\xff\xff\xff": pgoutput.Relation(
        7, [("id", 23, -1)], frozenset({"id"})
    ),
    b"Y\0\0\0\7s\0mood\0": None,
    b"O" + bytes(8) + b"origin\0": None,
}


@pytest.mark.parametrize("data", MESSAGES, ids=lambda data: chr(data[0]))
def test_a_damaged_message_is_an_error_or_another_message(data):
    assert pgoutput.decode(data) == MESSAGES[data]
    for damaged in [data + b"\0", b"?" + data[1:], *(data[:end] for end in range(len(data)))]:
        with pytest.raises(ev.DataError, match="malformed message"):
            pgoutput.decode(damaged)
    draw = random.Random(1)
    for _ in range(500):
        damaged = bytearray(data)
        damaged[draw.randrange(len(data))] = draw.choice([0, 255, draw.randrange(256)])
        try:
            assert isinstance(pgoutput.decode(bytes(damaged)), pgoutput.Message | None)
        except ev.DataError as error:
            assert "malformed message" in str(error)
