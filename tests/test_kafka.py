"""Kafka as a source and a sink, against librdkafka's mock broker."""

import itertools
import json
import logging
import random
import socket
import subprocess
import sys
import time
import uuid
from collections import Counter
from datetime import date
from decimal import Decimal

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

import everview as ev
from everview._connectors.events.changes import Target
from everview._connectors.events.columnar import in_bulk
from everview._connectors.events.decoding import Decoder
from everview._connectors.events.values import Spelling
from everview._connectors.kafka import client, reader, writer

PARTITIONS = range(4)  # what the mock gives a new topic


class Topic:
    def __init__(self, producer, name=None):
        self.producer, self.name = producer, name or f"t{uuid.uuid4().hex}"
        (broker,) = producer.list_topics(self.name, timeout=30).brokers.values()
        self.servers = f"{broker.host}:{broker.port}"

    def end(self, **options):
        return ev.kafka(self.name, bootstrap_servers=self.servers, **options)

    def send(self, *values, key=None, partition=-1):
        for value in values:
            text = json.dumps(value) if isinstance(value, dict) else value
            self.producer.produce(self.name, text, key, partition)
        assert self.producer.flush(30) == 0

    def consumer(self, group="test"):
        settings = {"group.id": group, "enable.partition.eof": True, "fetch.wait.max.ms": 5}
        return Consumer({"bootstrap.servers": self.servers, "enable.auto.commit": False} | settings)

    def messages(self):
        """Keys and parsed values, in order within each partition."""
        consumer, found, ended = self.consumer(), [], set()
        consumer.assign([TopicPartition(self.name, it, OFFSET_BEGINNING) for it in PARTITIONS])
        while len(ended) < len(PARTITIONS):
            message = consumer.poll(30)
            if message.error():
                ended.add(message.partition())
            else:
                found.append((message.key(), json.loads(message.value() or "null")))
        consumer.close()
        return found


def mock_broker():
    return Producer({"test.mock.num.brokers": 1, "log_level": 0, "linger.ms": 1})


@pytest.fixture(scope="module")
def broker():
    return mock_broker()


@pytest.fixture
def topic(broker):
    return Topic(broker)


def test_every_partition_is_read_once_across_restarts(topic, tmp_path):
    for round in range(3):
        for partition in PARTITIONS:
            topic.send({"n": 4 * round + partition, "tags": ["a"], "x": 0.5}, partition=partition)
        with ev.connect(tmp_path) as db:
            job = db.follow(topic.end())
            job.wait()
            assert sorted(db[topic.name].rows()) == [
                (n, '["a"]', 0.5) for n in range(4 * round + 4)
            ]
            version = db.version
            job.wait()
            assert (job.status.rows, job.status.lag, db.version) == (4, 0, version)


def test_keys_upsert_and_tombstones_delete(db, topic):
    db.sql("CREATE TABLE t (id TEXT PRIMARY KEY, n INT DEFAULT 7)")
    job = db.follow(topic.end(), into="t")
    topic.send({"id": "a", "n": 1}, {"id": "a", "n": 2}, key="a")
    topic.send({"id": "b", "n": 1}, None, key="b")
    topic.send({"id": "c"}, None, {"id": "c"}, key='{"id": "c"}')
    topic.send({"n": 4}, key="12")
    job.wait()
    assert (sorted(db["t"].rows()), job.status.rejected) == ([("12", 4), ("a", 2), ("c", 7)], 0)


def test_bad_messages_are_set_aside(db, topic):
    db.sql("CREATE TABLE t (n INT); CREATE MATERIALIZED VIEW v AS SELECT 6 // n FROM t")
    bad = [b"\xff", b"", b"[1]", b'{"n":1}{"n":1}', {"n": "x"}, {"n": 0}, {"m": 1}, None]
    topic.send({"n": 1}, *bad, {"n": 2}, partition=2)
    job = db.follow(topic.end(), into="t")
    job.wait()
    assert sorted(db["t"].rows()) == [(1,), (2,)]
    errors = job.errors().sort_by("origin").to_pydict()
    assert errors["origin"] == [f"{topic.name}, partition 2, offset {n}" for n in range(1, 9)]
    assert (errors["row"][5], "division by zero" in errors["error"][5]) == ('{"n": 0}', True)
    assert db.follow(topic.end(), into="t").wait() and len(db["t"].rows()) == 2


