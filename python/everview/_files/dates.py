"""Dates and times as people write them. Those that PyArrow cannot read are respelled for it."""

import re
from datetime import datetime
from functools import lru_cache, partial

import pyarrow as pa

from everview._files.options import Options
from everview._files.reading import Doubt, Reading, each_distinct, if_both, require

INFERRED = [pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC")]

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: str(number)
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, None)
}
_FLAGS = re.ASCII | re.IGNORECASE
_CLOCK = r"(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?(?:[ \u202f\u00a0]?([ap])\.?m\.?)?"
_TIME = re.compile(_CLOCK, _FLAGS)
_MOMENT = re.compile(
    r"(.{6,40}?)(?:(?:T|,? +| at )(\d\d?:\d\d[\d:.,]*(?:.?[ap]\.?m\.?)?)"
    r" ?(Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?",
    _FLAGS,
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY, _MONTH, _YEAR = r"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<m>[a-z]+)\.?", r"(?P<y>\d{4})"
_CLEAR_DATES = [
    re.compile(pattern, _FLAGS)
    for pattern in (
        rf"{_YEAR}(?P<mark>[-/.])(?P<m>\d\d?|[a-z]+)(?P=mark)(?P<d>\d\d?)",
        rf"{_WEEKDAY}{_DAY}[-/ ]?{_MONTH}(?:[-/]|,? )?{_YEAR}",
        rf"{_WEEKDAY}{_MONTH}[- ]{_DAY}(?:-|,? ){_YEAR}",
    )
]
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4})", _FLAGS)
_SHORT_YEAR = re.compile(
    r"(?:(?:[0-3]?\d/(?:0?\d|1[0-2])|(?:0?\d|1[0-2])/[0-3]?\d)/|[0-3]\d\.[01]\d\."
    rf"|[0-3]?\d[- ](?:{'|'.join(_MONTHS)})[- ])\d\d(?: {_CLOCK})?",
    _FLAGS,
)


def iso_readings(types: list[pa.DataType]) -> list[Reading]:
    return [Reading(ty, partial(pa.Array.cast, target_type=ty)) for ty in types]


def formatted_readings(types: list[pa.DataType], options: Options) -> list[Reading]:
    """For the formats that the user gave."""
    formats = [each for each in (options.date_format, options.timestamp_format) if each]
    has_time = any(re.search("%[HIT]", each) for each in formats[:1])
    types = types[1:] if has_time and len(formats) == 1 and len(types) > 1 else types
    return [Reading(ty, partial(_formatted, ty=ty, formats=formats)) for ty in types if formats]


def readings(types: list[pa.DataType], exact: bool, options: Options) -> list[Reading]:
    """For any spelling with a whole year."""

    def ordered(ty: pa.DataType, day_first: bool | None) -> Reading:
        convert = partial(_moments, ty=ty, day_first=day_first, exact=exact)
        if day_first is None:
            return Reading(ty, convert, is_neutral=True)
        return Reading(ty, convert, convention=("day_first", day_first))

    if (given := _day_first(options)) is not None:
        return [ordered(ty, given) for ty in types]
    result = []
    for ty in types:
        clear, day, month = (ordered(ty, order) for order in (None, True, False))
        doubt = partial(
            Doubt,
            "day_first",
            "may have the day or the month first",
            'Say which with date_format="%d/%m/%Y" or date_format="%m/%d/%Y".',
            clear,
        )
        # Those who write dates with dots put the day first.
        dotted = if_both(day.convert, month.convert, r"\d\d?\..*|\d{4}.*")
        either = Reading(ty, if_both(day.convert, month.convert), doubt=doubt())
        result += [clear, Reading(ty, dotted, doubt=doubt(True)), either, day, month]
    return result


def short_years() -> Reading:
    """Finds dates such as 3/4/24, only to ask for their format."""

    def convert(texts: pa.Array) -> pa.Array:
        return each_distinct(texts, lambda it: require(_SHORT_YEAR.fullmatch(it)), pa.date32())

    hint = 'Give its format, as in date_format="%m/%d/%y", or make it VARCHAR with types=.'
    doubt = Doubt("date_format", "has a year of two digits", hint, iso_readings([pa.date32()])[0])
    return Reading(pa.date32(), convert, doubt=doubt)


