"""A job: a thread that opens an end, takes steps, and opens it again after a transient failure."""

from __future__ import annotations

import logging
import random
import threading
import time
import traceback
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self, TypeAlias

import pyarrow as pa

from everview._connectors.ends import End, Reopen
from everview._errors import Error, PlanError, TransactionError
from everview._frame import query_of
from everview._named import NamedFrame

if TYPE_CHECKING:
    from everview._database import Database

STEP_SECONDS = 0.05
"""How long an idle step waits, and so how soon a job notices `stop` and `wait`."""
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 30.0
RECOVERY_SECONDS = 1.0
MOST_REJECTIONS, LONGEST_TEXT = 1000, 2000

State: TypeAlias = Literal["starting", "running", "retrying", "stopped", "failed"]

_log = logging.getLogger("everview.connectors")


@dataclass(frozen=True, kw_only=True)
class JobStatus:
    """How a job stands at one moment."""

    state: State
    """It is retrying after a failure that may pass, and has failed after one that will not."""
    rows: int
    """The changes of rows that it has committed or sent."""
    rejected: int
    """The rows and messages that it has set aside. `Job.errors` has the latest."""
    lag: int | None
    """How far behind it is, in its end's unit, if that is known."""
    error: str | None
    """The failure that it is retrying, or that ended it."""


class Rejections:
    """A count of what was set aside, and the latest of it."""

    def __init__(self) -> None:
        self.count = 0
        self.latest: deque[tuple[str, str | None, str]] = deque(maxlen=MOST_REJECTIONS)

    def add(self, origin: str, row: str | None, error: str) -> None:
        self.count += 1
        self.latest.append((origin, row and row[:LONGEST_TEXT], error[:LONGEST_TEXT]))

    def extend(self, other: Rejections) -> None:
        self.count += other.count
        self.latest.extend(other.latest)


def name_in(db: Database, named: NamedFrame | str) -> str:
    """The name of a table or view of `db`."""
    if isinstance(named, str):
        return named
    if not isinstance(named, NamedFrame):
        raise PlanError(f"a job needs a table, a view or a name, not a {type(named).__name__}")
    query_of(named, db._sessions)  # refuses one of another database
    return named.name


class Stopped(BaseException):
    """Unwinds a job's thread. No connector's `except Exception` may catch it."""


