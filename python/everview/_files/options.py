"""The options of reading and writing, under their own names and DuckDB's."""

import codecs
import difflib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from everview._errors import PlanError


@dataclass(frozen=True)
class Options:
    """What the user has settled. The rest is found out from the file."""

    delimiter: str | None = None
    quote: str = '"'
    escape: str | None = None
    comment: str | None = None
    header: bool | None = None
    skip: int | None = None
    names: list[str] | None = None
    null_padding: bool = False
    null_values: list[str] = field(default_factory=list)
    empty_is_null: bool = True
    allow_quoted_nulls: bool | None = None
    all_varchar: bool = False
    decimal: str | None = None
    day_first: bool | None = None
    date_format: str | None = None
    timestamp_format: str | None = None
    types: dict[str, str] | list[str] = field(default_factory=dict)
    columns: dict[str, str] | None = None
    encoding: str = "utf-8"
    compression: str | None = None
    union_by_name: bool = False
    filename: bool | str = False
    hive_partitioning: bool = True
    truncate_nanoseconds: bool = False
    escape_formulas: bool = True


_DUCKDB_NAMES = {
    **dict.fromkeys(["delim", "sep", "separator"], "delimiter"),
    **dict.fromkeys(["nullstr", "null"], "null_values"),
    **dict.fromkeys(["dtypes", "column_types"], "types"),
    "column_names": "names",
    "decimal_separator": "decimal",
    "dateformat": "date_format",
    "timestampformat": "timestamp_format",
}
# They tune how DuckDB samples and scans, which here changes nothing.
_WITHOUT_EFFECT = {"auto_detect", "sample_size", "parallel", "buffer_size"}

_ANY_READ = {"union_by_name", "filename"}
_TEXT_READ = _ANY_READ | {
    *("types", "columns", "encoding", "compression"),
    *("day_first", "date_format", "timestamp_format"),
}
_PARQUET_READ = {"hive_partitioning", "truncate_nanoseconds"}
_ALLOWED = {
    ("read", "parquet"): _ANY_READ | _PARQUET_READ,
    ("read", "ndjson"): _TEXT_READ,
    ("read", "csv"): set(Options.__dataclass_fields__) - {"escape_formulas", *_PARQUET_READ},
    ("write", "parquet"): {"compression"},
    ("write", "ndjson"): {"compression"},
    ("write", "csv"): {"compression", "delimiter", "header", "escape_formulas"},
}


def parsed_options(verb: str, format: str, given: Mapping[str, Any]) -> Options:
    """Checks the options that are `given` to `verb`, which is "read" or "write"."""
    if (verb, format) not in _ALLOWED:
        raise PlanError(f'unknown format "{format}"\nhint: Use "csv", "parquet" or "ndjson".')
    allowed, values = _ALLOWED[verb, format], {}
    for spelled, value in given.items():
        name = _DUCKDB_NAMES.get(spelled, spelled)
        if value is None or (verb == "read" and name in _WITHOUT_EFFECT):
            continue
        if name not in allowed:
            near = difflib.get_close_matches(name, allowed, 1)
            hint = f"Did you mean {near[0]}?" if near else f"Use {', '.join(sorted(allowed))}."
            raise PlanError(f"cannot {verb} {format} with the option {spelled}\nhint: {hint}")
        if name in values:
            raise PlanError(f"the option {name} is given twice")
        check, wanted = _CHECKS.get(name, (_flag, "true or false"))
        try:
            values[name] = check(value)
        except (ValueError, LookupError) as error:
            raise PlanError(f"the option {spelled} must be {wanted}, not {value!r}") from error
    if "null_values" in values and given.get("null_values") is None:
        values.setdefault("empty_is_null", False)  # DuckDB's marker replaces the empty field
    options = Options(**values)
    if options.delimiter and options.delimiter in (options.quote, options.escape):
        raise PlanError("the delimiter must differ from the quote and the escape")
    return options


def _required(value: Any, is_right: bool) -> Any:
    if not is_right:
        raise ValueError(value)
    return value


def _flag(value: Any) -> bool:
    return bool(_required(value, value in (True, False)))


def _text(value: Any) -> str:
    return str(_required(value, isinstance(value, str)))


def _texts(value: Any) -> list[str]:
    return [_text(each) for each in (value if isinstance(value, list | tuple) else [value])]


def _mark(value: Any) -> str:
    """One character, or none."""
    mark = "\t" if value == r"\t" else _text(value)
    return str(
        _required(mark, len(mark) <= 1 and mark.isascii() and mark not in ("\r", "\n", "\0"))
    )


def _types(value: Any) -> dict[str, str]:
    return {name: _text(ty) for name, ty in _required(value, isinstance(value, dict)).items()}


def _encoding(value: Any) -> str:
    "".encode(_text(value))  # refuses the codecs that are not for text
    return codecs.lookup(value).name.removesuffix("-sig")


def _date_format(value: Any) -> str:
    return str(_required(value, "%" in _text(value)))


_CODECS = ("auto", "none", "uncompressed", "gzip", "bz2", "zstd", "snappy", "lz4", "brotli")
_CHECKS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "delimiter": (lambda it: _required(_mark(it), it != ""), "one ASCII character"),
    **dict.fromkeys(["quote", "escape", "comment"], (_mark, "one ASCII character")),
    "skip": (lambda it: _required(it, type(it) is int and 0 <= it < 2**63), "a number of lines"),
    **dict.fromkeys(["names", "null_values"], (_texts, "a list of strings")),
    "decimal": (lambda it: _required(it, it in (".", ",")), '"." or ","'),
    **dict.fromkeys(["date_format", "timestamp_format"], (_date_format, 'like "%d/%m/%Y"')),
    "types": (lambda it: _texts(it) if isinstance(it, list) else _types(it), "types by name"),
    "columns": (_types, "types by name"),
    "encoding": (_encoding, 'an encoding such as "cp1252"'),
    "compression": (
        lambda it: _required(_text(it).lower(), it.lower() in _CODECS),
        f"one of {', '.join(_CODECS)}",
    ),
    "filename": (lambda it: it if isinstance(it, str) else _flag(it), "true, false or a name"),
}
