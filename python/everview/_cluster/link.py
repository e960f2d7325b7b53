"""The driver's way to workers that are Ray actors."""

import itertools
import threading
from collections import Counter
from typing import Any, NamedTuple

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from everview._cluster import Messages
from everview._cluster.actor import Actor, reply_of
from everview._cluster.runtime import Runtime
from everview._errors import LimitError, StorageError

_MOST_WORKERS_FOR_A_CORE = 8
_ATTEMPTS_TO_START = 4
_SECONDS_TO_START = 120
_SECONDS_TO_RETIRE = 5

_numbers = itertools.count()


class _Placed(NamedTuple):
    actor: Any
    node: str


class RayLink:
    """It takes actors on first use, as a `connect` that shares an open database needs none."""

    def __init__(self, runtime: Runtime, workers: int | None) -> None:
        cores = runtime.cores()
        total = max(int(sum(cores.values())), 1)
        self.workers = workers or (total if runtime.address == "local" else len(cores))
        if self.workers > total * _MOST_WORKERS_FOR_A_CORE:
            raise LimitError(
                f"cannot run {workers} workers on a cluster of {total} cores\n"
                f"detail: The limit is {_MOST_WORKERS_FOR_A_CORE} for each core."
            )
        self._runtime, self._number = runtime, next(_numbers)
        self._changing = threading.RLock()
        self._placed: dict[int, _Placed] = {}
        self._actors: list[Any] = []
        """By rank, once all have answered."""
        self._is_closed = False

    def send(self, messages: Messages) -> "_Replies":
        self._runtime.require_live()
        actors = self._actors or self._started()
        calls = {actors[rank].handle.remote(self._number, it): rank for rank, it in messages}
        return _Replies(self._runtime, calls)

    def restart(self) -> None:
        with self._changing:
            for _ in range(_ATTEMPTS_TO_START):
                if self._is_closed:
                    raise StorageError("the workers of the database have been ended")
                self._runtime.require_live()
                self._fill_places()
                if (failure := self._introduce()) is None:
                    return
        raise StorageError(
            f"cannot start a worker: {failure}\n"
            "hint: Every node needs the same releases of Python, Ray and everview."
        ) from failure

    def close(self) -> None:
        self._is_closed = True
        if not self._runtime.is_live():
            return
        with self._changing:
            placed, self._placed, self._actors = list(self._placed.values()), {}, []
        for each, call in [(each, each.actor.retire.remote()) for each in placed]:
            try:
                is_idle = ray.get(call, timeout=_SECONDS_TO_RETIRE)
            except RayError:
                is_idle = False
            if is_idle:
                self._runtime.idle_actors.append(each)
            else:
                ray.kill(each.actor)

    def _started(self) -> list[Any]:
        with self._changing:
            if not self._actors:
                self.restart()
            return self._actors

    def _fill_places(self) -> None:
        """Gives each rank that has none an actor, on the node with the most cores to spare."""
        cores = self._runtime.cores()
        load = Counter(each.node for each in self._placed.values())
        for rank in sorted(set(range(self.workers)) - self._placed.keys()):
            node = min(cores, key=lambda node: (load[node] / cores[node], -cores[node]))
            load[node] += 1
            self._placed[rank] = self._actor_on(node)

    def _actor_on(self, node: str) -> _Placed:
        for idle in list(self._runtime.idle_actors):
            if idle.node == node and _taken(idle, self._runtime.idle_actors):
                return _Placed(*idle)
        # Given any latitude, Ray puts an actor that reserves nothing on a node at random.
        place = NodeAffinitySchedulingStrategy(node, soft=False)
        return _Placed(Actor.options(scheduling_strategy=place).remote(), node)

    def _introduce(self) -> RayError | None:
        """Tells each actor its peers. Those that do not answer lose their place."""
        actors = [self._placed[rank].actor for rank in range(self.workers)]
        nodes = [self._placed[rank].node for rank in range(self.workers)]
        calls = [
            actor.serve.remote(self._number, actors, nodes.count(node))
            for actor, node in zip(actors, nodes, strict=True)
        ]
        failure = None
        for rank, call in enumerate(calls):
            try:
                ray.get(call, timeout=_SECONDS_TO_START)
            except RayError as error:
                failure = error
                ray.kill(self._placed.pop(rank).actor)
        if failure is None:
            self._actors = actors
        return failure


def _taken(actor: _Placed, idle: list[Any]) -> bool:
    try:
        idle.remove(actor)
    except ValueError:  # by another thread
        return False
    return True


class _Replies:
    def __init__(self, runtime: Runtime, calls: dict[Any, int]) -> None:
        self._runtime, self._ranks = runtime, calls

    def next(self, timeout: float) -> tuple[int, bytes | None] | None:
        self._runtime.require_live()
        ready, _ = ray.wait(list(self._ranks), timeout=timeout)
        if not ready:
            return None
        reply = reply_of(ready[0])
        return self._ranks.pop(ready[0]), reply
