"""Reads CSV, Parquet and NDJSON files as streams of Arrow batches. Imported on use."""

import os
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet

from everview._errors import DataError

__all__ = ["format_of", "open_file"]

_FORMATS = {
    **{".csv": "csv", ".tsv": "csv", ".txt": "csv", ".parquet": "parquet"},
    **{".ndjson": "ndjson", ".jsonl": "ndjson", ".json": "ndjson"},
}


def format_of(path: str | os.PathLike[str]) -> str | None:
    """The format that the end of a file's name stands for."""
    return _FORMATS.get(Path(os.fspath(path).lower().removesuffix(".gz")).suffix)


def open_file(
    path: str | os.PathLike[str],
    schema: pa.Schema | None = None,
    *,
    format: str | None = None,
    **options: Any,
) -> pa.RecordBatchReader:
    """The rows of one file. Columns that `schema` has take its names and types."""
    types = {field.name: field.type for field in schema or []}
    try:
        match format or format_of(path):
            case "csv":
                convert = pyarrow.csv.ConvertOptions(column_types=types, **options)
                return pyarrow.csv.open_csv(path, convert_options=convert)
            case "parquet":
                file = pyarrow.parquet.ParquetFile(path)
                return pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches())
            case "ndjson":
                return pyarrow.json.read_json(path).to_reader()
    except (pa.ArrowException, OSError) as error:
        raise DataError(f'cannot read "{path}": {error}') from error
    raise DataError(f'cannot tell the format of "{path}" from its name')
