"""Carries the engine's messages between a driver and its workers. Ray is imported on use."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Protocol

from everview._errors import PlanError

Messages = Sequence[tuple[int, bytes]]
"""Each with the rank of the worker that it is for."""


class Replies(Protocol):
    """One for each message that was sent, in any order."""

    def next(self, timeout: float) -> tuple[int, bytes | None] | None:
        """A worker's rank and its reply, if one comes in time. One that was lost gives none."""


class Link(Protocol):
    """The driver's way to the workers. Any number of threads may use it at once."""

    workers: int

    def send(self, messages: Messages) -> Replies:
        """Has the messages handled, without waiting."""

    def restart(self) -> None:
        """Waits until a new worker has taken the place of each that was lost."""

    def close(self) -> None:
        """Ends the workers."""


def link_to(cluster: object, workers: object) -> Link:
    """What `connect` means by these arguments, of which one at least was given."""
    if not isinstance(cluster, str) or not cluster:
        problem = "workers needs a cluster" if cluster is None else f"{cluster!r} is not a cluster"
        raise PlanError(
            f'{problem}\nhint: Pass cluster="local", or a Ray address such as "head:6379".'
        )
    if not (workers is None or (type(workers) is int and workers >= 1)):
        raise PlanError(f"workers must be a whole number of at least 1, not {workers!r}")
    if find_spec("ray") is None:
        raise PlanError('a cluster needs the module ray\nhint: pip install "everview[ray]"')
    from everview._cluster.link import RayLink
    from everview._cluster.runtime import joined

    return RayLink(joined(cluster), workers)
