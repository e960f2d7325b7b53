"""A view's types as PostgreSQL's, and its values as text that the server reads back exactly."""

import datetime as dt
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from everview._connectors.postgres.parsing import DAY, DAYS_IN_400_YEARS, EPOCH
from everview._errors import PlanError
from everview._type_notes import note_of

# As `format_type` spells them.
_TYPES = {
    pa.null(): "text",
    pa.bool_(): "boolean",
    pa.int8(): "smallint",
    pa.int16(): "smallint",
    pa.int32(): "integer",
    pa.int64(): "bigint",
    pa.uint8(): "smallint",
    pa.uint16(): "integer",
    pa.uint32(): "bigint",
    pa.uint64(): "numeric(20,0)",
    pa.float32(): "real",
    pa.float64(): "double precision",
    pa.string(): "text",
    pa.binary(): "bytea",
    pa.date32(): "date",
    pa.time64("us"): "time without time zone",
    pa.timestamp("us"): "timestamp without time zone",
    pa.timestamp("us", "UTC"): "timestamp with time zone",
    pa.month_day_nano_interval(): "interval",
}
_INTEGERS = {"smallint", "integer", "bigint"}


def type_name(field: pa.Field) -> str:
    ty = field.type
    if (note := note_of(field)) in ("json", "uuid"):
        return note
    if pa.types.is_decimal(ty):
        return f"numeric({ty.precision},{ty.scale})"
    if pa.types.is_list(ty) and not pa.types.is_nested(ty.value_type):
        return type_name(ty.value_field) + "[]"
    if pa.types.is_nested(ty):
        raise PlanError(
            f'PostgreSQL has no type for the column "{field.name}", which is a {ty}\n'
            "hint: Publish a view that applies to_json to it."
        )
    return _TYPES[ty]


def can_hold(theirs: str, ours: str) -> bool:
    """Whether a column of type `theirs` takes each value as it is, or else raises an error."""
    if ours in _INTEGERS:
        return theirs in _INTEGERS or theirs == "numeric"
    alike = {("text", "character varying"), ("json", "jsonb"), ("numeric", "numeric")}
    return theirs == ours or (ours.partition("(")[0], theirs) in alike and "[" not in ours


def spelled(values: pa.Array) -> pa.Array:
    ty = values.type
    if pa.types.is_list(ty):
        return _lists(values)
    if pa.types.is_binary(ty):
        return _each(values, lambda value: "\\x" + value.hex())
    if pa.types.is_interval(ty):
        return _each(values, lambda it: f"{it[0]} mons {it[1]} days {_time(it[2] // 1000, '+')}")
    if pa.types.is_time(ty):
        return _each(values.view(pa.int64()), _time)
    if pa.types.is_date(ty):
        return _moments(values, values.view(pa.int32()), DAY)
    if pa.types.is_timestamp(ty):
        # With no zone it is taken as UTC, which is the session's.
        return _moments(values.view(pa.timestamp("us")), values.view(pa.int64()), 1)
    return values.cast(pa.string())


def _each(values: pa.Array, spell: Callable[[Any], str]) -> pa.Array:
    return pa.array([None if it is None else spell(it) for it in values.to_pylist()], pa.string())


def _time(micros: int, plus: str = "") -> str:
    minutes, rest = divmod(abs(micros), 60_000_000)
    sign = "-" if micros < 0 else plus
    return f"{sign}{minutes // 60:02}:{minutes % 60:02}:{rest // 10**6:02}.{rest % 10**6:06}"


def _moments(values: pa.Array, counts: pa.Array, unit: int) -> pa.Array:
    extremes = [count or 0 for count in pc.min_max(counts).as_py().values()]
    if all(0 < count * unit // DAY + EPOCH <= dt.date.max.toordinal() for count in extremes):
        return values.cast(pa.string())
    return _each(counts, lambda count: _moment(count * unit))


def _moment(micros: int) -> str:
    days, time = divmod(micros, DAY)
    cycles, rest = divmod(days + EPOCH - 1, DAYS_IN_400_YEARS)
    date = dt.date.fromordinal(rest + 1)
    year = date.year + 400 * cycles
    shown, era = (year, "") if year > 0 else (1 - year, " BC")
    return f"{shown:04}-{date.month:02}-{date.day:02} {_time(time)}{era}"


def _lists(values: pa.Array) -> pa.Array:
    ends = values.offsets.to_pylist()
    items = [
        "NULL" if item is None else '"' + item.replace("\\", "\\\\").replace('"', '\\"') + '"'
        for item in spelled(values.values[ends[0] : ends[-1]]).to_pylist()
    ]
    spans = pairwise(end - ends[0] for end in ends)
    texts = ["{" + ",".join(items[start:end]) + "}" for start, end in spans]
    return pc.if_else(values.is_valid(), pa.array(texts, pa.string()), None)
