"""Keeps a topic's messages adding up to a view.

Once a delivery has been acknowledged, its position is committed as the metadata of a consumer
group's offsets, which are the topic's ends. So whatever of ours lies past those offsets is part of
a delivery that was cut short, and can be made good.
"""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import pyarrow as pa
from confluent_kafka import KafkaError, KafkaException, Message, Producer

from everview._connectors.ends import Publishing, Writer
from everview._connectors.kafka.client import REQUEST_SECONDS, Client, checked
from everview._connectors.kafka.messages import event, require_spellable, row_in, texts, weighted
from everview._errors import DataError

if TYPE_CHECKING:
    from everview._connectors.kafka import Kafka

_HEADER = "everview"
"""Marks our messages, with their format. Those of other producers are left alone."""
_PATIENCE = 0.1

Held = tuple[str | None, str | None, int]
"""A message's key, its row or None for a tombstone, and its weight."""


class TopicWriter(Writer):
    def __init__(self, kafka: Kafka, publishing: Publishing) -> None:
        require_spellable(publishing.schema)
        self._kafka, self._view, self._key = kafka, publishing.view, kafka.unique_key
        self._check_stop = publishing.check_stop
        self._headers: dict[str, str | bytes | None] = {_HEADER: kafka.format.encode()}
        self._failure: KafkaError | None = None
        reading = {"auto.offset.reset": "error", "allow.auto.create.topics": True}
        self._client = Client(kafka, f"everview.{kafka.topic}", reading)
        with self._client.closed_on_failure():
            _, self._partitions = self._client.connect(self._check_stop)
            # Java's partitioner, so that a key lies where other producers would put it.
            defaults = {"partitioner": "murmur2_random", "message.timeout.ms": 60_000}
            required = {"enable.idempotence": True, "delivery.report.only.error": True}
            self._producer = Producer(
                defaults | self._client.settings() | required | {"on_delivery": self._note}
            )

    def position(self) -> str | None:
        asked = self._client.places(dict.fromkeys(self._partitions, 0))
        committed = checked(self._client.consumer.committed(asked, timeout=REQUEST_SECONDS))
        committed = [each for each in committed if each.offset >= 0]
        marks = {each.metadata for each in committed}
        if len(marks) != 1:
            return None
        position, _, form = str(marks.pop()).partition(" ")
        starts, ends = self._client.starts(self._partitions), self._client.ends(self._partitions)
        offsets = starts | {each.partition: each.offset for each in committed}
        if form != self._form() or any(not starts[p] <= at <= ends[p] for p, at in offsets.items()):
            return None
        if stray := list(self._read_back(offsets)):
            if self._key:
                return None  # the rows that they replaced lie further back
            self._send_weighted(_negated(stray).items())
            self._commit(position)
        return position

    def reset(self, rows: Iterator[pa.Table], position: str) -> None:
        starts = self._client.starts(self._partitions)
        if not self._key and any(starts.values()):
            raise DataError(
                f'cannot tell which rows the readers of topic "{self._kafka.topic}" hold, as its '
                "first messages have been deleted\nhint: Publish to a new topic, or give a key."
            )
        held = self._read_back(starts)
        parts = (part.append_column("_weight", pa.repeat(1, len(part))) for part in rows)
        wanted = (each for part in parts for each in self._texts(part))
        if self._key:
            old = {key: row for key, row, _ in held if key is not None}
            for key, row, _ in wanted:
                self._send_keyed(key, old.pop(key or "", None), row)
            for key, gone in old.items():
                self._send_keyed(key, gone, None)
        else:
            difference = _negated(held)
            difference.update(row for _, row, _ in wanted)
            self._send_weighted(difference.items())
        self._commit(position)

    def send(self, change: pa.Table, position: str) -> None:
        if self._key:
            pairs: dict[str | None, list[str | None]] = {}
            for key, row, weight in self._texts(change):
                pairs.setdefault(key, [None, None])[weight > 0] = row
            for key, (before, after) in pairs.items():
                self._send_keyed(key, before, after)
        else:
            self._send_weighted((row, weight) for _, row, weight in self._texts(change))
        self._commit(position)

    def close(self) -> None:
        self._producer.purge(in_flight=False)
        self._producer.flush(1)
        self._client.consumer.close()

    def _texts(self, change: pa.Table) -> Iterator[tuple[str | None, str, int]]:
        return texts(change, self._key, self._kafka.format)

    def _form(self) -> str:
        return f"{self._kafka.format} {zlib.crc32(repr(self._key).lower().encode())}"

    def _send_keyed(self, key: str | None, before: str | None, after: str | None) -> None:
        if before == after:
            return
        if self._kafka.format == "debezium":
            self._produce(event(self._view, before, after), key)
        elif after is not None:
            self._produce(after, key)
        if after is None:
            self._produce(None, key)

    def _send_weighted(self, rows: Iterable[tuple[str, int]]) -> None:
        for row, weight in sorted(rows, key=lambda each: each[1] > 0):
            # A row's removal must follow its arrival, so both go to one partition.
            partition = self._partitions[zlib.crc32(row.encode()) % len(self._partitions)]
            if self._kafka.format == "debezium":
                value = event(self._view, *((None, row) if weight > 0 else (row, None)))
                for _ in range(abs(weight)):
                    self._produce(value, None, partition)
            elif weight:
                self._produce(weighted(row, weight), None, partition)

    def _produce(self, value: str | None, key: str | None, partition: int = -1) -> None:
        while True:
            try:
                self._producer.produce(
                    self._kafka.topic, value, key, partition, headers=self._headers
                )
                return
            except BufferError:
                self._producer.poll(_PATIENCE)
                self._require_sound()

    def _commit(self, position: str) -> None:
        while self._producer.flush(_PATIENCE):
            self._require_sound()
        if self._failure:
            raise KafkaException(self._failure)
        _, self._partitions = self._client.layout()
        ends = self._client.places(
            self._client.ends(self._partitions), f"{position} {self._form()}"
        )
        checked(self._client.consumer.commit(offsets=ends, asynchronous=False))

    def _note(self, error: KafkaError | None, _: Message) -> None:
        self._failure = self._failure or error

    def _require_sound(self) -> None:
        self._check_stop()
        self._client.require_sound()
        if self._failure:
            raise KafkaException(self._failure)

    def _read_back(self, starts: dict[int, int]) -> Iterator[Held]:
        """Our messages from `starts` to the present end."""
        ends = self._client.ends(self._partitions)
        offsets = {partition: at for partition, at in starts.items() if at < ends[partition]}
        self._client.consumer.assign(self._client.places(offsets))
        latest: dict[bytes | None, tuple[int | None, int]] = {}
        while any(at < ends[partition] for partition, at in offsets.items()):
            self._check_stop()
            for message in self._client.take(_PATIENCE, offsets):
                if not (format := dict(message.headers() or ()).get(_HEADER)):
                    continue
                if self._key:
                    # Once partitions have been added, only its time tells a key's last message.
                    place = message.partition(), message.timestamp()[1]
                    partition, sent = latest.get(message.key(), place)
                    if partition != place[0] and sent > place[1]:
                        continue
                    latest[message.key()] = place
                yield self._held(message, format)
        self._client.consumer.unassign()

    def _held(self, message: Message, format: object) -> Held:
        key, value = message.key(), message.value()
        if format != self._headers[_HEADER] or (key is None) == bool(self._key):
            raise DataError(
                f'topic "{self._kafka.topic}" was published with another format or use of keys\n'
                "hint: Publish to a new topic."
            )
        name = None if key is None else key.decode()
        if value is None:
            return name, None, 0
        row, weight = row_in(value.decode(), self._kafka.format)
        return name, None if self._key and weight < 0 else row, weight


def _negated(messages: Iterable[Held]) -> Counter[str]:
    total: Counter[str] = Counter()
    for _, row, weight in messages:
        if row is not None:
            total[row] -= weight
            if not total[row]:
                del total[row]
    return total
