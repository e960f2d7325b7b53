"""`Table.apply` with Debezium's change events."""

import base64
import json
import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pytest

import everview as ev


@pytest.fixture
def table(db):
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, name TEXT)")
    return db["t"]


def event(op, before=None, after=None):
    return {"before": before, "after": after, "op": op, "source": {"table": "t"}, "ts_ms": 1}


def enveloped(payload, *fields):
    rows = [{"type": "struct", "field": name, "fields": fields} for name in ("before", "after")]
    return {"schema": {"type": "struct", "fields": rows}, "payload": payload}


def unscaled(number):
    return base64.b64encode(number.to_bytes(number.bit_length() // 8 + 1, signed=True)).decode()


ONE, TWO = (event("c", after={"id": n, "name": name}) for n, name in [(1, "a"), (2, "b")])


@pytest.mark.parametrize(
    "events",
    [
        [ONE, None, TWO],
        iter([json.dumps(ONE), "null", json.dumps(TWO).encode()]),
        f"{json.dumps(ONE)}\r\n\n{json.dumps(TWO)}\n",
        json.dumps([ONE, TWO], indent=2),
        [enveloped(ONE), {"schema": None, "payload": TWO}, {"schema": None, "payload": None}],
        [{"payload": ONE}, event("m"), event("r", after={"ID": 2, "Name": "b", "other": 0})],
    ],
)
def test_the_forms_in_which_events_come(table, events):
    assert table.apply(events, format="debezium") == 2
    assert sorted(table.rows()) == [(1, "a"), (2, "b")]


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""])
def test_a_batch_does_what_its_events_do_in_turn(db, key):
    db.sql(f"CREATE TABLE t (id INT {key}, name TEXT)")
    chance, rows = random.Random(2), {}
    for _ in range(40):
        events = []
        for _ in range(chance.randrange(12)):
            old = rows.pop(chance.randrange(6), None)
            new = {"id": chance.choice([n for n in range(7) if n not in rows])}
            new["name"] = chance.choice(["x", "y", None])
            if old and key and chance.random() < 0.5:
                old = chance.choice([{"id": old["id"]}, {"id": old["id"], "name": 0}])
            if chance.random() < 0.03:
                rows.clear()
                events.append(event("t"))
            elif old and chance.random() < 0.4:
                events.append(event("d", old))
            else:
                rows[new["id"]] = new
                is_known = old and key and old["id"] == new["id"] and chance.random() < 0.5
                events.append(event("u" if old else "c", None if is_known else old, new))
        db["t"].apply(events, format="debezium")
        assert sorted(db["t"].rows()) == sorted(tuple(row.values()) for row in rows.values())


@pytest.mark.parametrize(
    ("ty", "one", "same"),
    [
        ("INT", 7, 7.0),
        ("DECIMAL(4,2)", 1.5, "1.50"),
        ("UUID", "abcdefab-0000-0000-0000-000000000000", "ABCDEFAB-0000-0000-0000-000000000000"),
    ],
)
def test_two_spellings_of_a_key_keep_their_order(db, ty, one, same):
    db.sql(f"CREATE TABLE t (id {ty} PRIMARY KEY, n INT)")
    made = [event("c", after={"id": id, "n": n}) for n, id in enumerate([one, same, one])]
    db["t"].apply(made, format="debezium")
    assert [n for _, n in db["t"].rows()] == [2]
    db["t"].apply([made[0], event("d", {"id": same})], format="debezium")
    assert db["t"].rows() == []


def test_without_a_key_an_old_row_must_be_there(db):
    db.sql("CREATE TABLE t (id INT, name TEXT)")
    gone, only_key = event("d", ONE["after"]), event("d", {"id": 1, "name": None})
    for events, number in [([gone, ONE], 1), ([ONE, only_key], 2)]:
        with pytest.raises(ev.DataError, match=f"event {number}: .* no row equal"):
            db["t"].apply(events, format="debezium")
    db["t"].apply([ONE, gone, ONE, ONE, gone], format="debezium")
    assert db["t"].rows() == [(1, "a")]


def test_a_large_value_that_an_update_leaves_out_is_kept(db):
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, body TEXT, data BLOB, n INT)")
    absent = "__debezium_unavailable_value"
    absent = {"body": absent, "data": base64.b64encode(absent.encode()).decode()}
    made = event("c", after={"id": 1, "body": "long", "data": "YQ==", "n": 0})
    db["t"].apply([made, event("u", after={"id": 1, "n": 1} | absent)], format="debezium")
    db["t"].apply(event("u", {"id": 1}, {"id": 2, "n": 2} | absent), format="debezium")
    assert db["t"].rows() == [(2, "long", b"a", 2)]


MOMENT = datetime(2024, 2, 29, 12, 30, 15, 250000)
MILLIS = 1_709_209_815_250


