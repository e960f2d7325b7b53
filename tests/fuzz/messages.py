"""What PostgreSQL and Debezium send, edited, and then decoded and applied as a job does."""

import contextlib
import json
import struct
from types import SimpleNamespace

import pyarrow as pa

import everview as ev
from everview._connectors.events.changes import Target
from everview._connectors.events.columnar import in_bulk
from everview._connectors.events.decoding import Decoder
from everview._connectors.events.inference import inferred
from everview._connectors.events.values import Spelling
from everview._connectors.postgres import pgoutput as protocol
from everview._connectors.postgres.catalog import Column, Upstream
from everview._connectors.postgres.changes import Changes, Diverged
from everview._connectors.postgres.parsing import scalar_field
from fuzz.mutation import edit, places, show, spliced

# The OID and modifier of a type, and a value as the server spells it.
POSTGRES_COLUMNS = {
    "id": (23, -1, "1"),
    "flag": (16, -1, "t"),
    "bytes": (17, -1, "\\x00ff"),
    "ratio": (701, -1, "1.5e+10"),
    "price": (1700, (9 << 16 | 2) + 4, "-12.50"),
    "day": (1082, -1, "0044-03-15 BC"),
    "time": (1083, -1, "23:59:59.5"),
    "moment": (1184, -1, "12024-02-29 01:02:03.25+00"),
    "span": (1186, -1, "P1Y-2M3DT4H5M-6.5S"),
    "document": (3802, -1, '{"a": [1]}'),
    "token": (2950, -1, "abcdefab-0000-0000-0000-000000000000"),
    "words": (25, -1, '{a,"b \\" c",NULL}'),
}
TEXTS = ["", "9" * 40, "-", "1e999999", "NaN", "infinity", "{", "{{1}}", "99:99:99", "P" + "9" * 30]

# A column's type, a value, and the name that a schema gives to its encoding.
DEBEZIUM_COLUMNS = {
    "id": ("INT", 1, None),
    "name": ("TEXT", "é", None),
    "ratio": ("DOUBLE", 1.5, None),
    "bytes": ("BLOB", "/wA=", None),
    "price": ("DECIMAL(9,2)", "BNI=", "org.apache.kafka.connect.data.Decimal"),
    "exact": ("DECIMAL(9,2)", {"scale": 1, "value": "Dw=="}, "io.debezium.VariableScaleDecimal"),
    "day": ("DATE", 19782, "io.debezium.time.Date"),
    "time": ("TIME", 45_015_250_000, "io.debezium.time.MicroTime"),
    "moment": ("TIMESTAMP", 1_709_209_815_250, "io.debezium.time.Timestamp"),
    "span": ("INTERVAL", 90, "io.debezium.time.MicroDuration"),
    "document": ("JSON", '{"a":1}', "io.debezium.data.Json"),
    "days": ("DATE[]", [0, None], None),
    "pair": ("STRUCT(d DATE, m MAP(TEXT, INT))", {"d": 1, "m": {"k": 2}}, None),
}
VALUES = [*TEXTS, 1e308, 10**40, "\ud800", "__debezium_unavailable_value", "d", "t", [[1]]]


class _Undo(Exception):
    pass


@contextlib.contextmanager
def _undone(db):
    with contextlib.suppress(_Undo), db.transaction():
        yield
        raise _Undo


def _upstream(oid, key):
    table = Upstream(oid, f"t{oid}", f"t{oid}", f"t{oid}", False, key=key, parts={oid: ""})
    for name, (ty, modifier, _) in POSTGRES_COLUMNS.items():
        field = scalar_field(name, ty, modifier)
        field = field.with_type(pa.list_(field.type)) if name == "words" else field
        table.columns.append(Column(name, ty, modifier, "type", field))
    return table


