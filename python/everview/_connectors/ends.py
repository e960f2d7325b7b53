"""What a connector implements. An end only describes; a job opens it, again after each failure.

Every method of a `Reader` or a `Writer` is called on its job's thread.
"""

from __future__ import annotations

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from everview._errors import PlanError, StorageError

if TYPE_CHECKING:
    from everview._connectors.intake import Intake
    from everview._database import Database

MADE_HERE = "Kept equal to a view by everview."
"""Marks a sink's table as ours, so that its columns may follow the view's. Never reword it."""


def client_library(module: str, extra: str) -> ModuleType:
    """Imports a connector's client, or says which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise PlanError(
            f'ev.{extra} needs the module {module}\nhint: pip install "everview[{extra}]"'
        ) from error


def tables_key(job: str) -> str:
    """The offset that tells which tables a job's position is for, whatever has their names now."""
    return f"tables of {job}"


class Reopen(Exception):
    """Has the job open its end again at once, from the stored position. It is no failure."""


class End:
    """A place outside the database."""

    name: str
    """What identifies it, from run to run. It is stored and shown, so it holds no password."""
    secrets: Sequence[str] = ()
    """Texts that are blanked out of every message."""

    def is_transient(self, error: Exception) -> bool:
        """Whether opening it again may mend `error`. Any other error ends the job."""
        return isinstance(error, OSError | StorageError)

    def blanked(self, text: str) -> str:
        """`text` without its secrets."""
        for secret in sorted(filter(None, self.secrets), key=len, reverse=True):
            text = text.replace(secret, "***")
        return text.encode(errors="backslashreplace").decode()


@dataclass(frozen=True, kw_only=True)
class Following:
    """What a source is opened for."""

    db: Database
    into: str | None
    """The table that the user named, or else the source's default."""
    job: str
    """The job's name, which is also the key of its position in `db.offsets`."""
    position: str | None
    """That of the last batch that was committed, or None to start from the beginning."""
    is_durable: bool
    """Whether the database outlives the process."""
    check_stop: Callable[[], None]
    """Unwinds the job if it has been stopped. A long wait should call it now and then."""
    memory: dict[str, Any] = field(default_factory=dict)
    """For what a reader must pass on to the next that the same job opens."""


@dataclass(frozen=True)
class Batch:
    """What one commit takes from a source."""

    position: str
    """Where reading resumes after it."""
    write: Callable[[Intake], None]
    """Makes its changes, inside the transaction. It is called again if a view refuses that."""


class Reader(ABC):
    """An open source."""

    lag: int | None = None
    """How much is yet to be read, in the source's own unit. Other threads read it."""

    @abstractmethod
    def read(self, timeout: float) -> Batch | None:
        """All that has arrived, up to a size, waiting about `timeout` seconds for anything.

        The last batch has been committed by the time of the next call.
        """

    @abstractmethod
    def goal(self) -> Callable[[], bool]:
        """Notes where the source ends now, and gives a test of whether reading has got there."""

    def acknowledge(self, position: str) -> None:  # noqa: B027
        """Learns that no crash can take the database back before `position`."""

    def close(self) -> None:  # noqa: B027
        """Lets go of its connections."""


class Source(End, ABC):
    """What `Database.follow` reads."""

    def target(self, into: str | None) -> str | None:
        """The one table that it feeds, given the user's choice, or None if it names its own."""
        return into

    def fed_tables(self, target: str | None) -> list[str]:
        """All the tables that it feeds, given its `target`."""
        return [] if target is None else [target]

    @abstractmethod
    def open_reader(self, following: Following) -> Reader:
        """Connects, to read what comes after `following.position`."""


class Writer(ABC):
    """An open sink. It stores a position, which is short opaque text, atomically with its rows."""

    @abstractmethod
    def position(self) -> str | None:
        """That of the last `reset` or `send` that took effect. None asks for a `reset`."""

    @abstractmethod
    def reset(self, rows: Iterator[pa.Table], position: str) -> None:
        """Makes the sink hold just `rows`, whatever rows and columns it held before."""

    @abstractmethod
    def send(self, change: pa.Table, position: str) -> None:
        """Applies a change that is not empty: the columns, then `_weight`, with each row once."""

    def close(self) -> None:  # noqa: B027
        """Lets go of its connections."""


@dataclass(frozen=True, kw_only=True)
class Publishing:
    """What a sink is opened for."""

    view: str
    schema: pa.Schema
    """The view's columns. If they change, the sink is opened again, and reset."""
    check_stop: Callable[[], None]
    """Unwinds the job if it has been stopped. A long wait should call it now and then."""


class Sink(End, ABC):
    """What `Database.publish` writes."""

    unique_key: Sequence[str] = ()
    """Columns that no two rows may share. The job fails before it delivers two that do."""

    def place(self) -> str:
        """What only one job of this process may write, whatever its database."""
        return self.name

    @abstractmethod
    def open_writer(self, publishing: Publishing) -> Writer:
        """Connects."""
