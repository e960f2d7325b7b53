"""Values of JSON as those of a column. What is left as it is, the write converts or refuses."""

from __future__ import annotations

import base64
import datetime
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal, TypeAlias

import pyarrow as pa

from everview._arguments import require_choice
from everview._errors import DataError
from everview._type_notes import is_json

Convert: TypeAlias = Callable[[Any], Any]
Described: TypeAlias = Mapping[str, Any]
"""A field of a Kafka Connect schema. It is empty if the event has no schema."""
TimeUnit: TypeAlias = Literal["ms", "us", "ns"]
Decimals: TypeAlias = Literal["string", "base64"]

_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_DAY = 86_400
_EPOCH = datetime.datetime(1970, 1, 1)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})+")
_PERIOD = re.compile(r"P(-?\d+)Y(-?\d+)M(-?\d+)DT(-?\d+)H(-?\d+)M(-?[\d.]+)S")
_PARTS = ("years", "months", "days", "hours", "minutes", "seconds")


@dataclass(frozen=True)
class Spelling:
    """How to read the values that may mean several things where no schema says which."""

    time_unit: TimeUnit | None = None
    decimals: Decimals | None = None

    def __post_init__(self) -> None:
        require_choice("time_unit", self.time_unit, (None, "ms", "us", "ns"))
        require_choice("decimals", self.decimals, (None, "string", "base64"))


def json_text(value: Any) -> str:
    """`json.dumps`, with decimals as numbers."""
    if isinstance(value, dict):
        members = (f"{json_text(str(name))}:{json_text(each)}" for name, each in value.items())
        return f"{{{','.join(members)}}}"
    if isinstance(value, list):
        return f"[{','.join(map(json_text, value))}]"
    if isinstance(value, Decimal):
        return str(value)
    return json.dumps(value, ensure_ascii=False, default=str)


def converter(
    field: pa.Field, described: Described, spelling: Spelling, has_json_as_text: bool
) -> Convert | None:
    """What a value that is not null goes through on its way to `field`, if anything."""
    ty, types = field.type, pa.types
    if encoded := _by_schema(described):
        return encoded
    if is_json(field):
        return lambda it: it if has_json_as_text and isinstance(it, str) else json_text(it)
    if types.is_floating(ty):
        return _float
    if types.is_decimal(ty):
        return lambda value: _decimal(value, ty.scale, spelling.decimals)
    if types.is_binary(ty):
        return lambda value: _bytes(value) if isinstance(value, str) else value
    if types.is_date(ty):
        return _for_integers(_date)
    if types.is_timestamp(ty):
        unit = spelling.time_unit
        return _for_integers(lambda it: _timestamp(it, unit or _unit_of_timestamp(it), ty.tz))
    if types.is_time(ty):
        return _for_integers(lambda it: _time(it, spelling.time_unit or _unit_of_time(it)))
    if types.is_interval(ty):
        return _interval

    def inner(field: pa.Field, described: Described) -> Convert:
        convert = converter(field, described, spelling, has_json_as_text)
        return lambda value: value if value is None or convert is None else convert(value)

    if types.is_list(ty):
        item = inner(ty.value_field, described.get("items", {}))
        return lambda value: list(map(item, value)) if isinstance(value, list) else value
    if types.is_map(ty):
        item = inner(ty.item_field, described.get("values", {}))
        return lambda it: {k: item(v) for k, v in it.items()} if isinstance(it, dict) else it
    if types.is_struct(ty):
        members = members_of(described)
        known = {it.name.lower(): inner(it, members.get(it.name.lower(), {})) for it in ty}
        return lambda value: (
            {name: known[name.lower()](it) for name, it in value.items() if name.lower() in known}
            or dict.fromkeys(known)
            if isinstance(value, dict)
            else value
        )
    return None


def members_of(described: Described) -> dict[str, Described]:
    return {member["field"].lower(): member for member in described.get("fields", ())}


def semantic_type(described: Described) -> str:
    """The last part of a name such as `io.debezium.time.MicroTimestamp`."""
    name = str(described.get("name", ""))
    is_known = name.startswith(("io.debezium.", "org.apache.kafka.connect.data."))
    return name.rpartition(".")[2] if is_known else ""


