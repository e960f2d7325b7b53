"""Formats for dates and times, translated from Polars' specifiers to SQL's."""

import re

from everview._errors import PlanError
from everview._expressions.expr import Expr, call

_ALIKE = "%aAbBhdmyYHIpMSjFT"
_BOTH_WAYS = {
    **{letter: f"%{letter}" for letter in [*_ALIKE, "-d", "-m", "-H", "-I", "-M", "-S", "-j"]},
    **{"D": "%m/%d/%y", "R": "%H:%M", "X": "%T", "3f": "%g", "6f": "%f", "f": "%n"},
    **{".3f": ".%g", ".6f": ".%f", ".9f": ".%n", "9f": "%n"},
}
_WRITING = _BOTH_WAYS | {letter: f"%{letter}" for letter in "wuUWVG"}
_WRITING_UTC = _WRITING | {"z": "+0000", ":z": "+00:00", "Z": "UTC"}
_READING = _BOTH_WAYS | {"e": "%d", "z": "%z", ":z": "%z", "#z": "%z"}


def formatted(moment: Expr, format: str, *, in_utc: bool) -> Expr:
    """A date or timestamp as text."""
    return call("strftime", moment, _translated(format, _WRITING_UTC if in_utc else _WRITING))


def parsed(text: Expr, format: str, strict: bool) -> Expr:
    """The timestamp that `text` spells."""
    # `%.f` is a fraction that may be absent.
    whole, fractional = (_translated(format, _READING | {".f": it}) for it in ("", ".%f"))
    moment = call("strptime" if strict else "try_strptime", text, whole)
    if whole == fractional:
        return moment
    return call("coalesce", call("try_strptime", text, fractional), moment)


def _translated(format: str, specifiers: dict[str, str]) -> str:
    def translation(match: re.Match[str]) -> str:
        if match[1] not in specifiers:
            raise PlanError(f"the format specifier {match[0]} is not supported here")
        return specifiers[match[1]]

    return re.sub(r"%([-_:#.0-9]*.?)", translation, format)
