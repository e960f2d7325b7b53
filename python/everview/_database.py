"""The database: its catalog, SQL and transactions."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Literal, Self, Unpack, overload

from everview._arguments import listed, row_count
from everview._connectors.running import Jobs
from everview._data import Data
from everview._display.frames import announce
from everview._display.shell import shell
from everview._errors import PlanError
from everview._everview import Engine
from everview._frame import Frame
from everview._loading import load
from everview._notebook.extension import load_ipython_extension
from everview._options import (
    Length,
    Moment,
    commit_number,
    length_text,
    microseconds_since_1970,
    offset_texts,
    retention_text,
)
from everview._replacement import Replacement, find_replacement
from everview._sessions import Sessions
from everview._table import Table
from everview._view import View, ViewOptions, defining
from everview._view_functions import ViewFunction, call_with_sources, view_name

if TYPE_CHECKING:
    from everview._cluster import Link
    from everview._connectors.connector import Connector
    from everview._connectors.job import Job
    from everview._files.sql import Paths
    from everview._notebook.live import Live
    from everview._project.plan import Plan
    from everview._udf import Udf

IN_MEMORY = ":memory:"
"""The path that means no files, as in DuckDB and SQLite."""


class Database:
    """Tables, and the views that follow them. Threads may share it; `connect` opens one."""

    def __init__(self, engine: Engine, jobs: Jobs | None = None) -> None:
        self._sessions = Sessions(engine)
        self._jobs = jobs or Jobs()

    def sql(
        self, text: str, params: Sequence[object] | Mapping[str, object] | None = None
    ) -> Frame:
        """Runs statements, and gives the result of the last. A query is lazy.

        `params` is a list for `?` and `$1`, or a dict for `$name`.

        >>> connect().sql("SELECT $n + 1 AS next", {"n": 41}).rows()
        [(42,)]
        """
        connection = self._sessions.current()
        try:
            return Frame(self._sessions, connection.sql(text, params))
        finally:
            self._sessions.track(connection)

    def create_table(
        self,
        name: str,
        data: Data,
        *,
        primary_key: str | Sequence[str] | None = None,
        replace: bool = False,
        if_not_exists: bool = False,
        retention: tuple[str, Length] | None = None,
    ) -> Table:
        """Creates a table with the columns and rows of `data`, which may be just a schema.

        With `replace`, an existing table is made equal to `data`, so its views receive only the
        difference; given just a schema, it keeps its rows. `retention=("ts", "1d")` deletes each
        row once the clock is a day past its `ts`.
        """
        if replace and if_not_exists:
            raise PlanError("replace and if_not_exists exclude each other")
        if not (replace or if_not_exists) and name in self.tables():
            raise PlanError(
                f'table "{name}" already exists\n'
                "hint: Pass if_not_exists=True to keep it, or replace=True to give it these rows."
            )
        key = listed(primary_key)

        def create(rows: Data) -> None:
            self._sessions.current().create_table(
                name, rows, key, replace, if_not_exists, retention_text(retention)
            )

        if not (if_not_exists and isinstance(data, str | os.PathLike) and name in self):
            load(self._sessions, data, lambda: None, create)
        return self.table(name)

    def read_csv(self, path: Paths, **options: object) -> Frame:
        """The rows of CSV files: a path, a glob or a list of those. Each run reads them afresh.

        The dialect, the header and the types are found out from the files. What they leave
        ambiguous is a `DataError` that names the option to give: `delimiter`, `header`, `skip`,
        `encoding`, `decimal`, `date_format`, `null_values`, `types` and others.
        """
        return self._read("read_csv", path, options)

    def read_parquet(self, path: Paths, **options: object) -> Frame:
        """The rows of Parquet files.

        It takes `union_by_name`, `filename`, `hive_partitioning` and `truncate_nanoseconds`.
        """
        return self._read("read_parquet", path, options)

    def read_ndjson(self, path: Paths, **options: object) -> Frame:
        """The rows of files that hold a JSON object on each line, or one array of objects."""
        return self._read("read_ndjson", path, options)

    def _read(self, function: str, path: Paths, options: Mapping[str, object]) -> Frame:
        from everview._files.sql import query_of_files

        return Frame(self._sessions, query_of_files(function, path, options))

    def create_view(
        self,
        name: str,
        frame_or_sql: Frame | str,
        *,
        refresh: str | timedelta = "immediate",
        on_error: Literal["reject", "quarantine"] = "reject",
        cascade: bool = False,
    ) -> View:
        """Creates or replaces a materialized view. If its meaning is the same, nothing is done.

        `refresh="manual"`, or an interval such as `"5s"`, takes its upkeep off the write path;
        reads stay fresh. `on_error="quarantine"` leaves out the rows on which it would fail.
        With `cascade`, views that need a column that it no longer has are dropped.
        """
        plan, sql = defining(frame_or_sql, self._sessions)
        settings = [("refresh", length_text("refresh", refresh)), ("on_error", str(on_error))]
        defined = self._sessions.current().create_view(name, plan, settings, cascade, sql)
        return View(self._sessions, name, defined)

    @overload
    def materialized_view(self, function: ViewFunction, /) -> View: ...

    @overload
    def materialized_view(
        self, /, *, name: str | None = None, **options: Unpack[ViewOptions]
    ) -> Callable[[ViewFunction], View]: ...

    def materialized_view(
        self,
        function: ViewFunction | None = None,
        /,
        *,
        name: str | None = None,
        **options: Unpack[ViewOptions],
    ) -> View | Callable[[ViewFunction], View]:
        """Decorates a function that returns a frame: calls it once, and gives the view.

        Each parameter is filled with the table or view of its name, or else keeps its default.
        The options are those of `create_view`.

        >>> db = connect()
        >>> _ = db.create_table("orders", {"amount": [5, 50]})
        >>> @db.materialized_view
        ... def counted(orders):
        ...     return orders.group_by("amount").len()
        >>> counted.outcome
        'created'
        """
        if function is None:
            return partial(self.materialized_view, name=name, **options)
        name = view_name(function, name)
        view = self.create_view(name, call_with_sources(self, function, name), **options)
        if shell():
            announce(view)
        return view

    def plan(self, folder: str | os.PathLike[str]) -> Plan:
        """What it takes to make the views those of the `.py` and `.sql` files in `folder`.

        It runs the Python files, and changes nothing until `apply` is called on the result.
        """
        from pathlib import Path

        from everview._project.planning import plan_folder

        return plan_folder(self, Path(folder))

    def follow(self, source: Connector, into: Table | str | None = None) -> Job:
        """Starts a job that feeds a table from `source`, from where its last such job stopped.

        The table is created if need be. A job that does the same already is replaced.
        """
        from everview._connectors.follow import follow

        return follow(self, source, into)

    def publish(self, view: View | str, sink: Connector) -> Job:
        """Starts a job that keeps `sink` equal to a view, in place of any other that writes it."""
        from everview._connectors.publish import publish

        return publish(self, view, sink)

    def register(self, fn: Callable[..., object], name: str | None = None) -> Udf:
        """Lets SQL call a function by its own name, or by `name`, until the database is closed.

        It also supplies the function to the views of a reopened database that were defined with
        it. Views that call an earlier function of that name keep that one.

        >>> db = connect()
        >>> @db.register
        ... def twice(n: int) -> int:
        ...     return 2 * n
        >>> db.sql("SELECT twice(21)").rows()
        [(42,)]
        """
        from everview._udf import Udf, udf

        decorated = fn if isinstance(fn, Udf) else udf(fn)
        name = decorated.__name__ if name is None else name
        self._sessions.current().register(name, decorated._function)
        return decorated

    def __getitem__(self, name: str) -> Table | View:
        spelled, is_table = self._sessions.current().source(name)
        return Table(self._sessions, spelled) if is_table else View(self._sessions, spelled)

    def _ipython_key_completions_(self) -> list[str]:
        return self.tables() + self.views()

    def __contains__(self, name: str) -> bool:
        try:
            self[name]
        except PlanError:
            return False
        return True

    def table(self, name: str) -> Table:
        """The table called `name`."""
        if not isinstance(found := self[name], Table):
            raise PlanError(f'"{name}" is a view, not a table')
        return found

    def view(self, name: str) -> View:
        """The view called `name`."""
        if not isinstance(found := self[name], View):
            raise PlanError(f'"{name}" is a table, not a view')
        return found

    def tables(self) -> list[str]:
        """The names of the tables."""
        return self._sessions.current().tables()

    def views(self) -> list[str]:
        """The names of the views."""
        return self._sessions.current().views()

    def graph(self) -> Live:
        """A notebook output that draws the tables and views, and follows them as `watch` does."""
        from everview._notebook.catalog import CatalogPainter
        from everview._notebook.live import Live

        return Live(CatalogPainter(self._sessions), self._sessions)

    def replacement(self, name: str) -> Replacement:
        """The staged replacement of this name."""
        return find_replacement(self._sessions, name)

    def replacements(self) -> list[str]:
        """The names of the staged replacements."""
        return [name for name, _ in self._sessions.current().replacements()]

    def drop(self, name: str, cascade: bool = False) -> None:
        """Drops a table or view; with `cascade`, also the views that read it."""
        self._sessions.current().drop(name, cascade)

    def transaction(
        self,
        read_only: bool = False,
        timeout: float | None = None,
        offsets: Mapping[str, str | None] | None = None,
    ) -> AbstractContextManager[None]:
        """A block that commits at its end, or rolls back on an exception. Blocks nest.

        Inside it, views already show its writes. It belongs to the thread or asyncio task that
        began it. `timeout` bounds, in seconds, the wait for another writer. `offsets` are
        committed with its rows, and None removes one.

        >>> db = connect()
        >>> t = db.create_table("t", {"a": [1]})
        >>> with db.transaction():
        ...     t.delete({"a": [1]}), t.insert({"a": [2]})
        (1, 1)
        """
        return self._sessions.transaction(read_only, timeout, offset_texts(offsets))

    @property
    def offsets(self) -> dict[str, str]:
        """How far each outside source has been read, as transactions have committed it."""
        return self._sessions.current().offsets()

    @property
    def version(self) -> int:
        """The number of the last commit. It can be read after closing."""
        return self._sessions.engine.version()

    def revert(self, version: int) -> None:
        """Undoes, in a new commit, what the commit `version` did to the rows of tables.

        Raises:
            ConstraintError: If a later commit changed the same rows.
            LimitError: If the history no longer reaches that commit.
        """
        self._sessions.current().revert(commit_number(version))

    def advance_clock(self, timestamp: Moment) -> None:
        """Moves a manual clock forward. This makes a commit only if a row changes."""
        self._sessions.current().advance_clock(microseconds_since_1970(timestamp))

    def verify(self) -> None:
        """Recomputes every view from the tables, and raises `Error` on a difference."""
        self._sessions.current().verify()

    def checkpoint(self) -> None:
        """Writes the log's commits to data files now, which also happens by itself."""
        self._sessions.engine.checkpoint()

    def backup(self, path: str | os.PathLike[str]) -> None:
        """Makes the new folder `path` a database that holds the last commit. Writes go on."""
        self._sessions.engine.backup(os.fspath(path))

    def close(self) -> None:
        """Frees the data, ends feeds and jobs, and lets go of files. Closing again does nothing."""
        with self._jobs.stopping():
            self._sessions.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def connect(
    path: str | os.PathLike[str] | None = None,
    *,
    threads: int | None = None,
    memory_limit: str | int | None = None,
    read_only: bool = False,
    sync: bool = True,
    history: int = 100,
    clock: Length | None = None,
    cluster: str | None = None,
    workers: int | None = None,
) -> Database:
    """Opens the database in the folder `path`, which is made if need be, or a new one in memory.

    Args:
        threads: How many a large change uses; by default, one for each core.
        memory_limit: The size, like `"256MB"`, past which data moves to files; by default, half of
            the machine's or the container's memory.
        read_only: Refuse writes. This may open a database that another process is writing.
        sync: Whether commits wait for the disk. If not, they survive a kill but not a power cut.
        history: How many commits `changes`, `subscribe(since=)` and `revert` reach back.
        clock: How often `now()` in views and retention follow the system's time, or `"manual"`. By
            default `"1s"`, but a database in files that had a manual clock keeps it.
        cluster: Shard the database over Ray: `"local"` to start it on this machine, the address of
            a running cluster, or `"auto"`. `threads` and `memory_limit` are then for each worker,
            and by default the workers of a node share its cores and half of its memory.
        workers: The number of shards; by default, one for each node, or for each core if local.
    """
    if threads is not None and threads < 1:
        raise PlanError(f"threads must be at least 1, not {threads}")
    if path == IN_MEMORY:
        path = None
    if ipython := shell():
        load_ipython_extension(ipython)
    limit = None if memory_limit is None else str(memory_limit)
    return Database(
        Engine(
            (None if path is None else os.fspath(path), read_only, sync),
            threads,
            limit,
            row_count("history", history),
            None if clock is None else length_text("clock", clock),
            _link(cluster, workers),
        ),
        Jobs(path, sync),
    )


def _link(cluster: str | None, workers: int | None) -> Link | None:
    if cluster is None and workers is None:
        return None
    from everview._cluster import link_to

    return link_to(cluster, workers)
