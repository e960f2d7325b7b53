"""What can be asked of a query: its columns, its plan and its rows."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from everview._errors import DataError
from everview._everview import Parts, Query, Rows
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

    def _parts(self) -> Parts:
        return self._sessions.current().read_in_parts(self._query)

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

        table = self._read().with_durations().to_arrow()
        _refuse_end_of_day(table, "Polars")
        return polars.DataFrame(table)

    def to_pandas(self) -> pandas.DataFrame:
        """The rows as a pandas dataframe. Intervals become durations, a month being 30 days.

        Integers among NULLs get a nullable type such as `Int64`, since floats would round them.
        """
        table = self._read().with_durations().to_arrow()
        _refuse_end_of_day(table, "pandas")
        frame: pandas.DataFrame = table.to_pandas()
        for position, column in enumerate(table.columns):
            if column.null_count and pa.types.is_integer(column.type):
                frame.isetitem(position, column.to_pandas(types_mapper=_nullable_integer).array)
            elif pa.types.is_nested(column.type):
                frame.isetitem(position, column.to_pandas(integer_object_nulls=True).array)
        return frame

    def rows(self) -> list[tuple[Any, ...]]:
        """The rows as tuples. Intervals become `timedelta`, a month being 30 days."""
        return self._read().tuples()

    def write_parquet(self, path: str | os.PathLike[str], *, compression: str = "snappy") -> None:
        """Writes the rows to a Parquet file. Intervals become durations, a month being 30 days."""
        self._write_file(path, "parquet", compression=compression)

    def write_csv(
        self,
        path: str | os.PathLike[str],
        *,
        include_header: bool = True,
        separator: str | None = None,
        escape_formulas: bool = True,
    ) -> None:
        """Writes a header and the rows to a CSV file. NULL is an empty field, without quotes.

        With `escape_formulas`, text that a spreadsheet would run gets an apostrophe before it.
        A name that ends in `.gz` gives a compressed file, and one in `.tsv` tabs.
        """
        self._write_file(
            path, "csv", separator=separator, header=include_header, escape_formulas=escape_formulas
        )

    def write_ndjson(self, path: str | os.PathLike[str]) -> None:
        """Writes each row as a line of JSON, as SQL's `to_json` spells it."""
        self._write_file(path, "ndjson")

    def _write_file(self, path: str | os.PathLike[str], format: str, **options: object) -> None:
        from everview._files.writing import prepared

        query, write = prepared(self._query, os.fspath(path), format, options)
        write(self._sessions.current().read_in_parts(query))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._sessions.current().stream(self._query)


def _refuse_end_of_day(table: pa.Table, library: str) -> None:
    """SQL has the time 24:00, which Polars would make NULL."""

    def has_it(array: pa.Array) -> bool:
        if pa.types.is_time(array.type):
            return bool(array.cast(pa.int64()).index(86_400_000_000).as_py() >= 0)
        if pa.types.is_struct(array.type):
            return any(map(has_it, array.flatten()))
        return pa.types.is_nested(array.type) and has_it(array.values)

    for at, field in enumerate(table.schema):
        if "time64" in str(field.type) and any(map(has_it, table[at].chunks)):
            raise DataError(
                f'column "{field.name}" has the time 24:00, which {library} cannot hold\n'
                "hint: Cast it to text."
            )


def _nullable_integer(ty: pa.DataType) -> object:
    import pandas

    unsigned = "U" if pa.types.is_unsigned_integer(ty) else ""
    return pandas.api.types.pandas_dtype(f"{unsigned}Int{ty.bit_width}")
