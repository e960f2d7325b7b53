"""The jobs that are running, so that no two do the same work and none outlives its database."""

from __future__ import annotations

import atexit
import os
import threading
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from everview._errors import TransactionError

if TYPE_CHECKING:
    from everview._connectors.job import Job

EXIT_SECONDS = 120.0
"""How long the interpreter's exit waits for jobs. Only a server that hangs should outlast it.

Finalization kills a thread as it returns from native code, which can abort the whole process.
"""

_running: dict[Hashable, Job] = {}
_starting = threading.Lock()


class Jobs:
    """The jobs that were started through one handle of a database."""

    def __init__(self, path: str | os.PathLike[str] | None = None, sync: bool = True) -> None:
        self.folder = None if path is None else os.path.realpath(path)
        self.commits_can_be_lost = path is not None and not sync

    def start(self, job: Job, work: Hashable) -> Job:
        """Starts `job` in the place of any other that does `work`, as when a cell is run again."""
        if job._db._sessions.current().in_transaction():
            raise TransactionError("cannot start a job inside a transaction, which it cannot join")
        # Nothing waits under the lock.
        with _starting:
            for ended in [key for key, each in _running.items() if not each._thread.is_alive()]:
                del _running[ended]
            earlier = _running.get(work)
            job._start(after=earlier)
            _running[work] = job
        if earlier:
            earlier.stop()
        return job

    def stop(self, name: str) -> None:
        """Stops the job of this name, if there is one."""
        if job := _running.get((self.folder or self, name)):
            job.stop()

    @contextmanager
    def stopping(self) -> Iterator[None]:
        """Tells them all to stop, and after the block, which may hasten that, waits for them."""
        jobs = [job for job in list(_running.values()) if job._db._jobs is self]
        for job in jobs:
            job._stopping.set()
        yield
        for job in jobs:
            job.stop()


@atexit.register
def _stop_all() -> None:
    jobs = list(_running.values())
    for job in jobs:
        job._stopping.set()
    deadline = time.monotonic() + EXIT_SECONDS
    for job in jobs:
        job._thread.join(max(0, deadline - time.monotonic()))
