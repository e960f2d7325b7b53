"""Writes a query's rows to a file, a part at a time."""

import contextlib
import itertools
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from everview._errors import PlanError, StorageError
from everview._everview import Parts, Query, Term
from everview._files.options import Options, parsed_options
from everview._files.paths import COMPRESSIONS, compression_of

_Write = Callable[[BinaryIO, Parts], int]


def prepared(
    query: Query, path: str, format: str, given: Mapping[str, Any]
) -> tuple[Query, Callable[[Parts], int]]:
    """The query to run, and what writes its rows to `path` and counts them."""
    options = parsed_options("write", format, given)
    codec = None if format == "parquet" else compression_of(path, options.compression)
    if codec not in (None, *COMPRESSIONS.values()):
        raise PlanError(f"cannot write {format} with the compression {codec}")
    query, write = {"csv": _csv, "ndjson": _ndjson, "parquet": _parquet}[format](
        query, path, options
    )

    def write_file(parts: Parts) -> int:
        with (
            _replacing(path) as file,
            file if codec is None else pa.CompressedOutputStream(file, codec) as stream,
        ):
            return write(stream, parts)

    return query, write_file


def _parquet(query: Query, _path: str, options: Options) -> tuple[Query, _Write]:
    codec = "snappy" if options.compression in (None, "auto") else options.compression
    if codec == "bz2":
        raise PlanError("cannot write parquet with the compression bz2")

    def open_writer(file: BinaryIO, schema: pa.Schema) -> Any:
        return pyarrow.parquet.ParquetWriter(file, schema, compression=compression_of("", codec))

    def write(file: BinaryIO, parts: Parts) -> int:
        return _write_tables(file, (it.with_durations().to_arrow() for it in parts), open_writer)

    return query, write


def _csv(query: Query, path: str, options: Options) -> tuple[Query, _Write]:
    schema = query.schema()
    is_tabbed = ".tsv" in Path(path.lower()).suffixes[-2:]
    style = pyarrow.csv.WriteOptions(
        include_header=options.header is not False,
        delimiter=options.delimiter or ("\t" if is_tabbed else ","),
    )

    def escaped(table: pa.Table) -> pa.Table:
        columns = [
            _without_formulas(column) if _is_text(field.type) else column
            for field, column in zip(schema, table.columns, strict=True)
        ]
        return pa.table(columns, names=_without_formulas(pa.array(schema.names)).to_pylist())

    def open_writer(file: BinaryIO, written: pa.Schema) -> Any:
        return pyarrow.csv.CSVWriter(file, written, write_options=style)

    def write(file: BinaryIO, parts: Parts) -> int:
        tables = (part.to_arrow() for part in parts)
        return _write_tables(
            file, map(escaped, tables) if options.escape_formulas else tables, open_writer
        )

    columns = [Term.column(field.name) for field in schema]
    texts = [
        column if _is_plain(field.type) else column.cast("VARCHAR", True)
        for field, column in zip(schema, columns, strict=True)
    ]
    return query.select(texts), write


def _ndjson(query: Query, _path: str, _options: Options) -> tuple[Query, _Write]:
    def write(file: BinaryIO, parts: Parts) -> int:
        count = 0
        for batch in (batch for part in parts for batch in part.to_arrow().to_batches()):
            file.write("".join(f"{line}\n" for line in batch[0].to_pylist()).encode())
            count += len(batch)
        return count

    row = Term.call("to_json", [Term.across("struct_pack", [Term.columns(None)])])
    return query.select([row.cast("VARCHAR", True)]), write


def _write_tables(
    file: BinaryIO, tables: Iterator[pa.Table], open_writer: Callable[[BinaryIO, pa.Schema], Any]
) -> int:
    first, count = next(tables), 0
    with open_writer(file, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)
            count += len(table)
    return count


def _is_plain(ty: pa.DataType) -> bool:
    """Whether CSV holds the type without quotes. Other values are written as SQL spells them."""
    tests = (pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean, pa.types.is_date)
    return any(test(ty) for test in tests) or pa.types.is_floating(ty)


def _is_text(ty: pa.DataType) -> bool:
    """Whether a value may begin with any character."""
    return bool(pa.types.is_string(ty) or pa.types.is_binary(ty))


def _without_formulas(text: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    return pc.replace_substring_regex(text, r"^([=+\-@\t\r])", r"'\1")


@contextlib.contextmanager
def _replacing(path: str) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once it is whole."""
    partial = None
    try:
        named = Path(path).expanduser()
        if named.exists() and not named.is_file():  # a pipe must stay a pipe
            with named.open("wb") as file:
                yield file
            return
        target = named.resolve()
        partial = target.parent / f".{uuid.uuid4().hex}.partial"
        with partial.open("xb") as file:
            yield file
        partial.replace(target)
    except (OSError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise StorageError(f'cannot write "{path}": {reason}') from error
    finally:
        if partial is not None:
            with contextlib.suppress(OSError):
                partial.unlink()