VALUES = [
    "1",
    "-0.0",
    "1.0",
    "1.25",
    "1.255",
    "1e2",
    "0.1",
    "9007199254740993",
    "1" + "0" * 30,
    "true",
]
VALUES += ['"1"', '"1.25"', '"1234"', '"x"', '""', '"\\ud800"', '"2024-02-29"', '"12:00:00"', "NaN"]
VALUES += ['"2024-02-29T01:02:03Z"', "null", "[1,null]", '["1"]', '{"a":1}', '"1 day"', "1e999"]
VALUES += ['"P1Y2M3DT4H5M6S"', "1709209815250", "-1", '["1234"]', '"AQ=="']
SHAPES = [f'{{"k":1,"x":{value}}}' for value in VALUES]
SHAPES += ['{"k":1}', '{"k":1,"X":1}', '{"x":null}', '{"y":1}', '{"k":1,"k":2}', '{"k":1,"y":[{}]}']
SHAPES += [
    "null",
    " ",
    '{"k":1}}\n{"v":{"k":2}',
    '{"k":1},"w":1',
    '{"k":1},{"k":1}',
    '{"k":1,"_weight":2}',
]


@pytest.mark.parametrize(
    "ty",
    ["INT", "BIGINT DEFAULT 5", "FLOAT", "DOUBLE", "DECIMAL(6,2)", "TEXT", "BOOLEAN", "DATE"]
    + ["TIME", "TIMESTAMP", "TIMESTAMPTZ", "INTERVAL", "JSON", "BLOB", "INT[]", "STRUCT(a INT)"],
)
@pytest.mark.parametrize("format", ["json", "debezium"])
def test_parsing_many_at_once_agrees_with_one_at_a_time(db, ty, format):
    db.sql(f"CREATE TABLE t (k INT, x {ty})")
    spellings = [Spelling(decimals="string"), Spelling("ms", "base64"), Spelling()]
    wrapped = b"%b" if format == "json" else b'{"op":"c","after":%b}'
    taken = 0
    for shape, spelling in itertools.product(SHAPES, spellings if "DEC" in ty else spellings[:2]):
        decoder = Decoder(Target(db["t"]), format, spelling)
        values = [wrapped % b'{"k":0}', wrapped % shape.encode()]
        taken += agree(decoder, [None, None], values) + agree(decoder, [None, None], values[::-1])
    assert taken >= 2


@pytest.mark.parametrize(
    "values",
    [
        [b'{"k":1}{"k":2}', b'{"k":3,"y":{}', b"}"],
        [b'{"k":1}{"k":2}', b'{"k":3,"y":', b"{}}"],
        [b'{"k":1}\n{"k":2,"y":', b"{}}"],
        [b'{"k":1}{"k":2}', b'{"y":"}', b'{"}'],
        [b'{"k":1}{"k":2}', b'{"y":[{}', b"{}]}"],
        [b'{"k":1}{"k":2}', b" "],
        [b'{"k":1} null {"k":2}'],
    ],
)
def test_broken_messages_do_not_add_up_to_whole_ones(db, values):
    db.sql("CREATE TABLE t (k INT)")
    decoder, values = Decoder(Target(db["t"]), "json", Spelling()), [b'{"k":0}', *values]
    assert in_bulk([None] * len(values), values, decoder) is None
    assert agree(decoder, [None] * 2, [b'{"k":0}\n', b'{\n"k":1\n}'])


def agree(decoder, keys, values, start=()):
    """Whether the messages were taken in bulk, which must do what each does in turn."""
    table = decoder.target.table
    if not (bulk := in_bulk(keys, values, decoder)):
        return False
    table.sync(list(start) or table.schema.empty_table())
    try:
        bulk.write(decoder.target)
    except ev.DataError:
        return False
    at_once = bag(table)
    table.sync(list(start) or table.schema.empty_table())
    for key, value in zip(keys, values, strict=True):
        if change := decoder.change(value, key):
            decoder.target.write([change])
    assert at_once == bag(table), values
    return True


