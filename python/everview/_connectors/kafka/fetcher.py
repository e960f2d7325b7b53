"""Takes messages from the client on a thread of its own, while earlier ones are parsed and written.

Taking them costs about as much as all the rest, which is done mostly without the GIL. The client
lets one thread in at a time, and not in turn, so the thread works only when asked and never waits.
"""

from __future__ import annotations

import queue
import threading
from typing import Any, NamedTuple

from confluent_kafka import Message

from everview._connectors.kafka.client import CHUNK, Client

MOST_MESSAGES, MOST_BYTES = 100_000, 64_000_000


class Chunk(NamedTuple):
    """Messages, by column. The client's own objects would keep the garbage collector busy."""

    keys: list[Any]
    values: list[Any]
    partitions: list[Any]
    offsets: list[Any]
    reached: dict[int, int]
    """The next offset of each partition that it has moved."""


class Fetcher:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._requests: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[list[Chunk] | Exception] = queue.SimpleQueue()
        self._is_asked = False
        self._thread = threading.Thread(target=self._run, name="everview kafka", daemon=True)
        self._thread.start()

    def take(self, timeout: float) -> list[Chunk]:
        """All that has arrived, up to a size. Under load, the thread then takes what follows."""
        chunks = self._answers.get() if self._is_asked else []
        self._is_asked = False
        if isinstance(chunks, Exception):
            raise chunks
        chunks = chunks or self._chunks(timeout)
        if sum(len(chunk.values) for chunk in chunks) >= CHUNK // 10:
            self._is_asked = True
            self._requests.put(True)
        return chunks

    def close(self) -> None:
        self._requests.put(False)
        self._thread.join()

    def _run(self) -> None:
        while self._requests.get():
            try:
                self._answers.put(self._chunks(0))
            except Exception as error:
                self._answers.put(error)

    def _chunks(self, timeout: float) -> list[Chunk]:
        chunks: list[Chunk] = []
        count = size = 0
        while count < MOST_MESSAGES and size < MOST_BYTES:
            reached: dict[int, int] = {}
            messages = self._client.take(0 if chunks else timeout, reached)
            if not reached:
                break
            parts: Any = (Message.key, Message.value, Message.partition, Message.offset)
            keys, values, partitions, offsets = (list(map(it, messages)) for it in parts)
            chunks.append(Chunk(keys, values, partitions, offsets, reached))
            count += len(values)
            size += sum(map(len, filter(None, values)))
            if len(values) < CHUNK // 10:
                break  # or a trickle would keep it here
        return chunks