@pytest.mark.parametrize(
    ("ty", "name", "value", "expected"),
    [
        ("DATE", "io.debezium.time.Date", 19782, MOMENT.date()),
        ("DATE", None, -1, date(1969, 12, 31)),
        ("DATE", None, "2024-02-29", MOMENT.date()),
        ("TIMESTAMP", "io.debezium.time.Timestamp", MILLIS, MOMENT),
        (
            "TIMESTAMP",
            "org.apache.kafka.connect.data.Timestamp",
            1000,
            datetime(1970, 1, 1, 0, 0, 1),
        ),
        (
            "TIMESTAMP",
            "io.debezium.time.MicroTimestamp",
            -1,
            datetime(1969, 12, 31, 23, 59, 59, 999999),
        ),
        ("TIMESTAMP", "io.debezium.time.NanoTimestamp", MILLIS * 10**6 + 7, MOMENT),
        *[("TIMESTAMP", None, MILLIS * 1000**power, MOMENT) for power in range(3)],
        ("TIMESTAMPTZ", None, MILLIS, MOMENT.replace(tzinfo=UTC)),
        ("TIMESTAMPTZ", "io.debezium.time.Timestamp", MILLIS, MOMENT.replace(tzinfo=UTC)),
        ("TIMESTAMPTZ", None, "2024-02-29T14:30:15.25+02:00", MOMENT.replace(tzinfo=UTC)),
        ("TIME", "io.debezium.time.Time", 45_015_250, MOMENT.time()),
        ("TIME", "io.debezium.time.MicroTime", 5, time(0, 0, 0, 5)),
        ("TIME", None, 45_015_250_000, MOMENT.time()),
        ("INTERVAL", "io.debezium.time.MicroDuration", 90 * 10**6, timedelta(seconds=90)),
        ("INTERVAL", None, "P0Y1M2DT3H0M-1.5S", timedelta(days=32, hours=3, seconds=-1.5)),
        (
            "DECIMAL(9,3)",
            "org.apache.kafka.connect.data.Decimal",
            unscaled(-1234),
            Decimal("-12.34"),
        ),
        ("DOUBLE", "org.apache.kafka.connect.data.Decimal", unscaled(150), 1.5),
        ("DECIMAL(38,2)", None, unscaled(10**37 + 1), Decimal(f"{10**35}.01")),
        ("DECIMAL(9,2)", None, {"scale": 1, "value": unscaled(15)}, Decimal("1.5")),
        ("DECIMAL(9,2)", None, "12.34", Decimal("12.34")),
        ("DECIMAL(9,2)", None, 12.34, Decimal("12.34")),
        ("DOUBLE", None, "-Infinity", float("-inf")),
        ("BLOB", None, "/wA=", b"\xff\0"),
        ("JSON", None, '{"a":1}', '{"a":1}'),
        ("DATE[]", None, [0, None], [date(1970, 1, 1), None]),
        ("STRUCT(d DATE)", None, {"d": 1, "other": 2}, {"d": date(1970, 1, 2)}),
    ],
)
def test_encodings(db, ty, name, value, expected):
    db.sql(f"CREATE TABLE t (x {ty})")
    made = event("c", after={"x": value})
    if name:
        made = enveloped(made, {"field": "x", "name": name, "parameters": {"scale": "2"}})
    db["t"].apply([made, json.dumps(made)], format="debezium")
    assert db["t"].rows() == [(expected,)] * 2


@pytest.mark.parametrize(
    ("ty", "value", "option", "expected"),
    [
        ("TIMESTAMP", 253_402_214_400_000, {"time_unit": "ms"}, datetime(9999, 12, 31)),
        (
            "TIMESTAMP",
            253_402_214_400_000,
            {"time_unit": "us"},
            datetime(1978, 1, 11, 21, 30, 14, 400000),
        ),
        ("TIME", 5000, {"time_unit": "ms"}, time(0, 0, 5)),
        ("DECIMAL(9,2)", "1234", {"decimals": "string"}, Decimal(1234)),
        ("DECIMAL(9,2)", "1234", {"decimals": "base64"}, Decimal("-26588.24")),
    ],
)
def test_what_is_ambiguous_needs_an_option(db, ty, value, option, expected):
    db.sql(f"CREATE TABLE t (x {ty})")
    with pytest.raises(ev.DataError, match=f'(?s)event 1: column "x".*{next(iter(option))}='):
        db["t"].apply(event("c", after={"x": value}), format="debezium")
    db["t"].apply(event("c", after={"x": value}), format="debezium", **option)
    assert db["t"].rows() == [(expected,)]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ("{", "not JSON"),
        ("[" * 100_000, "not JSON"),
        (b"\0\0\0\0\1\2", "Avro"),
        (7, "not a JSON object"),
        ({"id": 1}, 'no "op"'),
        (event("x"), "unknown op 'x'"),
        (event("u"), 'no "after"'),
        (event("d"), 'no value for "id"'),
        (event("c", after={"name": "a"}), 'no value for "id"'),
        (event("c", after={"other": 1}), "no field is a column"),
        (event("c", after={"id": 1.5}), "cannot store 1.5"),
        (event("u", after={"id": 5, "name": "__debezium_unavailable_value"}), "row is absent"),
        (enveloped(ONE, "no field"), "malformed"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_a_bad_event_is_named_and_nothing_is_applied(table, bad, message):
    with pytest.raises(ev.DataError, match=f"(?s)^event 2: .*{message}"):
        table.apply([ONE, bad, TWO], format="debezium")
    assert table.rows() == []


def test_each_event_is_read_by_its_own_schema(db):
    db.sql("CREATE TABLE t (x TIMESTAMP)")
    events = [
        enveloped(
            event("c", after={"x": count}), {"field": "x", "name": f"io.debezium.time.{name}"}
        )
        for name, count in [("Timestamp", 1), ("Timestamp", 1), ("MicroTimestamp", 1000)] * 2
    ]
    events.append(dict(reversed(events[0].items())))
    db["t"].apply([json.dumps(each).encode() for each in events], format="debezium")
    assert db["t"].rows() == [(datetime(1970, 1, 1, 0, 0, 0, 1000),)] * 7


def test_a_table_with_no_key_needs_whole_old_rows(db):
    table = db.create_table("t", {"id": [1], "name": ["a"]})
    with pytest.raises(ev.DataError, match="needs the whole old row"):
        table.apply(event("d", {"id": 1}), format="debezium")


def test_wrong_options(table):
    for options in [{"format": "avro"}, {"time_unit": "ms"}, {"format": "debezium", "decimals": 1}]:
        with pytest.raises(ev.PlanError):
            table.apply([], **options)
