"""What can be asked of a query: its columns, its plan and its rows."""

from __future__ import annotations

import contextlib
import itertools
import os
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import pyarrow as pa

from everview._errors import StorageError
from everview._everview import Parts, Query, Rows, Term
from everview._sessions import Sessions

if TYPE_CHECKING:
    import pandas
    import polars


class Readable:
    """The half of `Frame` that gives results."""

    def __init__(self, sessions: Sessions, query: Query) -> None:
        self._sessions = sessions
        self._built = query

    @property
    def _query(self) -> Query:
        return self._built

    @property
    def _definition(self) -> Query:
        return self._query

    def _read(self) -> Rows:
        return self._sessions.current().read(self._query)

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return self._query.names()

    @property
    def schema(self) -> pa.Schema:
        """The names and types that `to_arrow` gives."""
        return self._query.schema()

    @property
    def plan_hash(self) -> str:
        """The hex BLAKE3 hash of the canonical plan. Equal hashes mean equal results."""
        return self._definition.plan_hash()

    def explain(self, analyze: bool = False) -> str:
        """The plan as text; with `analyze`, also the work that it does."""
        return self._sessions.current().explain(self._definition, analyze)

    def to_arrow(self) -> pa.Table:
        """The rows as a PyArrow table."""
        return self._read().to_arrow()

    def to_polars(self) -> polars.DataFrame:
        """The rows as a Polars dataframe. Intervals become durations, a month being 30 days."""
        import polars

        return polars.DataFrame(self._read().with_durations().to_arrow())

    def to_pandas(self) -> pandas.DataFrame:
        """The rows as a pandas dataframe. Intervals become durations, a month being 30 days.

        Integers among NULLs get a nullable type such as `Int64`, since floats would round them.
        """
        table = self._read().with_durations().to_arrow()
        frame: pandas.DataFrame = table.to_pandas()
        for position, column in enumerate(table.columns):
            if column.null_count and pa.types.is_integer(column.type):
                frame.isetitem(position, column.to_pandas(types_mapper=_nullable_integer).array)
        return frame

    def rows(self) -> list[tuple[Any, ...]]:
        """The rows as tuples. Intervals become `timedelta`, a month being 30 days."""
        return self._read().tuples()

    def write_parquet(self, path: str | os.PathLike[str]) -> None:
        """Writes the rows to a Parquet file. Intervals become durations, a month being 30 days."""
        import pyarrow.parquet

        parts = self._sessions.current().read_in_parts(self._query)
        tables = (part.with_durations().to_arrow() for part in parts)
        _write_tables(path, tables, pyarrow.parquet.ParquetWriter)

    def write_csv(self, path: str | os.PathLike[str], *, escape_formulas: bool = True) -> None:
        """Writes a header and the rows to a CSV file. NULL is an empty field, without quotes.

        With `escape_formulas`, text that a spreadsheet would run gets an apostrophe before it.
        """
        import pyarrow.csv

        schema = self.schema
        texts = [
            Term.column(field.name) if _is_plain(field.type) else _as_text(field.name)
            for field in schema
        ]

        def escaped(table: pa.Table) -> pa.Table:
            columns = [
                _without_formulas(column) if pa.types.is_string(field.type) else column
                for field, column in zip(schema, table.columns, strict=True)
            ]
            return pa.table(columns, names=_without_formulas(pa.array(schema.names)).to_pylist())

        tables = (part.to_arrow() for part in self._selected(texts))
        _write_tables(
            path, map(escaped, tables) if escape_formulas else tables, pyarrow.csv.CSVWriter
        )

    def write_ndjson(self, path: str | os.PathLike[str]) -> None:
        """Writes each row as a line of JSON, as SQL's `to_json` spells it."""
        row = Term.call("to_json", [Term.across("struct_pack", [Term.columns(None)])])
        parts = self._selected([row.cast("VARCHAR", True)])
        with _replacing(path) as file:
            for part in parts:
                for batch in part.to_arrow().to_batches():
                    file.write("".join(f"{line}\n" for line in batch[0].to_pylist()).encode())

    def _selected(self, terms: list[Term]) -> Parts:
        return self._sessions.current().read_in_parts(self._query.select(terms))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._sessions.current().stream(self._query)


def _write_tables(
    path: str | os.PathLike[str],
    tables: Iterator[pa.Table],
    open_writer: Callable[[BinaryIO, pa.Schema], Any],
) -> None:
    first = next(tables)
    with _replacing(path) as file, open_writer(file, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)


def _nullable_integer(ty: pa.DataType) -> object:
    import pandas

    unsigned = "U" if pa.types.is_unsigned_integer(ty) else ""
    return pandas.api.types.pandas_dtype(f"{unsigned}Int{ty.bit_width}")


def _is_plain(ty: pa.DataType) -> bool:
    """Whether CSV holds the type without quotes. Other values are written as SQL spells them."""
    tests = (pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean, pa.types.is_date)
    return any(test(ty) for test in tests) or pa.types.is_floating(ty)


def _without_formulas(text: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    import pyarrow.compute

    return pyarrow.compute.replace_substring_regex(text, r"^([=+\-@\t\r])", r"'\1")


def _as_text(name: str) -> Term:
    return Term.column(name).cast("VARCHAR", True)


@contextlib.contextmanager
def _replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once it is whole."""
    target = Path(path).resolve()
    partial = target.parent / f".{uuid.uuid4().hex}.partial"
    try:
        if Path(path).exists() and not Path(path).is_file():  # a pipe must stay a pipe
            with Path(path).open("wb") as file:
                yield file
            return
        with partial.open("xb") as file:
            yield file
        partial.replace(target)
    except OSError as error:
        raise StorageError(f'cannot write "{path}": {error.strerror or error}') from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
