"""A DB-API 2.0 (PEP 249) driver, for tools such as `pandas.read_sql`.

>>> from everview import dbapi
>>> with dbapi.connect() as connection:
...     connection.execute("SELECT ? + 1 AS next", [41]).fetchall()
[(42,)]
"""

from __future__ import annotations

import datetime
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

from everview import _database, _errors, _everview
from everview._frame import Frame
from everview._sessions import Sessions
from everview._statements import Statement, statements

__all__ = [
    "BINARY",
    "DATETIME",
    "NUMBER",
    "ROWID",
    "STRING",
    "Binary",
    "Connection",
    "Cursor",
    "DataError",
    "DatabaseError",
    "Date",
    "DateFromTicks",
    "Error",
    "IntegrityError",
    "InterfaceError",
    "InternalError",
    "NotSupportedError",
    "OperationalError",
    "ProgrammingError",
    "Time",
    "TimeFromTicks",
    "Timestamp",
    "TimestampFromTicks",
    "Warning",
    "apilevel",
    "connect",
    "paramstyle",
    "threadsafety",
]

apilevel = "2.0"
threadsafety = 1
paramstyle = "qmark"

_Parameters = Sequence[object] | Mapping[str, object]
_Row = tuple[Any, ...]
_TRANSACTION_VERBS = {
    "begin",
    "start",
    "commit",
    "end",
    "rollback",
    "abort",
    "savepoint",
    "release",
}


class Warning(Exception):
    """Never raised."""


class Error(_errors.Error):
    """The base of this module's errors."""


class InterfaceError(Error):
    """A connection or cursor was used after closing."""


class DatabaseError(Error):
    """The base of the errors that the engine reports."""


class DataError(DatabaseError):
    """Stands for `everview.DataError`."""


class OperationalError(DatabaseError):
    """Stands for `TransactionError`, `LimitError` and `StorageError`."""


class IntegrityError(DatabaseError):
    """Stands for `ConstraintError`."""


class InternalError(DatabaseError):
    """Stands for `everview.InternalError`."""


class ProgrammingError(DatabaseError):
    """Stands for `ParseError` and `PlanError`."""


class NotSupportedError(DatabaseError):
    """Never raised: unsupported SQL is a `ProgrammingError`."""


_COUNTERPARTS: dict[type[_errors.Error], type[Error]] = {
    _errors.ParseError: ProgrammingError,
    _errors.PlanError: ProgrammingError,
    _errors.DataError: DataError,
    _errors.ConstraintError: IntegrityError,
    _errors.InternalError: InternalError,
}


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except _errors.Error as error:
        raise _COUNTERPARTS.get(type(error), OperationalError)(str(error)) from error


class _TypeGroup(frozenset[str]):
    """Equal to the type codes of its members, which are SQL's names for the types."""

    def __eq__(self, code: object) -> bool:
        if not isinstance(code, str):
            return self is code
        return not code.endswith("]") and code.partition("(")[0] in self

    def __ne__(self, code: object) -> bool:
        return not self == code

    __hash__ = frozenset.__hash__