@pytest.mark.parametrize("format", ["json", "debezium"])
@pytest.mark.parametrize("envelope", [False, True])
def test_updates_and_deletes_in_bulk_agree_with_one_at_a_time(db, format, envelope):
    db.sql("CREATE TABLE t (k INT PRIMARY KEY, at_time TIMESTAMP, day DATE, price DECIMAL(9,2))")
    decoder = Decoder(Target(db["t"]), format, Spelling(decimals="base64"))
    price = {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "1"}}
    fields = [{"field": "at_time", "name": "io.debezium.time.MicroTimestamp"}]
    schema = {"type": "struct", "fields": [*fields, {"field": "price", **price}]}
    if format == "debezium":
        schema = {"type": "struct", "fields": [{"field": "after", **schema}]}
    chance = random.Random(4)

    def message():
        key = {"k": chance.randrange(4)}
        moment = chance.choice([1, 2, 3, 3000]) * 7 * 10**11
        value = key | {"at_time": moment, "day": chance.randrange(3), "price": "1234"}
        op = chance.choice(["c", "u", "u", "d", None])
        if format == "debezium":
            before = chance.choice([None, key] * 9 + [{"k": 9}, {"k": "1"}, {"K": 0}])
            value = {"op": op, "before": before, "after": None if op == "d" else value}
        value = {"schema": schema, "payload": value} if envelope else value
        return json.dumps(key).encode(), op and json.dumps(value).encode()

    batches = [zip(*(message() for _ in range(6)), strict=True) for _ in range(60)]
    start = [{"k": k} for k in (0, 1, 9)]
    assert sum(agree(decoder, *batch, start) for batch in batches) > 20


