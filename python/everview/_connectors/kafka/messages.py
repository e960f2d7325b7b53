"""Rows as a sink's messages, and those messages as rows again. A row is its JSON text."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Sequence

import pyarrow as pa

from everview._database import connect
from everview._expr import call
from everview._functions import col, lit, struct

_SPANS = json.JSONDecoder()


def texts(change: pa.Table, key: Sequence[str]) -> Iterator[tuple[str | None, str, int]]:
    """The key, the row and the weight of each, as SQL's `to_json` spells them, blobs in base64."""
    names = change.column_names[:-1]
    places = [f"c{place}" for place in range(change.num_columns)]
    values = {
        name.lower(): (call("base64", col(at)) if pa.types.is_binary(ty) else col(at)).alias(name)
        for name, at, ty in zip(names, places, change.schema.types, strict=False)
    }
    row = call("to_json", struct(*values.values()))
    keys = call("to_json", struct(*(values[name.lower()] for name in key))) if key else lit(None)
    with connect(threads=1, clock="manual") as db:
        table = db.create_table("change", change.rename_columns(places))
        yield from table.select(key=keys, row=row, weight=col(places[-1])).rows()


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
