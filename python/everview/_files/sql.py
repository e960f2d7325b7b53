"""What the engine calls for the files in a statement. Arguments come as a JSON object."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from everview._arguments import column_type
from everview._errors import DataError, PlanError
from everview._everview import Function, Parts, Query, table_schema
from everview._files import scan_of
from everview._files.paths import expanded, format_named, reading
from everview._files.scan import Scan
from everview._files.writing import prepared

_FORMATS = {"read_csv": "csv", "read_parquet": "parquet", "parquet_scan": "parquet"}
_FORMATS |= {"read_json": "ndjson", "read_ndjson": "ndjson"}
_JSON_LAYOUTS = ("auto", "array", "newline_delimited", "nd", "unstructured")

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def query_of_files(function: str, path: Paths, options: Mapping[str, Any]) -> Query:
    """What SQL's `function` gives, for arguments that are Python's."""

    def spelled(value: object) -> object:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        raise PlanError(f"{function} cannot take {value!r}")

    if own := options.keys() & {"function", "in", "into"}:
        raise PlanError(f"there is no option {min(own)}")
    arguments = {**options, "function": function, "path": path}
    for name in {"types", "dtypes", "column_types", "columns"} & options.keys():
        types = options[name]
        if isinstance(types, pa.Schema):
            arguments[name] = {field.name: Function.type_name(field) for field in types}
        elif isinstance(types, Mapping):
            arguments[name] = {key: _type_name(ty) for key, ty in types.items()}
        elif isinstance(types, list):
            arguments[name] = list(map(_type_name, types))
    return Query.of_files(json.dumps(arguments, default=spelled))


def describe(arguments: str) -> tuple[str, pa.Schema]:
    """The arguments with all that reading the files has settled, and the files' columns."""
    given = json.loads(arguments)
    scan = _scan(given, None)
    settled = {}
    if "into" not in given or not scan.knows_columns:
        scan.survey()
        settled = scan.settled()
    fields = [_as_declared(field, scan) for field in scan.schema()]
    if "into" in given:
        for field in fields:
            if field.name not in given["into"]:
                raise DataError(
                    f'cannot copy from "{scan.request.paths[0]}": '
                    f'the table has no column "{field.name}"'
                )
        fields = fields or list(scan.request.table or [])
    if not fields:
        raise DataError(f'"{scan.request.paths[0]}" is empty, so it has no columns')
    if any(not Path(each).expanduser().is_absolute() for each in _patterns(given)):
        given["in"] = str(Path.cwd())
    return json.dumps(given | settled, ensure_ascii=False), pa.schema(fields)


def shareable(source: str) -> str | None:
    """`source` with its files as they are now, if `read` can take a share of it.

    Readers that saw different files would leave out some rows, and repeat others.
    """
    paths, format, _ = _located(given := json.loads(source))
    if (format or format_named(paths[0])) != "parquet":
        return None
    return json.dumps(given | {"path": paths, "sizes": list(map(_size, paths))})


def read(
    source: str,
    wanted: pa.Schema,
    receive: Callable[[pa.RecordBatchReader], None],
    share: tuple[int, int] | None = None,
) -> None:
    """Gives `receive` the `wanted` columns of what `describe` called `source`."""
    scan = _scan(json.loads(source), wanted, share)

    def checked(rows: pa.RecordBatchReader) -> None:
        receive(rows)
        found = {name.lower() for name in [*rows.schema.names, *scan.declared]}
        if lost := set(wanted.names) - found:
            raise PlanError(
                f'"{scan.request.paths[0]}" has no column "{min(lost)}" any more\n'
                "hint: It was rewritten after this query was built. Build the query again."
            )

    scan.load(checked)


def writer(arguments: str, query: Query) -> tuple[Query, Callable[[Parts], int]]:
    """For `COPY TO`: the query to run, and what writes its rows."""
    options = json.loads(arguments)
    del options["function"]
    if not isinstance(path := options.pop("path"), str):
        raise PlanError("COPY TO takes one path")
    return prepared(query, path, _copied_format(options, path), options)


def _type_name(ty: Any) -> str:
    return Function.type_name(column_type(ty))


def _scan(
    given: dict[str, Any], wanted: pa.Schema | None, share: tuple[int, int] | None = None
) -> Scan:
    paths, format, options = _located(given)
    into = options.pop("into", None)
    table = None if into is None else table_schema(list(into.items()))
    return scan_of(
        paths, format, options, table=table, by_position=True, wanted=wanted, share=share
    )


def _located(given: dict[str, Any]) -> tuple[list[str], str | None, dict[str, Any]]:
    """The files, their format if it is named, and the other arguments."""
    patterns, options = _patterns(given), dict(given)
    del options["path"]
    function = options.pop("function").removesuffix("_auto")
    paths = expanded(patterns, options.pop("in", None))
    for path, size in zip(paths, options.pop("sizes", []), strict=False):
        if _size(path) != size:
            raise DataError(
                f'"{path}" is not the same file for a worker as for the driver\n'
                "hint: Keep it in a folder that all machines share, and do not write it meanwhile."
            )
    format = _copied_format(options, paths[0]) if function == "COPY" else _FORMATS.get(function)
    if format == "ndjson" and options.get("format") in _JSON_LAYOUTS:
        del options["format"]
    return paths, format, options


def _size(path: str) -> int:
    with reading(path):
        return os.path.getsize(path)


def _patterns(given: dict[str, Any]) -> list[str]:
    patterns = given["path"] if isinstance(given["path"], list) else [given["path"]]
    if not patterns or not all(isinstance(each, str) and each for each in patterns):
        raise PlanError(f"expected a path or a list of paths, not {given['path']!r}")
    return patterns


def _copied_format(options: dict[str, Any], path: str) -> str:
    format = str(options.pop("format", None) or format_named(path) or "csv").lower()
    return "ndjson" if format in ("json", "jsonl") else format


def _as_declared(field: pa.Field, scan: Scan) -> pa.Field:
    """The engine reads some types from text. Lists and structs need SQL's cast."""
    declared = scan.declared.get(field.name)
    if declared is None:
        return field
    if not pa.types.is_nested(declared.type) or pa.types.is_nested(field.type):
        return declared
    if scan.request.table is None:
        raise PlanError(
            f'column "{field.name}" of a CSV file cannot be read as a list, struct or map\n'
            "hint: Read it as text, and cast that."
        )
    return field
