"""How fast a topic is followed, beside the bare client taking the same messages and dropping them.

The broker is librdkafka's mock, in a process of its own. Each time runs from connecting until the
last message has been taken or, for everview, committed to a table with a view on it.
"""

import json
import multiprocessing
import tempfile
import time
from functools import partial
from multiprocessing.connection import Connection

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from measure import command_line, in_turns, report, scaled

import everview as ev
from everview._connectors.kafka.client import CHUNK, FETCHING

COLUMNS = "id BIGINT, shop VARCHAR, amount DOUBLE, at_time TIMESTAMP"
PATIENCE = 600
"""Seconds, after which messages are taken to be lost, as the mock drops what it has no room for."""


def serve(pipe: Connection, count: int) -> None:
    # The mock keeps 5 MB of each of four partitions, so the messages are compressed.
    settings = {"test.mock.num.brokers": 1, "compression.type": "zstd", "log_level": 0}
    producer = Producer(settings | {"linger.ms": 100, "queue.buffering.max.messages": 0})
    for id in range(count):
        at = f"2025-01-01T12:{id // 60 % 60:02}:{id % 60:02}"
        row = {"id": id, "shop": f"shop {id % 100}", "amount": id % 997 / 4, "at_time": at}
        producer.produce("json", json.dumps(row), partition=id % 4)
        if id < count // 2:
            event = {"before": None, "after": row, "op": "c", "source": {"table": "sales"}}
            producer.produce("debezium", json.dumps(event), partition=id % 4)
    assert producer.flush(PATIENCE) == 0
    (broker,) = producer.list_topics(timeout=PATIENCE).brokers.values()
    pipe.send(f"{broker.host}:{broker.port}")
    pipe.recv()


def bare(servers: str, topic: str, count: int, in_batches: bool) -> float:
    started = time.perf_counter()
    settings = {"bootstrap.servers": servers, "group.id": "bare", "enable.auto.commit": False}
    consumer = Consumer(settings | FETCHING)
    partitions = consumer.list_topics(topic, timeout=PATIENCE).topics[topic].partitions
    consumer.assign([TopicPartition(topic, each, OFFSET_BEGINNING) for each in partitions])
    while count:
        messages = consumer.consume(min(CHUNK, count), 30) if in_batches else [consumer.poll(30)]
        assert messages and messages[0] is not None, f"{count} messages never came"
        count -= len([message.value() for message in messages if not message.error()])
    elapsed = time.perf_counter() - started
    consumer.close()
    return elapsed


def followed(servers: str, topic: str, count: int, key: str) -> float:
    with tempfile.TemporaryDirectory() as folder, ev.connect(folder) as db:
        db.sql(f"CREATE TABLE sales ({COLUMNS}{key})")
        view = db.create_view(
            "totals", "SELECT shop, count(*) AS n, sum(amount) FROM sales GROUP BY 1"
        )
        started = time.perf_counter()
        job = db.follow(ev.kafka(topic, servers, format=topic), into="sales")
        is_done = job.wait(PATIENCE)
        elapsed = time.perf_counter() - started
        assert is_done, job.status
        assert sum(view.to_arrow()["n"].to_pylist()) == count
    return elapsed


def main() -> None:
    scale = command_line(__doc__).parse_args().scale
    messages = scaled(1_000_000, scale, at_least=4)
    ours, theirs = multiprocessing.Pipe()
    broker = multiprocessing.Process(target=serve, args=(theirs, messages), daemon=True)
    broker.start()
    theirs.close()  # so that a broker which dies ends the wait for it
    servers = ours.recv()
    for topic, count in [("json", messages), ("debezium", messages // 2)]:
        followed(servers, topic, count, "")  # imports are no part of the rate
        batches, singly, plain, keyed = in_turns(
            partial(bare, servers, topic, count, True),
            partial(bare, servers, topic, count, False),
            partial(followed, servers, topic, count, ""),
            partial(followed, servers, topic, count, ", PRIMARY KEY (id)"),
            rounds=scaled(3, scale),
        )
        best = min(batches, singly)
        report(f"{topic}: bare client, consume(), messages a second", count / batches)
        report(f"{topic}: bare client, poll(), messages a second", count / singly)
        report(f"{topic}: followed, messages a second", count / plain)
        report(f"{topic}: share of the better bare rate", best / plain, at_least=0.5)
        report(f"{topic}: the same, with a primary key", best / keyed, at_least=0.5)
    ours.send(None)
    broker.join()


if __name__ == "__main__":
    main()
