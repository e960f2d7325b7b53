"""PostgreSQL's types as Arrow's, and its text, spelled under `server.SETTINGS`, as their values.

A value that the Arrow type cannot hold exactly raises `ValueError` or `OverflowError`.
"""

import datetime as dt
import re
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from everview._type_notes import noted_field

Texts: TypeAlias = Sequence[str | None]

DAY = 86_400_000_000
EPOCH = dt.date(1970, 1, 1).toordinal()
DAYS_IN_400_YEARS = 146_097

# By OID. Those of built-in types never change.
_TYPES = {
    16: pa.bool_(),
    17: pa.binary(),
    20: pa.int64(),
    21: pa.int16(),
    23: pa.int32(),
    26: pa.uint32(),
    700: pa.float32(),
    701: pa.float64(),
    1082: pa.date32(),
    1083: pa.time64("us"),
    1114: pa.timestamp("us"),
    1184: pa.timestamp("us", "UTC"),
    1186: pa.month_day_nano_interval(),
}
_NOTES = {114: "json", 3802: "json", 2950: "uuid"}
_NUMERIC = 1700

_MOMENT = re.compile(r"(\d+)-(\d\d)-(\d\d)(?: (\d[\d:.]+)(?:\+00)?)?( BC)?")
_INTERVAL = re.compile(
    r"P(?:(-?\d+)Y)?(?:(-?\d+)M)?(?:(-?\d+)D)?(?:T(?:(-?\d+)H)?(?:(-?\d+)M)?(?:(-?[\d.]+)S)?)?"
)
_ELEMENT = re.compile(r'"((?:[^"\\]++|\\.)*+)"|([^,]+)', re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)


def scalar_field(name: str, oid: int, modifier: int) -> pa.Field:
    """The field for a base type. One that everview has no counterpart of is text."""
    if oid == _NUMERIC:
        return pa.field(name, _numeric_type(modifier))
    if oid in _NOTES:
        return noted_field(name, _NOTES[oid])
    return pa.field(name, _TYPES.get(oid, pa.string()))


def _numeric_type(modifier: int) -> pa.DataType:
    if modifier < 0:
        return pa.decimal128(38, 18)
    precision, scale = (modifier - 4) >> 16, (((modifier - 4) & 0x7FF) ^ 0x400) - 0x400
    digits = max(precision - min(scale, 0), scale)
    return pa.decimal128(digits, max(scale, 0)) if digits <= 38 else pa.string()


def parse(texts: Texts, ty: pa.DataType) -> pa.Array:
    if pa.types.is_list(ty):
        return _lists(texts, ty)
    if pa.types.is_binary(ty):
        return _each(texts, lambda text: bytes.fromhex(text[2:]), ty)
    if pa.types.is_time(ty):
        return _each(texts, _time, ty)
    if pa.types.is_interval(ty):
        return _each(texts, _interval, ty)
    strings = pa.array(texts, pa.string())
    if pa.types.is_boolean(ty):
        return pc.equal(strings, "t")
    if pa.types.is_decimal(ty):
        return _decimals(strings, ty)
    try:
        return strings.cast(ty)
    except pa.ArrowInvalid:
        # Arrow reads only the years 1 to 9999.
        if pa.types.is_date(ty):
            return _each(texts, lambda text: _moment(text) // DAY, ty)
        if pa.types.is_timestamp(ty):
            return _each(texts, _moment, ty)
        raise


def _each(texts: Texts, read: Callable[[str], object], ty: pa.DataType) -> pa.Array:
    return pa.array([None if text is None else read(text) for text in texts], ty)


def _decimals(strings: pa.Array, ty: pa.DataType) -> pa.Array:
    # Arrow's cast can wrap around on too many digits, even if they are trailing zeros.
    strings = pc.replace_substring_regex(strings, r"(\.\d*[1-9])0+$|\.0+$", r"\1")
    fits = rf"^-?0?\d{{0,{ty.precision - ty.scale}}}(\.\d{{0,{ty.scale}}})?$"
    if not pc.all(pc.match_substring_regex(strings, fits), min_count=0).as_py():
        raise ValueError
    return strings.cast(ty)


def _seconds(text: str) -> int:
    whole, _, fraction = text.partition(".")
    return int(whole + fraction.ljust(6, "0"))


def _time(text: str) -> int:
    hours, minutes, seconds = text.split(":")
    micros = (int(hours) * 60 + int(minutes)) * 60_000_000 + _seconds(seconds)
    if not 0 <= micros <= DAY:
        raise ValueError
    return micros


def _moment(text: str) -> int:
    if not (found := _MOMENT.fullmatch(text)):
        raise ValueError
    year, month, day, time, before_christ = found.groups()
    cycles, rest = divmod(-int(year) if before_christ else int(year) - 1, 400)
    days = dt.date(rest + 1, int(month), int(day)).toordinal() + cycles * DAYS_IN_400_YEARS - EPOCH
    return days * DAY + (_time(time) if time else 0)


def _interval(text: str) -> tuple[int, int, int]:
    if not (found := _INTERVAL.fullmatch(text)):
        raise ValueError
    *whole, seconds = found.groups("0")
    years, months, days, hours, minutes = map(int, whole)
    micros = (hours * 60 + minutes) * 60_000_000 + _seconds(seconds)
    return years * 12 + months, days, micros * 1000


def _lists(texts: Texts, ty: pa.DataType) -> pa.Array:
    lists = [[] if text is None else _elements(text) for text in texts]
    return pa.ListArray.from_arrays(
        pa.array(accumulate(map(len, lists), initial=0), pa.int32()),
        parse([element for each in lists for element in each], ty.value_type),
        type=ty,
        mask=pa.array([text is None for text in texts], pa.bool_()),
    )


def _elements(text: str) -> list[str | None]:
    if text.startswith(("{{", "[")):  # more dimensions, or indexes that do not start at 1
        raise ValueError
    return [
        None if bare == "NULL" else bare or _ESCAPE.sub(r"\1", within_quotes)
        for within_quotes, bare in _ELEMENT.findall(text[1:-1])
    ]