def test_debezium_creates_its_table_from_the_schemas(db, topic):
    decimal = {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    fields = [
        {"field": "id", "type": "int32"},
        {"field": "day", "type": "int32", "name": "io.debezium.time.Date"},
        {"field": "price", "type": "bytes", **decimal},
    ]
    schema = {"type": "struct", "fields": [{"field": "after", "type": "struct", "fields": fields}]}
    for id, op in [(1, "r"), (2, "c"), (3, "c"), (1, "u"), (2, "d"), (2, None), (3, None)]:
        after = None if op == "d" else {"id": id, "day": int(op == "u"), "price": "BNI="}
        key = {"schema": {"type": "struct", "fields": fields[:1]}, "payload": {"id": id}}
        payload = {"op": op, "before": None, "after": after}
        topic.send(op and {"schema": schema, "payload": payload}, key=json.dumps(key))
    job = db.follow(topic.end(format="debezium"), into="t")
    job.wait()
    assert (db["t"].rows(), job.status.rejected) == ([(1, date(1970, 1, 2), Decimal("12.34"))], 0)


def test_latest_skips_the_past_and_a_named_group_shows_progress(db, topic):
    topic.send({"n": 1}, partition=0)
    db.sql("CREATE TABLE t (n INT)")
    source = topic.end(auto_offset_reset="latest", group_id="shown")
    with db.follow(source, "t") as job:
        job.wait()
    topic.send({"n": 2}, partition=0)
    with db.follow(source, "t") as job:
        job.wait()
        consumer, deadline = topic.consumer("shown"), time.monotonic() + 120
        while consumer.committed([TopicPartition(topic.name, 0)], timeout=60)[0].offset != 2:
            assert time.monotonic() < deadline  # the job does not wait for the group's answer
        consumer.close()
    assert db["t"].rows() == [(2,)]


def test_latest_keeps_its_start_until_there_is_a_table_and_no_longer(topic, tmp_path):
    def rows_after(statement):
        with ev.connect(tmp_path) as db:
            db.sql(statement)
            db.follow(topic.end(auto_offset_reset="latest"), "t").wait()
            return db["t"].rows() if "t" in db else None

    topic.send({"n": 1})
    assert rows_after("SELECT 1") is rows_after("SELECT 1") is None
    topic.send({"n": 2})
    assert rows_after("SELECT 1") == [(2,)]
    topic.send({"n": 3})
    assert rows_after("DROP TABLE t") is None
    topic.send({"n": 4})
    assert rows_after("SELECT 1") == [(4,)]


def test_latest_keeps_its_start_through_a_failure_before_any_commit(db, topic, monkeypatch):
    def failing(*arguments):
        monkeypatch.undo()
        topic.send({"n": 2})
        raise ConnectionError

    topic.send({"n": 1})
    monkeypatch.setattr(reader.TopicReader, "_write", failing)
    job = db.follow(topic.end(auto_offset_reset="latest"), "t")
    job.wait()
    assert (db["t"].rows(), list(db.offsets)) == ([(2,)], [job.name, f"tables of {job.name}"])


def overflow(topic):
    """The mock keeps 5 MB of a partition."""
    for _ in range(8):
        topic.send({"n": 0, "padding": "x" * 900_000}, partition=0)


def test_messages_that_were_deleted_unread_stop_the_job(db, topic):
    topic.send({"n": 1}, partition=0)
    with db.follow(topic.end(), "t") as job:
        job.wait()
    overflow(topic)
    with pytest.raises(ev.DataError, match="(?s)no longer has the next message.*earliest"):
        db.follow(topic.end(), "t").wait()
    db.follow(topic.end(auto_offset_reset="earliest"), "t").wait()
    assert 1 < len(db["t"].rows()) < 9


def test_the_offsets_of_another_cluster_are_not_used(db, topic):
    topic.send({"n": 1})
    db.follow(topic.end(), "t").wait()
    other = Topic(mock_broker(), topic.name)
    with pytest.raises(ev.PlanError, match="another cluster"):
        db.follow(ev.kafka(topic.name, other.servers), "t").wait()


def test_a_topic_is_waited_for(db, topic):
    job = db.follow(ev.kafka("later", topic.servers))
    deadline = time.monotonic() + 120
    while job.status.error != 'topic "later" does not exist yet':
        assert not job.wait(0.05) and time.monotonic() < deadline
    Topic(topic.producer, "later").send({"n": 1})
    assert job.wait() and db["later"].rows() == [(1,)]


def test_a_partition_that_is_added_is_read_from_its_start(db, topic, monkeypatch):
    """The mock cannot add one, so one is hidden at first."""
    layout, shown = client.Client.layout, [3]

    def partial_layout(self, *patience):
        cluster, partitions = layout(self, *patience)
        return cluster, partitions[: shown[0]]

    monkeypatch.setattr(client.Client, "layout", partial_layout)
    monkeypatch.setattr(reader, "LAYOUT_SECONDS", 0.05)
    for partition in PARTITIONS:
        topic.send({"n": partition}, partition=partition)
    db.follow(topic.end(), "t").wait()
    feed = db.create_view("v", "FROM t").subscribe(snapshot=False)
    shown[0] = 4
    assert feed.poll(30).to_pylist() == [{"n": 3, "_weight": 1}]


def test_a_broker_that_never_answers_does_not_hold_up_a_stop(db, monkeypatch):
    monkeypatch.setattr(client, "REQUEST_SECONDS", 10**6)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        job = db.follow(ev.kafka("t", f"127.0.0.1:{silent.getsockname()[1]}"))
        with silent.accept()[0]:
            job.stop()
    assert job.status.state == "stopped"


def test_a_broker_that_is_down_is_retried_and_no_password_shows(db, caplog):
    caplog.set_level(logging.DEBUG, "everview")
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        login = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN", "debug": "all"}
        servers = f"127.0.0.1:{unheard.getsockname()[1]}"
        source = ev.kafka("t", servers, sasl_username="me", sasl_password="hunter2", **login)
        with db.follow(source) as job:
            while job.status.state == "starting":
                assert not job.wait(0.05)
            assert (job.status.state, "refused" in job.status.error) == ("retrying", True)
            shown = f"{source} {job} {job.status} {db.offsets}"
    assert "refused" in caplog.text and "hunter2" not in shown + caplog.text


def test_wrong_arguments(db, topic, monkeypatch):
    with pytest.raises(ev.PlanError, match="needs bootstrap_servers"):
        ev.kafka("t")
    with pytest.raises(ev.PlanError, match="format='avro' is not"):
        topic.end(format="avro")
    with pytest.raises(ev.Error, match="No such configuration property.*no.such"):
        db.follow(topic.end(no_such=1)).wait()
    with pytest.raises(ev.PlanError, match='the key "b" is not a column'):
        db.publish(db.create_view("v", "SELECT 1 AS a"), topic.end(key="b")).wait()
    with pytest.raises(ev.PlanError, match='BLOB within column "a"'):
        db.publish(db.create_view("v", "SELECT ['x'::BLOB] AS a"), topic.end()).wait()
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    with pytest.raises(ev.PlanError, match=r"everview\[kafka\]"):
        topic.end()


SINKS = pytest.mark.parametrize(
    "options",
    [{"format": format, "key": key} for format in ("json", "debezium") for key in (None, "k")],
    ids=str,
)


def test_the_messages_of_a_sink(db, broker):
    table = db.create_table("t", {"k": [1], "s": ['"a"']})
    view = db.create_view("v", "FROM t")
    weights, upserts, events = topics = [Topic(broker) for _ in range(3)]
    sinks = [weights.end(), upserts.end(key="k"), events.end(key="k", format="debezium")]
    jobs = [db.publish(view, sink) for sink in sinks]
    for statement in ["SELECT 1", "UPDATE t SET s = 'b'", f"DELETE FROM {table.name}"]:
        db.sql(statement)
        assert all(job.wait() for job in jobs)
    old, new = {"k": 1, "s": '"a"'}, {"k": 1, "s": "b"}
    weights, upserts, events = (each.messages() for each in topics)
    assert sorted((it for _, it in weights), key=lambda it: it["s"]) == [
        row | {"_weight": weight} for row in (old, new) for weight in (1, -1)
    ]
    assert upserts == [(b'{"k":1}', value) for value in (old, new, None)]
    assert [it and (it["op"], it["before"], it["after"]) for _, it in events] == [
        ("c", None, old),
        ("u", old, new),
        ("d", new, None),
        None,
    ]


def replica(topic, options, columns="k INT, n BIGINT"):
    with ev.connect() as db:
        db.sql(f"CREATE TABLE r ({columns}{', PRIMARY KEY (k)' if options['key'] else ''})")
        job = db.follow(topic.end(**options), "r")
        job.wait()
        assert job.errors().to_pylist() == []
        return Counter(map(repr, db["r"].rows()))


def bag(view):
    return Counter(map(repr, view.rows()))


@SINKS
def test_every_type_comes_back_as_it_left(db, topic, options):
    columns = """k INT, f FLOAT, g DOUBLE, d DECIMAL(38,2), s TEXT, b BLOB, day DATE, t TIME,
        ts TIMESTAMP, tz TIMESTAMPTZ, i INTERVAL, j JSON, u UUID, l TEXT[], r STRUCT(a DATE),
        m MAP(TEXT, INT), "a ""b" BOOLEAN"""
    db.sql(f"""
        CREATE TABLE t ({columns});
        INSERT INTO t (k) VALUES (0);
        INSERT INTO t (k, g, j) VALUES (2, 1e300, '"text"');
        INSERT INTO t VALUES (1, 0.1, 'nan', 123456789012345678901234567890.12, 'é,"_weight":1}}',
            '\\xFF'::BLOB, '2024-02-29', '01:02:03.5', '1969-01-01 00:00:00.000001',
            '2024-01-01 00:00:00+02', '1 month 2 days 3 seconds', '{{"a":[1.5]}}',
            '123e4567-e89b-12d3-a456-426614174000', ['x', NULL], {{'a': DATE '2020-01-01'}},
            MAP {{'x': 1}}, true)""")
    db.publish(view := db.create_view("v", "FROM t"), topic.end(**options)).wait()
    assert replica(topic, options, columns) == bag(view)
    assert '"g": "NaN"' in json.dumps([value for _, value in topic.messages()])


@SINKS
def test_a_sink_resumes_and_another_database_sends_only_the_difference(topic, tmp_path, options):
    for rows, path in [([1, 2], "a"), ([2, 3], "a"), ([3, 4], "b")]:
        sent = len(topic.messages())
        with ev.connect(tmp_path / path) as db:
            db.create_table("t", {"k": rows, "n": rows}, replace=True)
            job = db.publish(view := db.create_view("v", "FROM t"), topic.end(**options))
            job.wait()
            assert replica(topic, options) == bag(view)
        assert len([value for key, value in topic.messages() if value or key]) - sent in (2, 3)


@SINKS
def test_a_delivery_that_is_cut_short_is_made_good(db, topic, options, monkeypatch):
    table = db.create_table("t", {"k": [1, 2, 3], "n": [0, 0, 0]})
    job = db.publish(view := db.create_view("v", "FROM t"), topic.end(**options))
    job.wait()
    produce, allowed = writer.TopicWriter._produce, iter([True, True, False])

    def failing(self, *arguments):
        if not next(allowed, True):
            self._producer.flush()
            table.sync({"k": [1, 2, 3], "n": [0, 0, 0]})  # so no later change covers the gap
            raise ConnectionError
        produce(self, *arguments)

    monkeypatch.setattr(writer.TopicWriter, "_produce", failing)
    table.sync({"k": [2, 3, 4], "n": [1, 1, 1]})
    job.wait()
    assert (next(allowed, None), replica(topic, options)) == (None, bag(view))


def test_a_reset_leaves_the_messages_of_others_alone(db, topic):
    topic.send({"k": 9}, key='{"k":9}')
    db.publish(db.create_view("v", "SELECT 1 AS k"), topic.end(key="k")).wait()
    assert sorted(value["k"] for _, value in topic.messages()) == [1, 9]
    with pytest.raises(ev.DataError, match="another format or use of keys"):
        db.publish("v", topic.end()).wait()


@pytest.mark.parametrize("partitions", [(0, 3), (3, 0)])
def test_a_reset_knows_the_last_message_of_a_key_that_has_moved(db, topic, partitions):
    for n, partition in enumerate(partitions, 1):
        row, marked = f'{{"k":1,"n":{n}}}', {"everview": "json"}
        topic.producer.produce(topic.name, row, '{"k":1}', partition, headers=marked, timestamp=n)
    topic.send()
    db.publish(db.create_view("v", "SELECT 1 AS k, 1 AS n"), topic.end(key="k")).wait()
    assert sorted(value["n"] for _, value in topic.messages()) == [1, 1, 2]


def test_weights_are_not_guessed_once_the_start_of_the_topic_is_gone(db, topic):
    with ev.connect() as first:
        first.publish(first.create_view("v", "SELECT 1 AS k"), topic.end()).wait()
    overflow(topic)
    with pytest.raises(ev.DataError, match="first messages have been deleted"):
        db.publish(db.create_view("v", "SELECT 1 AS k"), topic.end()).wait()


def test_a_row_that_is_too_large_stops_a_sink(db, topic):
    with pytest.raises(ev.Error, match="too large"):
        db.publish(db.create_view("v", "SELECT repeat('x', 2000000) AS s"), topic.end()).wait()


PIPELINE = """
import sys, everview as ev
path, servers, source, weights, upserts = sys.argv[1:]
db = ev.connect(path)
db.sql("CREATE TABLE IF NOT EXISTS t (n INT)")
view = db.create_view("v", "SELECT n % 50 AS k, sum(n) AS n FROM t GROUP BY 1")
jobs = [db.follow(ev.kafka(source, servers), "t"), db.publish(view, ev.kafka(weights, servers))]
jobs.append(db.publish(view, ev.kafka(upserts, servers, key="k")))
print(all(job.wait() for job in jobs), flush=True)
input()
"""


def test_kills_lose_and_repeat_nothing(broker, tmp_path):
    source, weights, upserts = topics = [Topic(broker) for _ in range(3)]
    command = [
        sys.executable,
        "-c",
        PIPELINE,
        tmp_path,
        source.servers,
        *(it.name for it in topics),
    ]
    chance, count = random.Random(3), 0
    for rounds in [*(chance.randrange(5, 40) for _ in range(4)), 0]:
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
            assert child.stdout.readline() == b"True\n"
            for _ in range(rounds):
                source.send(*({"n": n} for n in range(count, count + 60)))
                count += 60
                time.sleep(0.01)
            child.kill()
    with ev.connect(tmp_path) as db:
        assert sorted(db["t"].rows()) == [(n,) for n in range(count)]
        assert replica(weights, {"key": None}) == replica(upserts, {"key": "k"}) == bag(db["v"])