def _by_schema(described: Described) -> Convert | None:
    name = semantic_type(described)
    unit = "us" if name.startswith("Micro") else "ns" if name.startswith("Nano") else "ms"
    match name.removeprefix("Micro").removeprefix("Nano"):
        case "Date":
            return _for_integers(_date)
        case "Timestamp":
            return _for_integers(lambda value: _timestamp(value, unit, None))
        case "Time":
            return _for_integers(lambda value: _time(value, unit))
        case "Duration":
            return lambda value: _interval(_microseconds(int(value), unit))
        case "Decimal":
            scale = int(described["parameters"]["scale"])
            return lambda value: _decimal(value, scale, "base64")
        case "VariableScaleDecimal":
            return lambda value: _decimal(value, 0, "base64")
    return None


def _for_integers(convert: Callable[[int], Any]) -> Convert:
    return lambda value: convert(value) if type(value) is int else value


def _float(value: Any) -> Any:
    if isinstance(value, dict):
        value = _decimal(value, 0, None)
    is_number = type(value) in (int, Decimal) or value in ("NaN", "Infinity", "-Infinity")
    return float(value) if is_number else value


def _bytes(text: str) -> bytes:
    try:
        return base64.b64decode(text, validate=True)
    except ValueError:
        raise DataError(f"{text[:40]!r} is not base64") from None


def _decimal(value: Any, scale: int, decimals: Decimals | None) -> Any:
    if isinstance(value, dict) and value.keys() == {"scale", "value"}:
        return _decimal(value["value"], value["scale"], "base64")
    if not isinstance(value, str):
        return value
    if decimals != "base64" and _NUMBER.fullmatch(value):
        if decimals is None and _BASE64.fullmatch(value):
            raise DataError(
                f"{value!r} may be a number or base64\n"
                'hint: Say which with decimals="string" or "base64".'
            )
        return Decimal(value)
    if decimals == "string" or not value:
        return value
    return Decimal(f"{int.from_bytes(_bytes(value), signed=True)}e{-scale}")


def _microseconds(count: int, unit: str) -> int:
    """Nanoseconds are cut off, as no column holds them."""
    return count * 10**6 // _PER_SECOND[unit]


def _date(days: int) -> Any:
    return _EPOCH.date() + datetime.timedelta(days)


def _timestamp(count: int, unit: str, zone: str | None) -> Any:
    moment = _EPOCH + datetime.timedelta(microseconds=_microseconds(count, unit))
    return moment.replace(tzinfo=datetime.UTC) if zone else moment


def _time(count: int, unit: str) -> Any:
    if not 0 <= count < _DAY * _PER_SECOND[unit]:
        raise DataError(f"{count} {unit} is not a time of day")
    return _timestamp(count, unit, None).time()


def _unit_of_timestamp(count: int) -> str:
    """The one unit in which it is a date that is likely: from 1900 to 2200, but not about 1970."""
    for unit, per_second in _PER_SECOND.items():
        seconds = count // per_second
        # In a coarser unit, a count that is this large is past the year 9999.
        least = 84 * _DAY if unit == "ms" else 253_402_301
        if count == 0 or (abs(seconds) >= least and -2_208_988_800 <= seconds < 7_258_118_400):
            return unit
    raise _unknown_unit(count)


def _unit_of_time(count: int) -> str:
    if 0 < count < _DAY * _PER_SECOND["ms"]:
        raise _unknown_unit(count)
    return "us" if count < _DAY * _PER_SECOND["us"] else "ns"


def _unknown_unit(count: int) -> DataError:
    return DataError(
        f'cannot tell the unit of the time {count}\nhint: Give time_unit="ms", "us" or "ns".'
    )


def _interval(value: Any) -> Any:
    if type(value) is int:
        return datetime.timedelta(microseconds=value)
    if isinstance(value, str) and (match := _PERIOD.fullmatch(value)):
        return " ".join(f"{n} {part}" for n, part in zip(match.groups(), _PARTS, strict=True))
    return value