class Job(ABC):
    """A source being followed, or a view being published, in the background.

    It runs until it is stopped, fails, or its database is closed. As a context manager, it stops
    at the end of the block.
    """

    def __init__(self, db: Database, end: End, name: str) -> None:
        self._db, self._end, self._name = db, end, name
        self._state: State = "starting"
        self._rows = 0
        self._rejections = Rejections()
        self._error: Error | None = None
        self._pause, self._retried_at = FIRST_PAUSE, 0.0
        self._stopping = threading.Event()
        self._changed = threading.Condition()
        # Calls of `wait` are numbered.
        self._waits_begun = self._waits_met = 0

    @property
    def name(self) -> str:
        """What it connects. This is also the key of its position in `db.offsets`."""
        return self._name

    @property
    def status(self) -> JobStatus:
        """Its progress and its last error."""
        with self._changed:
            return JobStatus(
                state=self._state,
                rows=self._rows,
                rejected=self._rejections.count,
                lag=self._lag(),
                error=None if self._error is None else str(self._error),
            )

    def wait(self, timeout: float | None = None) -> bool:
        """Waits until it has handled all that there was at this call. False if time ran out.

        Raises:
            Error: The one that ended the job, or a `TransactionError` if it was stopped.
        """
        if timeout is not None and not timeout >= 0:
            raise ValueError(f"a timeout cannot be {timeout}")
        if self._db._sessions.current().is_writer():
            raise TransactionError("cannot wait for a job inside a transaction, which holds it up")
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        with self._changed:
            self._waits_begun = ticket = self._waits_begun + 1
            while self._waits_met < ticket:
                if self._state == "failed" and self._error:
                    raise type(self._error)(str(self._error))
                if not self._thread.is_alive():
                    raise TransactionError(f'the job "{self._name}" has been stopped')
                if (left := deadline - time.monotonic()) <= 0:
                    return False
                self._changed.wait(min(left, STEP_SECONDS))
        return True

    def errors(self) -> pa.Table:
        """The last 1,000 rows or messages that it set aside: `origin`, `row` and `error`."""
        with self._changed:
            latest = list(self._rejections.latest)
        names = ("origin", "row", "error")
        texts = ([text and self._end.blanked(text) for text in each] for each in latest)
        rows = [dict(zip(names, each, strict=True)) for each in texts]
        return pa.Table.from_pylist(rows, pa.schema([(name, pa.string()) for name in names]))

    def stop(self) -> None:
        """Ends it, and returns once it has. A commit under way is made whole or not at all."""
        self._stopping.set()
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        status = self.status
        counts = f"{status.rows:,} rows, {status.rejected:,} rejected"
        error = f": {status.error}" if status.error else ""
        return f"<Job {self._name}: {counts}, {status.state}{error}>"

    @abstractmethod
    def _open(self, closing: ExitStack) -> None:
        """Connects to the end, from the position that is stored."""

    @abstractmethod
    def _step(self) -> None:
        """Moves one batch, or waits a little for one."""

    @abstractmethod
    def _goal(self) -> Callable[[], bool]:
        """A test, made after each step, of whether all that there is now has been moved."""

    @abstractmethod
    def _lag(self) -> int | None: ...

    def _start(self, after: Job | None) -> None:
        self._earlier = after
        self._thread = threading.Thread(target=self._run, name=self._name, daemon=True)
        self._thread.start()

    def _run(self) -> None:
        if self._earlier:
            self._earlier.stop()
            self._earlier = None
        try:
            while self._state != "failed":
                try:
                    with ExitStack() as closing:
                        self._check_stop()
                        self._open(closing)
                        self._take_steps()
                except Reopen:
                    continue
                except Exception as error:
                    self._check_stop()
                    self._meet(error)
        except Stopped:
            self._enter("stopped", None)
            _log.info("%s: stopped", self._name)

    def _take_steps(self) -> None:
        if self._state == "starting":
            self._enter("running", None)
        goals: deque[tuple[int, Callable[[], bool]]] = deque()
        noted = self._waits_met
        while True:
            self._check_stop()
            if noted < self._waits_begun:
                noted = self._waits_begun
                goals.append((noted, self._goal()))
            self._step()
            if self._state == "retrying":
                _log.info("%s: running again", self._name)
                self._retried_at = time.monotonic()
                self._enter("running", None)
            while goals and goals[0][1]():
                with self._changed:
                    self._waits_met = goals.popleft()[0]
                    self._changed.notify_all()

    def _meet(self, error: Exception) -> None:
        """Pauses or fails. Only blanked text is kept, as a traceback's frames hold passwords."""
        _log.debug(
            "%s: %s", self._name, self._end.blanked("".join(traceback.format_exception(error)))
        )
        if isinstance(error, Error):
            shown = type(error)(self._end.blanked(str(error)))
        else:
            shown = Error(self._end.blanked(f"{type(error).__name__}: {error}".strip()))
        is_lost_worker = isinstance(error, Error) and error._is_lost_worker
        if not (is_lost_worker or self._end.is_transient(error)):
            _log.error("%s: failed: %s", self._name, shown)
            self._enter("failed", shown)
            return
        # A failure that follows each opening is one failure, though a few steps came between.
        if time.monotonic() - self._retried_at > RECOVERY_SECONDS and self._state == "running":
            self._pause = FIRST_PAUSE
        level = logging.WARNING if self._pause == FIRST_PAUSE else logging.INFO
        _log.log(level, "%s: will try again: %s", self._name, shown)
        self._enter("retrying", shown)
        # Unevenly, so that the jobs which one outage struck do not all return at once.
        self._stopping.wait(self._pause * random.SystemRandom().uniform(0.75, 1))
        self._pause = min(2 * self._pause, LONGEST_PAUSE)

    def _enter(self, state: State, error: Error | None) -> None:
        with self._changed:
            self._state, self._error = state, error
            self._changed.notify_all()

    def _count(self, rows: int, rejections: Rejections | None = None) -> None:
        with self._changed:
            self._rows += rows
            if rejections and rejections.count:
                if not self._rejections.count:
                    _log.warning("%s: some input was set aside; see its errors()", self._name)
                self._rejections.extend(rejections)

    def _check_stop(self) -> None:
        if self._stopping.is_set():
            raise Stopped

    @contextmanager
    def _transaction(self, offsets: Mapping[str, str] | None = None) -> Iterator[None]:
        """A transaction whose wait for another writer `stop` can end: that may be the caller."""
        with ExitStack() as stack:
            while True:
                self._check_stop()
                began = time.monotonic()
                try:
                    stack.enter_context(self._db.transaction(timeout=STEP_SECONDS, offsets=offsets))
                    break
                except TransactionError:
                    if time.monotonic() - began < STEP_SECONDS:  # so it was not the timeout
                        raise
            yield
