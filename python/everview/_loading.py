"""Hands a write its rows, whether they are given, in files or the result of a query."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import pyarrow as pa

from everview._data import Data, readable
from everview._frame import Frame
from everview._sessions import Sessions

T = TypeVar("T")


def load(
    sessions: Sessions,
    data: Data,
    columns: Callable[[], pa.Schema | None],
    write: Callable[[Data], T],
) -> T:
    """Has `write` put `data` into a table, which has these `columns` if it exists."""
    is_on_cluster = sessions.engine.is_on_cluster()
    if isinstance(data, str | os.PathLike):
        from everview import _files

        table = columns()
        frame = _for_workers(sessions, os.fspath(data), table) if is_on_cluster else None
        return _files.load(data, table, write) if frame is None else write(frame._query)
    if not isinstance(data, Frame):
        return write(readable(data))
    if is_on_cluster and data._sessions is sessions:
        return write(data._query)
    with sessions.transaction():  # no other write between reading and writing
        return write(data)


def _for_workers(sessions: Sessions, pattern: str, table: pa.Schema | None) -> Frame | None:
    """A query of Parquet files, unless the table would have a say in how they are read."""
    from everview._files.paths import expanded, format_named
    from everview._files.sql import query_of_files

    paths = expanded([pattern])
    has_partitions = any("=" in str(Path(path).parent) for path in paths)
    if {format_named(path) for path in paths} != {"parquet"} or (table and has_partitions):
        return None
    frame = Frame(sessions, query_of_files("read_parquet", pattern, {}))
    return frame if table is None or set(frame.columns) <= set(table.names) else None
