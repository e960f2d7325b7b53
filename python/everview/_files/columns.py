"""The readings that a column may have, given its type or not."""

import re
from functools import cached_property, partial

import pyarrow as pa

from everview._everview import Function
from everview._files import dates, numbers
from everview._files.options import Options
from everview._files.reading import TEXT, Column, Reading, each_distinct, require

_TRUTHS = {"true": True, "false": False}
_LOOSE_TRUTHS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0"], False),
}


class Spelling:
    """How the values of some files may be written. JSON has no `delimiter`."""

    def __init__(self, options: Options, delimiter: str | None) -> None:
        self._options, self._delimiter = options, delimiter

    @cached_property
    def _any(self) -> list[Reading]:
        return [
            _truths(exact=True),
            *dates.formatted_readings(dates.INFERRED, self._options),
            *self._numbers(numbers.INFERRED, exact=True),
            *dates.readings(dates.INFERRED, True, self._options),
            _times(exact=True),
            dates.short_years(),
            TEXT,
        ]

    def any_column(self) -> Column:
        return Column(self._any)

    def json_numbers(self) -> Column:
        return Column([*self._numbers(numbers.INFERRED, exact=True), TEXT])

    def json_strings(self) -> Column:
        formatted = dates.formatted_readings(dates.INFERRED, self._options)
        return Column([*formatted, *dates.iso_readings(dates.INFERRED), TEXT])

    def folder_names(self) -> Column:
        whole = self._numbers([pa.int64()], exact=True)
        return Column([*whole, *dates.iso_readings(dates.INFERRED), TEXT])

    def column_of(self, ty: pa.DataType, exact: bool) -> Column:
        """A column of `ty`, or of text if only the engine can read that type."""
        hint = 'If it marks a missing value, list it, as in null_values=["NA"].'
        if pa.types.is_integer(ty) or pa.types.is_floating(ty) or pa.types.is_decimal(ty):
            readings = self._numbers([ty], exact)
        elif pa.types.is_date(ty) or pa.types.is_timestamp(ty):
            readings = dates.formatted_readings([ty], self._options)
            readings += dates.readings([ty], exact, self._options)
            hint = 'Give its format, as in date_format="%d/%m/%y", or list it in null_values.'
        elif pa.types.is_boolean(ty):
            readings = [_truths(exact)]
        elif pa.types.is_time(ty):
            readings = [_times(exact)]
        elif pa.types.is_binary(ty):
            readings = [Reading(ty, partial(each_distinct, convert=_unescaped, ty=ty))]
        else:
            return Column([TEXT])
        problem = f"does not fit the type {Function.type_name(ty)}"
        return Column(readings, problem, hint if self._delimiter else "")

    def _numbers(self, types: list[pa.DataType], exact: bool) -> list[Reading]:
        if self._delimiter is None:
            return numbers.plain_readings(types, exact)
        return numbers.readings(types, exact, self._options.decimal, self._delimiter)


def _truths(exact: bool) -> Reading:
    words = _TRUTHS if exact else _LOOSE_TRUTHS

    def truth(text: str) -> bool:
        require(text.lower() in words)
        return words[text.lower()]

    return Reading(pa.bool_(), partial(each_distinct, convert=truth, ty=pa.bool_()))


def _times(exact: bool) -> Reading:
    return Reading(pa.time64("us"), partial(dates.times, exact=exact))


def _unescaped(text: str) -> bytes:
    """Undoes how SQL spells a blob."""
    return re.sub(rb"\\x([0-9A-Fa-f]{2})", lambda it: bytes.fromhex(it[1].decode()), text.encode())