_INTEGERS = ["TINYINT", "SMALLINT", "INTEGER", "BIGINT"]
STRING = _TypeGroup(["VARCHAR", "JSON", "UUID"])
BINARY = _TypeGroup(["BLOB"])
NUMBER = _TypeGroup([*_INTEGERS, *(f"U{it}" for it in _INTEGERS), "FLOAT", "DOUBLE", "DECIMAL"])
DATETIME = _TypeGroup(["DATE", "TIME", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE", "INTERVAL"])
ROWID = _TypeGroup()

Binary = bytes
Date = datetime.date
Time = datetime.time
Timestamp = datetime.datetime
DateFromTicks = datetime.date.fromtimestamp
TimestampFromTicks = datetime.datetime.fromtimestamp


def TimeFromTicks(ticks: float) -> datetime.time:
    """The local time of day, so many seconds after 1970 began."""
    return TimestampFromTicks(ticks).time()


class _OwnSession(Sessions):
    """In DB-API a transaction belongs to a connection, and not to a thread or task."""

    def __init__(self, engine: _everview.Engine, connection: _everview.Connection) -> None:
        super().__init__(engine)
        self._connection = connection

    def current(self) -> _everview.Connection:
        return self._connection

    def track(self, connection: _everview.Connection) -> None:
        pass


class Connection:
    """Its first write begins a transaction. As a context manager it commits or rolls back."""

    def __init__(
        self, db: _database.Database, is_owner: bool, autocommit: bool, timeout: float | None
    ) -> None:
        engine = db._sessions.engine
        self._session = engine.connect(True)
        self._db = _database.Database(engine)
        self._db._sessions = _OwnSession(engine, self._session)
        self._is_owner = is_owner
        self._autocommit = autocommit
        self._timeout = timeout
        self._is_closed = False

    def cursor(self) -> Cursor:
        """A new cursor."""
        self._require_open()
        return Cursor(self)

    def execute(self, operation: str, parameters: _Parameters | None = None) -> Cursor:
        """Runs SQL on a new cursor, and gives that."""
        return self.cursor().execute(operation, parameters)

    def executemany(self, operation: str, seq_of_parameters: Iterable[_Parameters]) -> Cursor:
        """Runs `executemany` on a new cursor, and gives that."""
        return self.cursor().executemany(operation, seq_of_parameters)

    def commit(self) -> None:
        """Commits the transaction, if there is one."""
        self._require_open()
        with _translated():
            if self._session.in_transaction():
                self._session.commit()

    def rollback(self) -> None:
        """Discards the transaction, if there is one."""
        self._require_open()
        self._session.abandon()

    def close(self) -> None:
        """Discards any transaction. The database is closed only if `connect` opened it."""
        self._is_closed = True
        self._session.abandon()
        if self._is_owner:
            self._db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        if not self._is_closed:
            self.commit() if kind is None else self.rollback()

    def _require_open(self) -> None:
        if self._is_closed:
            raise InterfaceError("the connection is closed")

    def _run(self, text: str, found: list[Statement], parameters: _Parameters | None) -> Frame:
        if all(it.is_query or it.verb == "copy to" for it in found):
            return self._db.sql(text, parameters)
        if not any(it.verb in _TRANSACTION_VERBS for it in found):
            with self._writing():
                return self._db.sql(text, parameters)
        if len(found) > 1:
            if parameters is not None and len(parameters) > 0:
                raise ProgrammingError(
                    "a text with parameters cannot also begin or end a transaction\n"
                    "hint: Execute its statements one by one."
                )
            # One by one, so that a write after a COMMIT begins the next transaction.
            return [self._run(it.text, [it], None) for it in found][-1]
        if found[0].verb in ("begin", "start"):
            return self._db.sql(text, parameters)
        with self._begun():
            return self._db.sql(text, parameters)

    @contextmanager
    def _begun(self) -> Iterator[None]:
        """Begins a transaction if one is due. If the block then fails, it holds up no writer."""
        if self._autocommit or self._session.in_transaction():
            yield
            return
        try:
            self._session.begin(False, self._timeout)
            yield
        except BaseException:
            self._session.abandon()
            raise

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A block that happens whole or not at all."""
        with self._begun(), self._db.transaction(timeout=self._timeout):
            yield


class Cursor:
    """Runs statements, and iterates over the rows of the last."""

    connection: Connection
    """The one that made it."""
    arraysize: int
    """How many rows `fetchmany` gives by default."""
    description: list[tuple[str, str, None, None, None, None, None]] | None
    """After a query, the name and the SQL type of each column."""
    rowcount: int
    """After a write, the rows that it affected; otherwise -1."""
    lastrowid: None
    """Always `None`."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.arraysize = 1
        self.description = None
        self.rowcount = -1
        self.lastrowid = None
        self._rows: Iterator[_Row] | None = None
        self._is_closed = False

    def execute(self, operation: str, parameters: _Parameters | None = None) -> Self:
        """Runs SQL. `parameters` is a sequence for `?` and `$1`, or a mapping for `$name`."""
        self._reset()
        with _translated():
            found = statements(operation)
            result = self.connection._run(operation, found, parameters)
            if found and found[-1].is_query:
                parts = result._parts()
                first = next(parts).tuples()
                later = itertools.chain.from_iterable(part.tuples() for part in parts)
                self._rows = itertools.chain(first, later)
                columns = zip(result.columns, result._query.types(), strict=True)
                self.description = [(*column, None, None, None, None, None) for column in columns]
            else:
                self.rowcount = next((count for count, *_ in result.rows()), -1)
        return self

    def executemany(self, operation: str, seq_of_parameters: Iterable[_Parameters]) -> Self:
        """Runs a write once for each set of parameters. If one fails, none takes effect."""
        self._reset()
        with _translated():
            if any(it.is_query or it.verb in _TRANSACTION_VERBS for it in statements(operation)):
                raise ProgrammingError("executemany runs only statements that write")
            with self.connection._writing():
                results = (self.connection._db.sql(operation, it) for it in seq_of_parameters)
                self.rowcount = sum(count for it in results for count, *_ in it.rows())
        return self

    def fetchone(self) -> _Row | None:
        """The next row, or `None` after the last."""
        return next(iter(self._fetch(1)), None)

    def fetchmany(self, size: int | None = None) -> list[_Row]:
        """The next `size` rows, by default `arraysize`."""
        return self._fetch(self.arraysize if size is None else size)

    def fetchall(self) -> list[_Row]:
        """The remaining rows."""
        return self._fetch(None)

    def setinputsizes(self, sizes: object) -> None:
        """Does nothing."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """Does nothing."""

    def close(self) -> None:
        """Frees the remaining rows."""
        self._rows, self._is_closed = None, True

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> _Row:
        if (row := self.fetchone()) is None:
            raise StopIteration
        return row

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _require_open(self) -> None:
        self.connection._require_open()
        if self._is_closed:
            raise InterfaceError("the cursor is closed")

    def _reset(self) -> None:
        self._require_open()
        self._rows, self.description, self.rowcount = None, None, -1

    def _fetch(self, size: int | None) -> list[_Row]:
        self._require_open()
        if self._rows is None:
            raise ProgrammingError("there are no rows to fetch: the last statement was no query")
        if size is not None and size < 0:
            raise ProgrammingError(f"cannot fetch {size} rows")
        with _translated():
            return list(itertools.islice(self._rows, size))


def connect(
    database: _database.Database | str | os.PathLike[str] | None = None,
    *,
    autocommit: bool = False,
    timeout: float | None = 5,
    **options: Any,
) -> Connection:
    """Connects to an open `Database`, or opens one as `everview.connect(database, **options)` does.

    Args:
        autocommit: Commit each write at once, unless `BEGIN` was run.
        timeout: The seconds that a write waits for another writer.
    """
    with _translated():
        if not isinstance(database, _database.Database):
            return Connection(_database.connect(database, **options), True, autocommit, timeout)
        if options:
            raise ProgrammingError(f"{', '.join(options)} cannot be set on an open database")
        return Connection(database, False, autocommit, timeout)
