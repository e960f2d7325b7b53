"""Reads CSV, Parquet and NDJSON files as streams of Arrow batches. Imported on use."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import pyarrow as pa

from everview._errors import DataError
from everview._files.csv_scan import CsvScan
from everview._files.json_scan import JsonScan
from everview._files.options import parsed_options
from everview._files.parquet_scan import ParquetScan
from everview._files.paths import expanded, format_named
from everview._files.scan import Request, Scan

__all__ = ["load", "open_file", "scan_of"]

T = TypeVar("T")
_SCANS: dict[str, Callable[[Request], Scan]] = {
    "csv": CsvScan,
    "ndjson": JsonScan,
    "parquet": ParquetScan,
}


def open_file(
    path: str | os.PathLike[str],
    schema: pa.Schema | None = None,
    *,
    format: str | None = None,
    **options: Any,
) -> pa.RecordBatchReader:
    """The rows of one file. Columns that `schema` has take its names and types."""
    return scan_of([os.fspath(path)], format, options, table=schema).reader()


def load(
    pattern: str | os.PathLike[str],
    table: pa.Schema | None,
    write: Callable[[pa.RecordBatchReader], T],
) -> T:
    """Has `write` put the rows of some files into a table, which has these columns if it exists."""
    try:
        return scan_of(expanded([os.fspath(pattern)]), None, {}, table=table).load(write)
    except DataError as error:
        if re.search(r"\nhint: .*\w=", str(error)):
            error.args = (f"{error} Options go to read_csv and its kind, or to COPY.",)
        raise


def scan_of(paths: list[str], format: str | None, options: Mapping[str, Any], **rest: Any) -> Scan:
    """A scan of `paths`, whose names tell their format by default. The `rest` is of a `Request`."""
    format = format or _common_format(paths)
    parsed = parsed_options("read", format, options)
    return _SCANS[format](Request(paths, parsed, **rest))


def _common_format(paths: list[str]) -> str:
    first = format_named(paths[0])
    odd = next((path for path in paths if first is None or format_named(path) != first), None)
    if first is not None and odd is None:
        return first
    problem = f'cannot tell the format of "{odd}" from its name'
    if first is not None:
        problem = f'"{paths[0]}" and "{odd}" are not of one format'
    raise DataError(
        f"{problem}\nhint: Name the format, with read_csv, read_parquet or read_ndjson."
    )
