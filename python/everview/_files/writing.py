"""Writes a query's rows to a file, a part at a time."""

import contextlib
import itertools
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from everview._errors import PlanError, StorageError
from everview._everview import Parts, Query, Term
from everview._files.options import Options, parsed_options
from everview._files.paths import COMPRESSIONS, compression_of
from everview._json import strict_json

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

    def write(file: BinaryIO, parts: Parts) -> int:
        tables = (part.with_durations().to_arrow() for part in parts)
        first, count = next(tables), 0
        with pyarrow.parquet.ParquetWriter(
            file, first.schema, compression=compression_of("", codec)
        ) as writer:
            for table in itertools.chain([first], tables):
                writer.write_table(table)
                count += len(table)
        return count

    return query, write


def _csv(query: Query, path: str, options: Options) -> tuple[Query, _Write]:
    """PyArrow's writer would spell 1.0 as 1, and quote any number that SQL has spelled."""
    schema = query.schema()
    is_tabbed = ".tsv" in Path(path.lower()).suffixes[-2:]
    delimiter = options.delimiter or ("\t" if is_tabbed else ",")
    may_be_in_numbers = delimiter.isalnum() or delimiter in ".+- ()"

    def cells(texts: pa.Array, ty: pa.DataType) -> pa.Array:
        if options.escape_formulas and _is_text(ty):
            texts = _without_formulas(texts)
        if may_be_in_numbers or not _is_plain(ty):
            texts = pc.binary_join_element_wise(
                '"', pc.replace_substring(texts, '"', '""'), '"', ""
            )
        return texts.fill_null("")

    def write(file: BinaryIO, parts: Parts) -> int:
        if options.header is not False:
            names = cells(pa.array(schema.names), pa.string()).to_pylist()
            file.write(f"{delimiter.join(names)}\n".encode())
        count = 0
        for batch in _batches(parts):
            columns = map(cells, batch.columns, schema.types)
            file.write(_lines(pc.binary_join_element_wise(*columns, delimiter)))
            count += len(batch)
        return count

    return query.select([Term.column(name).cast("VARCHAR", True) for name in schema.names]), write


def _ndjson(query: Query, _path: str, _options: Options) -> tuple[Query, _Write]:
    def write(file: BinaryIO, parts: Parts) -> int:
        count = 0
        for batch in _batches(parts):
            file.write(strict_json(_lines(batch[0]).decode()).encode())
            count += len(batch)
        return count

    row = Term.call("to_json", [Term.across("struct_pack", [Term.columns(None)])])
    return query.select([row.cast("VARCHAR", True)]), write


def _batches(parts: Parts) -> Iterator[pa.RecordBatch]:
    return (batch for part in parts for batch in part.to_arrow().to_batches() if len(batch))


def _lines(texts: pa.Array) -> bytes:
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), "\n")
    return bytes(joined[0].as_buffer()) + b"\n"


def _is_plain(ty: pa.DataType) -> bool:
    """Whether CSV holds the type without quotes."""
    tests = (pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean, pa.types.is_date)
    return any(test(ty) for test in tests) or pa.types.is_floating(ty)


def _is_text(ty: pa.DataType) -> bool:
    """Whether a value may begin with any character."""
    return bool(pa.types.is_string(ty) or pa.types.is_binary(ty))


def _without_formulas(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, r"^([=+\-@\t\r\n])", r"'\1")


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