def times(texts: pa.Array, exact: bool) -> pa.Array:
    def spelled(text: str) -> str:
        require(not exact or len(text) > len("3:16"))
        return f"1970-01-01T{_clock(text)}"

    return each_distinct(texts, spelled, pa.string()).cast(pa.timestamp("us")).cast(pa.time64("us"))


def is_date(text: str) -> bool:
    """Whether it is spelled as one."""
    try:
        require(not text.isdigit())
        _iso(text, pa.timestamp("us", "UTC"), True, exact=False)
    except ValueError:
        return _SHORT_YEAR.fullmatch(text) is not None
    return True


def _day_first(options: Options) -> bool | None:
    order = re.match(r"%-?([dm])\W%-?[dm]", options.date_format or options.timestamp_format or "")
    return order[1] == "d" if order and options.day_first is None else options.day_first


def _moments(texts: pa.Array, ty: pa.DataType, day_first: bool | None, exact: bool) -> pa.Array:
    try:
        return texts.cast(ty)
    except ValueError:
        spelled = partial(_iso, ty=ty, day_first=day_first, exact=exact)
        return each_distinct(texts, spelled, pa.string()).cast(ty)


def _formatted(texts: pa.Array, ty: pa.DataType, formats: list[str]) -> pa.Array:
    def spelled(text: str) -> str:
        for format in formats:
            try:
                moment = datetime.strptime(text, format.replace("%-", "%"))
            except (ValueError, re.error):
                continue
            # Without separators, strptime would find a date in 202411.
            if not text.isdigit() or moment.strftime(format) == text:
                return _iso(moment.isoformat(), ty, None, exact=False)
        raise ValueError(text)

    return each_distinct(texts, spelled, pa.string()).cast(ty)


def _iso(text: str, ty: pa.DataType, day_first: bool | None, exact: bool) -> str:
    """If it is `exact`, `text` has a time and a zone only if the type has."""
    if (parts := _MOMENT.fullmatch(text)) is None:
        raise ValueError(text)
    day = _date(parts[1], day_first, exact)
    clock = _clock(parts[2]) if parts[2] else "00:00:00"
    zone = parts[3] if parts[3] and re.search("[1-9]", parts[3]) else "Z"
    if pa.types.is_timestamp(ty) and ty.tz is not None:
        require(parts[3] or not exact)
        return f"{day}T{clock}{zone}"
    require(zone == "Z" and not (exact and parts[3]))
    if pa.types.is_timestamp(ty):
        return f"{day}T{clock}"
    require(clock == "00:00:00" and not (exact and parts[2]))
    return day


@lru_cache(maxsize=4096)
def _date(text: str, day_first: bool | None, exact: bool) -> str:
    if found := _YEAR_LAST.fullmatch(text):
        first, _, second, year = found.groups()
        require(day_first is not None or int(first) == int(second))
        day, month = (first, second) if day_first else (second, first)
    elif found := next(filter(None, (each.fullmatch(text) for each in _CLEAR_DATES)), None):
        year, month, day = found["y"], _MONTHS.get(found["m"].lower(), found["m"]), found["d"]
    else:
        require(not exact and len(text) == len("20240131") and text.isdigit())
        year, month, day = text[:4], text[4:6], text[6:]
    return f"{year}-{int(month):02}-{int(day):02}"


def _clock(text: str) -> str:
    if (parts := _TIME.fullmatch(text)) is None:
        raise ValueError(text)
    hour, fraction = int(parts[1]), (parts[4] or "").rstrip("0")
    if parts[5]:
        require(1 <= hour <= 12)
        hour = hour % 12 + (12 if parts[5] in "pP" else 0)
    return f"{hour:02}:{parts[2]}:{parts[3] or '00'}" + (f".{fraction}" if fraction else "")
