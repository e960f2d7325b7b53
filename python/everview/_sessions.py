"""Which connection a call uses: a transaction belongs to the thread or task that began it."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from everview._errors import TransactionError
from everview._everview import Connection, Engine

if TYPE_CHECKING:
    from asyncio import Task

Offsets = Sequence[tuple[str, str | None]]
T = TypeVar("T")

_MOST_LOSSES = 3


class Sessions(threading.local):
    """One database's open transactions on the current thread, by task.

    A thread that ends drops its connections, which rolls their transactions back.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._open: dict[Task[Any] | None, Connection] = {}

    def current(self) -> Connection:
        """The connection of the caller's transaction, or else a new one."""
        if not self._open:
            return self.engine.connect(True)
        if any(each.is_busy() for each in self._open.values()):
            raise TransactionError(
                "cannot use a transaction while one of its statements is running"
            )
        if own := self._open.get(_current_task()):
            return own
        # A writer on this thread cannot go on while we wait, so waiting would never end.
        return self.engine.connect(not any(each.is_writer() for each in self._open.values()))

    def track(self, connection: Connection) -> None:
        """Call after anything that may have begun or ended a transaction."""
        if connection.in_transaction():
            task = _current_task()
            if task not in self._open and task is not None:
                task.add_done_callback(self._abandon)
            self._open[task] = connection
        elif self._open:
            # By connection, since a generator may be finished by another task than began it.
            for task in [task for task, each in self._open.items() if each is connection]:
                del self._open[task]
                if task is not None:
                    task.remove_done_callback(self._abandon)

    @contextmanager
    def transaction(
        self, read_only: bool = False, timeout: float | None = None, offsets: Offsets = ()
    ) -> Iterator[None]:
        """A transaction or, inside one, a savepoint."""
        connection = self.current()
        if connection.in_transaction():
            if read_only and connection.is_writer():
                raise TransactionError("a read-only transaction cannot nest in one that writes")
            yield from _savepoint(connection, offsets)
            return
        try:
            connection.begin(read_only, timeout)
            connection.enter_block()
            self.track(connection)
            _set_offsets(connection, offsets)
            yield
            connection.commit()
        finally:
            connection.abandon()
            self.track(connection)

    def at_one_version(self, read: Callable[[Connection], T]) -> T:
        """Gives `read` a connection whose reads all see the same commit."""

        def attempt() -> T:
            connection = self.current()
            if connection.in_transaction():
                return read(connection)
            connection.begin(True, None)
            try:
                return read(connection)
            finally:
                connection.abandon()

        return self.outliving_workers(attempt)

    def outliving_workers(self, work: Callable[[], T]) -> T:
        """Runs `work`, which opens a transaction of its own, and again if a worker is lost."""
        for _ in range(_MOST_LOSSES):
            try:
                return work()
            except TransactionError as error:
                if not error._is_lost_worker or self.current().in_transaction():
                    raise
        return work()

    def _abandon(self, task: Task[Any]) -> None:
        if connection := self._open.pop(task, None):
            connection.abandon()


def _set_offsets(connection: Connection, offsets: Offsets) -> None:
    for source, offset in offsets:
        connection.set_offset(source, offset)


def _savepoint(connection: Connection, offsets: Offsets) -> Iterator[None]:
    name = "everview.transaction"  # of several savepoints with one name, the latest is meant
    connection.savepoint(name)
    connection.enter_block()
    try:
        _set_offsets(connection, offsets)
        yield
    except BaseException:
        connection.leave_block()
        if connection.in_transaction():
            connection.rollback_to(name)
            connection.release(name)
        raise
    connection.leave_block()
    connection.release(name)


def _current_task() -> Task[Any] | None:
    # Another thread may be halfway through importing it.
    if (current_task := getattr(sys.modules.get("asyncio"), "current_task", None)) is None:
        return None
    try:
        task: Task[Any] | None = current_task()
    except RuntimeError:  # no loop is running
        return None
    return task
