"""Rows as a sink's messages, and those messages as rows again. A row is its JSON text."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Sequence

import pyarrow as pa

from everview._errors import PlanError
from everview._expressions.expr import call
from everview._expressions.functions import col, lit, struct
from everview._json import strict_json
from everview._scratch import scratch_database
from everview._type_notes import is_json

_SPANS = json.JSONDecoder()


def require_spellable(schema: pa.Schema) -> None:
    def holds_blob(ty: pa.DataType) -> bool:
        inner = (ty.field(index).type for index in range(ty.num_fields))
        return any(pa.types.is_binary(each) or holds_blob(each) for each in inner)

    for field in schema:
        if holds_blob(field.type):
            raise PlanError(
                f'cannot publish the BLOB within column "{field.name}" as JSON\n'
                "hint: Turn it into text with base64()."
            )


def texts(
    change: pa.Table, key: Sequence[str], format: str
) -> Iterator[tuple[str | None, str, int]]:
    """The key, the row and the weight of each, mostly as SQL's `to_json` spells them."""
    places = [f"c{place}" for place in range(change.num_columns)]
    values = {}
    for field, place in zip(change.schema, places[:-1], strict=False):
        value = col(place)
        if pa.types.is_binary(field.type):
            value = call("base64", value)
        elif is_json(field) and format == "debezium":
            value = value.cast("VARCHAR")
        values[field.name.lower()] = value.alias(field.name)
    row = call("to_json", struct(*values.values()))
    keys = call("to_json", struct(*(values[name.lower()] for name in key))) if key else lit(None)
    with scratch_database() as db:
        table = db.create_table("change", change.rename_columns(places))
        rows = table.select(key=keys, row=row, weight=col(places[-1])).rows()
    return ((key and strict_json(key), strict_json(row), weight) for key, row, weight in rows)


def weighted(row: str, weight: int) -> str:
    return f'{row[:-1]},"_weight":{weight}}}'


def event(view: str, before: str | None, after: str | None) -> str:
    op = "c" if before is None else "d" if after is None else "u"
    return (
        f'{{"before":{before or "null"},"after":{after or "null"},"op":"{op}",'
        f'"ts_ms":{time.time_ns() // 10**6},"source":{{"table":{json.dumps(view)}}}}}'
    )


def row_in(value: str, format: str) -> tuple[str, int]:
    """The row that a message adds or removes, and how many times."""
    if format == "debezium":
        start = len('{"before":')
        end = _SPANS.raw_decode(value, start)[1]
        before, start = value[start:end], end + len(',"after":')
        after = value[start : _SPANS.raw_decode(value, start)[1]]
        return (before, -1) if after == "null" else (after, 1)
    row, found, weight = value.rpartition(',"_weight":')
    is_weighted = found and weight[:-1].removeprefix("-").isdigit()
    return (row + "}", int(weight[:-1])) if is_weighted else (value, 1)
