"""The Ray actor that runs a worker, for one database after another."""

import threading
from collections.abc import Sequence
from functools import partial
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from everview._cluster import Messages
from everview._errors import StorageError
from everview._everview import Worker

_SECONDS_TO_FINISH = 1


class Shard:
    """Messages name the link that they belong to, so a late one never meets its successor."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._link: int | None = None
        self._worker: Worker | None = None
        self._peers: list[Any] = []
        self._running = 0

    def serve(self, link: int, peers: Sequence[Any], workers_here: int) -> None:
        """Becomes a worker of `link`, or learns its new peers."""
        with self._changed:
            if link != self._link or self._worker is None:
                self._link, self._peers = link, []
                self._worker = Worker(partial(_post, link, self._peers))
            self._peers[:] = peers
            self._worker.share_machine(workers_here)

    def handle(self, link: int, message: bytes) -> bytes | None:
        with self._changed:
            if link != self._link or (worker := self._worker) is None:
                return None
            self._running += 1
        try:
            return worker.handle(message)
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()

    def retire(self) -> bool:
        """Frees the worker. Tells whether all its work has ended, so that another may follow."""
        with self._changed:
            self._link, self._worker, self._peers = None, None, []
            return self._changed.wait_for(lambda: not self._running, _SECONDS_TO_FINISH)


# Ray must never repeat a message, nor bring back an actor without its state.
Actor: Any = ray.remote(
    num_cpus=0,
    max_concurrency=2 * Worker.MOST_REQUESTS,
    max_restarts=0,
    max_task_retries=0,
    enable_task_events=False,
)(Shard)


def reply_of(call: Any) -> bytes | None:
    """Waits for a call of `handle`. There is no reply if the actor or the message was lost."""
    try:
        reply: bytes | None = ray.get(call)
    except RayError as error:
        if isinstance(error, RayTaskError) and not isinstance(error.cause, RayError):
            raise StorageError(f"a worker failed: {error.cause}") from error
        return None
    return reply


def _post(link: int, peers: Sequence[Any], messages: Messages) -> bool:
    calls = [peers[rank].handle.remote(link, message) for rank, message in messages]
    return all(reply_of(call) is not None for call in calls)
