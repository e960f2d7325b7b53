"""Reads every partition of a topic, from the offsets that were committed with the rows."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from confluent_kafka import OFFSET_BEGINNING

from everview._connectors.ends import Batch, Following, Reader
from everview._connectors.events.changes import Target
from everview._connectors.events.columnar import in_bulk
from everview._connectors.events.decoding import Decoder
from everview._connectors.events.inference import inferred
from everview._connectors.intake import Intake
from everview._connectors.kafka.client import Client
from everview._connectors.kafka.fetcher import Chunk, Fetcher
from everview._errors import DataError, PlanError

if TYPE_CHECKING:
    from everview._connectors.kafka import Kafka

LAYOUT_SECONDS = 10.0
"""How often it looks for new partitions."""


class TopicReader(Reader):
    def __init__(self, kafka: Kafka, following: Following) -> None:
        assert following.into is not None
        self._kafka, self._table = kafka, following.into
        self._client = Client(kafka, "everview", {})
        self._offsets: dict[int, int] = {}
        self._position, self._memory = following.position, following.memory
        # A position counts only while its table exists, so until then the start is stored apart.
        self._start_key = f"{following.job} from"
        self._start: str | None = None
        with self._client.closed_on_failure():
            self._cluster, partitions = self._client.connect(following.check_stop)
            if following.position is not None:
                self._memory.pop("start", None)
                self._resume(following.position, following.job)
            elif kafka.settings.get("auto.offset.reset") in ("latest", "largest", "end"):
                self._begin_at_ends(following, partitions)
            self._assign_new(partitions)
        self._fetcher = Fetcher(self._client)

    def _begin_at_ends(self, following: Following, partitions: list[int]) -> None:
        """Where the topic ended at the first opening, however many have come before a row has."""
        offsets = following.db.offsets
        stored = offsets.get(self._start_key) if following.job in offsets else None
        ends = self._client.ends(partitions)
        self._start = stored or self._memory.setdefault("start", self._position_at(ends))
        self._resume(self._start, following.job)

    def _position_at(self, offsets: dict[int, int]) -> str:
        return json.dumps({"cluster": self._cluster, "offsets": offsets})

    def _resume(self, position: str, job: str) -> None:
        stored = json.loads(position)
        if stored["cluster"] != self._cluster:
            raise PlanError(
                f'table "{self._table}" was fed from a topic of that name in another cluster\n'
                f'hint: To read this one too, give a group_id, or remove the offset "{job}".'
            )
        self._assign(_offsets_in(position))

    def _assign(self, offsets: dict[int, int]) -> None:
        self._client.consumer.incremental_assign(self._client.places(offsets))
        self._offsets |= offsets

    def _assign_new(self, partitions: list[int]) -> None:
        if new := [each for each in partitions if each not in self._offsets]:
            starts = self._client.starts(new)
            self._assign(dict.fromkeys(new, OFFSET_BEGINNING))  # retention may move it meanwhile
            self._offsets |= starts
        self._next_look = time.monotonic() + LAYOUT_SECONDS

    def read(self, timeout: float) -> Batch | None:
        self._measure_lag()
        if time.monotonic() > self._next_look:
            self._assign_new(self._client.layout()[1])
        if self._start and self._position is None:
            chunks = []  # the start is committed first, as a batch may fail
        else:
            self._memory.pop("start", None)
            chunks = self._fetcher.take(timeout)
        for chunk in chunks:
            self._offsets |= chunk.reached
        position = self._position_at(self._offsets)
        if position == self._position and not any(chunk.values for chunk in chunks):
            return None
        self._position = position
        return Batch(position, lambda intake: self._write(intake, chunks))

    def _measure_lag(self) -> None:
        consumer = self._client.consumer
        places = self._client.places(self._offsets)
        ends = [consumer.get_watermark_offsets(each, cached=True)[1] for each in places]
        if min(ends, default=0) >= 0:
            self.lag = sum(max(0, end - at.offset) for end, at in zip(ends, places, strict=True))

    def goal(self) -> Callable[[], bool]:
        self._assign_new(self._client.layout()[1])
        ends = self._client.ends(list(self._offsets))

        def is_met() -> bool:
            self._measure_lag()
            return all(self._offsets[partition] >= end for partition, end in ends.items())

        return is_met

    def acknowledge(self, position: str) -> None:
        """Shows a named group's progress to Kafka's tools. It is never read back."""
        if "group.id" in self._kafka.settings:
            self._client.consumer.commit(offsets=self._client.places(_offsets_in(position)))

    def close(self) -> None:
        self._fetcher.close()
        self._client.consumer.close()

    def _write(self, intake: Intake, chunks: list[Chunk]) -> None:
        has_table = self._table in intake.db or self._create(intake, chunks)
        start = None if has_table else self._start
        if intake.db.offsets.get(self._start_key) != start:
            with intake.db.transaction(offsets={self._start_key: start}):
                pass
        if not has_table:
            return
        target = Target(intake.db.table(self._table))
        decoder = Decoder(target, self._kafka.format, self._kafka.spelling)
        for chunk in chunks:
            bulk = in_bulk(chunk.keys, chunk.values, decoder)
            if not (bulk and intake.attempt(len(chunk.values), partial(bulk.write, target))):
                self._write_each(intake, chunk, decoder)

    def _create(self, intake: Intake, chunks: list[Chunk]) -> bool:
        messages = (each for it in chunks for each in zip(it.keys, it.values, strict=True))
        schema, key = inferred(messages, self._kafka.format)
        if schema.names:
            intake.create(self._table, schema, self._kafka.unique_key or key)
            return True
        for chunk in chunks:
            for place in range(len(chunk.values)):
                self._reject(intake, chunk, place, "the message has no row to create a table from")
        return False

    def _write_each(self, intake: Intake, chunk: Chunk, decoder: Decoder) -> None:
        changes, places = [], []
        for place, (key, value) in enumerate(zip(chunk.keys, chunk.values, strict=True)):
            try:
                if change := decoder.change(value, key):
                    changes.append(change)
                    places.append(place)
            except DataError as error:
                self._reject(intake, chunk, place, str(error))
        refused = intake.sift(len(changes), lambda at, end: decoder.target.write(changes[at:end]))
        for index, refusal in refused:
            self._reject(intake, chunk, places[index], refusal)

    def _reject(self, intake: Intake, chunk: Chunk, place: int, error: str) -> None:
        partition, value = chunk.partitions[place], chunk.values[place]
        origin = f"{self._kafka.topic}, partition {partition}, offset {chunk.offsets[place]}"
        intake.reject(origin, None if value is None else value.decode(errors="replace"), error)


def _offsets_in(position: str) -> dict[int, int]:
    return {int(partition): at for partition, at in json.loads(position)["offsets"].items()}