def _transaction(oid, draw):
    def value(text):
        chance = draw.random()
        if chance < 0.02:
            return draw.choice([b"n", b"u"])
        data = text.encode()
        if chance < 0.04:
            data = draw.choice([spliced(data, draw), draw.choice(TEXTS).encode()])
        return b"t" + struct.pack(">I", len(data)) + data

    def row():
        return count + b"".join(value(text) for _, _, text in POSTGRES_COLUMNS.values())

    table, count = struct.pack(">I", oid), struct.pack(">H", len(POSTGRES_COLUMNS))
    columns = b"".join(
        b"\1%s\0%s" % (name.encode(), struct.pack(">Ii", ty, modifier))
        for name, (ty, modifier, _) in POSTGRES_COLUMNS.items()
    )
    return [
        b"B" + bytes(20),
        b"O" + bytes(8) + b"origin\0",
        b"Y" + table + b"public\0mood\0",
        b"R" + table + b"public\0t\0f" + count + columns,
        b"T" + struct.pack(">IB", 1, 0) + table,
        b"I" + table + b"N" + row(),
        b"U" + table + b"O" + row() + b"N" + row(),
        *[b"D" + table + b"O" + row()] * draw.randrange(2),
        b"C" + bytes(25),
    ]


def pgoutput():
    db, tables = ev.connect(), [_upstream(1, ["id"]), _upstream(2, [])]
    for table in tables:
        db.create_table(table.local, table.schema, primary_key=table.key or None)

    def case(draw):
        messages, changes = _transaction(draw.choice([1, 2]), draw), Changes(tables)
        if draw.random() < 0.5:
            at = draw.randrange(len(messages))
            messages[at] = spliced(messages[at], draw)
        show("%r", messages)
        with contextlib.suppress(Diverged), _undone(db):
            for data in messages:
                match message := protocol.decode(data):
                    case protocol.Change():
                        changes.add(message, len(data))
                    case protocol.Relation():
                        changes.describe(message)
                    case protocol.Truncate():
                        changes.truncate(message)
            changes.write(SimpleNamespace(db=db, rows=0))
            for table in tables:
                db[table.local].to_arrow().validate(full=True)

    return case


def _events(draw):
    row = {name: value for name, (_, value, _) in DEBEZIUM_COLUMNS.items() if draw.random() < 0.9}
    fields = [
        {"field": name, "type": "string", "parameters": {"scale": "2"}}
        | ({"name": encoding} if encoding else {})
        for name, (_, _, encoding) in DEBEZIUM_COLUMNS.items()
    ]
    schema = {"type": "struct", "fields": [{"type": "struct", "field": "after", "fields": fields}]}
    steps = [("c", None, row), ("u", row, row), ("d", row, None)][: draw.randint(1, 3)]
    events = [{"op": op, "before": before, "after": after} for op, before, after in steps]
    if draw.random() < 0.5:
        events = [{"schema": schema, "payload": event} for event in events]
    return [json.loads(json.dumps(event)) for event in events]


def debezium():
    db = ev.connect()
    columns = ", ".join(f'"{name}" {ty}' for name, (ty, _, _) in DEBEZIUM_COLUMNS.items())
    db.sql(f"CREATE TABLE keyed ({columns}, PRIMARY KEY (id)); CREATE TABLE bag ({columns})")

    def case(draw):
        table, events = db[draw.choice(["keyed", "bag"])], _events(draw)
        edit(list(places(events)), draw, VALUES)
        texts = [json.dumps(event).encode() for event in events]
        if draw.random() < 0.15:
            texts[-1] = spliced(texts[-1], draw)
        keys = [draw.choice([None, b"1", spliced(b'{"id": 1}', draw)]) for _ in texts]
        show("%r", list(zip(keys, texts, strict=True)))
        inferred(zip(keys, texts, strict=True), "debezium")
        target = Target(table)
        if bulk := in_bulk(keys, texts, Decoder(target, "debezium", Spelling())):
            with _undone(db):
                bulk.write(target)
        with _undone(db):
            table.apply(draw.choice([texts, events]), format="debezium")
            table.to_arrow().validate(full=True)

    return case
