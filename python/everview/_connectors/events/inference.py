"""The columns of a table that is created for messages, from their schema or their values."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

import pyarrow as pa

from everview._connectors.events.changes import parsed
from everview._connectors.events.decoding import row_schema, unwrapped
from everview._connectors.events.values import Described, semantic_type
from everview._errors import DataError
from everview._type_notes import noted_field

_LITERAL = {
    **{name: pa.type_for_alias(name) for name in ("int8", "int16", "int32", "int64", "string")},
    **{"float": pa.float32(), "double": pa.float64(), "boolean": pa.bool_(), "bytes": pa.binary()},
    **{"float32": pa.float32(), "float64": pa.float64()},
}
_SEMANTIC = {
    "Date": pa.date32(),
    "Time": pa.time64("us"),
    "Timestamp": pa.timestamp("us"),
    "ZonedTimestamp": pa.timestamp("us", "UTC"),
    "Duration": pa.month_day_nano_interval(),
    "Interval": pa.month_day_nano_interval(),
    "VariableScaleDecimal": pa.decimal128(38, 10),
}
_OF_VALUES = {bool: pa.bool_(), int: pa.int64(), Decimal: pa.float64(), float: pa.float64()}


def inferred(
    messages: Iterable[tuple[bytes | None, bytes | None]], format: str
) -> tuple[pa.Schema, list[str]]:
    """The columns that keys and values suggest, which may be none, and Debezium's primary key."""
    fields: dict[str, pa.Field] = {}
    key: list[str] = []
    for key_text, text in messages:
        try:
            row, schema = unwrapped(parsed(text or b"null"))
            if format == "debezium":
                row, schema = row["after"] or row["before"], row_schema(schema)
            declared = [_declared(each["field"], each) for each in schema.get("fields", ())]
            found = declared or [_of_value(*each) for each in row.items() if each[0] != "_weight"]
        except (DataError, LookupError, TypeError, ValueError, AttributeError, RecursionError):
            continue  # the decoder will say what is wrong with it
        for field in found:
            known = fields.setdefault(field.name.lower(), field)
            if known.type == pa.null() or (known.type, field.type) == (pa.int64(), pa.float64()):
                fields[field.name.lower()] = field.with_name(known.name)
        if format == "debezium" and not key:
            key = _names_in(key_text)
    typed = [it.with_type(pa.string()) if it.type == pa.null() else it for it in fields.values()]
    return pa.schema(typed), key if all(name.lower() in fields for name in key) else []


def _names_in(key: bytes | None) -> list[str]:
    try:
        value, _ = unwrapped(parsed(key or b"null"))
    except DataError:
        return []
    return list(value) if isinstance(value, Mapping) else []


def _of_value(name: str, value: Any) -> pa.Field:
    if isinstance(value, dict | list):
        return noted_field(name, "json")
    return pa.field(name, pa.null() if value is None else _OF_VALUES.get(type(value), pa.string()))


def _declared(name: str, described: Described) -> pa.Field:
    semantic = semantic_type(described).removeprefix("Micro").removeprefix("Nano")
    if semantic in _SEMANTIC:
        return pa.field(name, _SEMANTIC[semantic])
    if semantic == "Decimal":
        parameters = described["parameters"]
        digits = min(38, int(parameters.get("connect.decimal.precision", 38)))
        return pa.field(name, pa.decimal128(digits, min(digits, max(0, int(parameters["scale"])))))
    if semantic in ("Json", "Uuid"):
        return noted_field(name, semantic.lower())
    if described["type"] == "array":
        return pa.field(name, pa.list_(_declared("item", described["items"])))
    ty = _LITERAL.get(described["type"])
    return noted_field(name, "json") if ty is None else pa.field(name, ty)
