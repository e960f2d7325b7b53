"""Numbers as people write them.

An *exact* reading is one that nobody asked for, so it refuses whatever it would not give back:
leading zeros, telephone numbers and more digits than a float holds.
"""

import math
import re
from decimal import Context, Decimal, Inexact, InvalidOperation
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from everview._files.reading import Doubt, Reading, each_distinct, if_both, require, require_all

_MOST_DIGITS = 38
_FLOAT_DIGITS = 15
INFERRED = [
    pa.int64(),
    pa.float64(),
    *(pa.decimal128(_MOST_DIGITS, scale) for scale in (0, 2, 4, 6, 9, 12, 18, 24, 30)),
]

_NOT_FINITE = r"[-+]?(?:inf|Inf|Infinity|INF)|-?nan|NaN"
_PLAUSIBLE = re.compile(rf"[-+\u2212]?(?!0\d)[\d.,][\d.,'\u2019\s]*([eE][-+]?\d+)?|{_NOT_FINITE}")
_SPACERS = "'\u2019\u00a0\u202f"
_PLAIN = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_HINT = 'Say which with decimal="." or decimal=",".'


def plain_readings(types: list[pa.DataType], exact: bool) -> list[Reading]:
    """For numbers as programs write them."""
    return [Reading(ty, partial(_parsed, ty=ty, exact=exact)) for ty in types]


def readings(
    types: list[pa.DataType], exact: bool, decimal: str | None, delimiter: str
) -> list[Reading]:
    """For numbers with either decimal mark, unless `decimal` is given, and with grouped digits."""

    def marked(ty: pa.DataType, mark: str, doubt: Doubt | None = None) -> Reading:
        convert = partial(_with_mark, ty=ty, mark=mark, exact=exact)
        return Reading(ty, convert, convention=("decimal", mark), doubt=doubt)

    if decimal is not None:
        return [marked(ty, decimal) for ty in types]
    unmarked = [
        Reading(ty, partial(_unmarked, ty=ty, exact=exact), is_neutral=True) for ty in types[:3]
    ]
    widest = unmarked[:2][-1]
    ty = widest.type
    point, comma = marked(ty, ".").convert, marked(ty, ",").convert
    doubt = partial(Doubt, "decimal", "may have a decimal mark or a thousands separator", _HINT)
    # Only where semicolons hint at decimal commas would anybody take 1.234 for a whole number.
    points = doubt(widest, None if delimiter == ";" else ".")
    listed = Doubt(
        "decimal",
        "may be a number with a decimal comma, or text",
        'Read it as a number with decimal=",", or as text with decimal=".".',
        widest,
    )
    return [
        *unmarked,
        Reading(ty, if_both(point, comma, "[^,]*"), doubt=points),
        Reading(ty, if_both(point, comma), doubt=doubt(widest)),
        *(marked(ty, ".") for ty in types),
        *(marked(ty, ",", listed if exact and delimiter == "," else None) for ty in types),
    ]


def _unmarked(texts: pa.Array, ty: pa.DataType, exact: bool) -> pa.Array:
    if _may_hold(texts, b".,"):
        require_all(texts, "[^.,]*")
    return _with_mark(texts, ty, ".", exact)


def _with_mark(texts: pa.Array, ty: pa.DataType, mark: str, exact: bool) -> pa.Array:
    first = texts[0].as_py()
    require(first is None or not exact or _PLAUSIBLE.fullmatch(first))
    if mark == ".":
        try:
            return _parsed(texts, ty, exact)
        except (ValueError, ArithmeticError):
            pass
    if not exact and _may_hold(texts, b"(-"):  # negatives as accountants write them
        texts = pc.replace_substring_regex(texts, r"^(?:\((\d.*)\)|(\d.*)-)$", r"-\1\2")
    other = "," if mark == "." else "."
    fraction, lead = rf"[{mark}]\d*", r"[1-9]\d{0,2}"
    # Four groups with dots are more likely an IP address, and spaces alone a telephone number.
    groups = r"{1,2}" if exact and other == "." else "+"
    forms = [
        rf"(?:\d+(?:{fraction})?|[{mark}]\d+)(?:[eE][-+]?\d+)?",
        rf"{lead}(?:[{other}{_SPACERS}{'' if exact else ' '}]\d\d\d){groups}",
        rf"{lead}(?:[{other}{_SPACERS} ]\d\d\d)+{fraction}",
        rf"[1-9]\d?(?:,\d\d)+,\d\d\d(?:{fraction})?" if mark == "." else r"\d",  # as in India
    ]
    require_all(texts, f"[-+\u2212]?(?:{'|'.join(forms)})|{_NOT_FINITE}")
    for old, new in [*((each, "") for each in f"{other}{_SPACERS} "), (mark, "."), ("\u2212", "-")]:
        if old != new and _may_hold(texts, old.encode()[-1:]):
            texts = pc.replace_substring(texts, old, new)
    return _parsed(texts, ty, exact)


def _parsed(texts: pa.Array, ty: pa.DataType, exact: bool) -> pa.Array:
    if pa.types.is_floating(ty):
        values = _floats(texts, ty, exact)
    elif pa.types.is_decimal(ty):
        values = _decimals(texts, ty)
    else:
        values = _integers(texts, ty, exact)
    if exact:
        _require_no_codes(texts)
    return values


def _integers(texts: pa.Array, ty: pa.DataType, exact: bool) -> pa.Array:
    if not _may_hold(texts, b"xX"):  # PyArrow would read 0x1F
        try:
            return texts.cast(ty)
        except ValueError:
            pass
    if exact:
        require_all(texts, r"[-+]?\d+")
    return _decimals(texts, pa.decimal128(_MOST_DIGITS, 0)).cast(ty)


def _decimals(texts: pa.Array, ty: pa.DataType) -> pa.Array:
    longest = pc.max(pc.binary_length(texts)).as_py() or 0
    # Past that many digits PyArrow wraps around.
    if longest + ty.scale <= _MOST_DIGITS and not _may_hold(texts, b"eE"):
        return texts.cast(ty)
    context = Context(prec=ty.precision, traps=[Inexact, InvalidOperation])
    unit = Decimal((0, (1,), -ty.scale))

    def exactly(text: str) -> Decimal:
        require(_PLAIN.fullmatch(text))
        return context.quantize(Decimal(text), unit)

    return each_distinct(texts, exactly, ty)


def _floats(texts: pa.Array, ty: pa.DataType, exact: bool) -> pa.Array:
    values, lengths = texts.cast(ty), pc.binary_length(texts)
    suspect = pc.invert(pc.is_finite(values))
    if _may_hold(texts, b"eE"):
        suspect = pc.or_(suspect, pc.equal(values, 0))
    if exact and (pc.max(lengths).as_py() or 0) > _FLOAT_DIGITS:
        is_long = pc.greater(lengths, _FLOAT_DIGITS)
        suspect = pc.or_(suspect, pc.and_(is_long, pc.not_equal(values.cast(pa.string()), texts)))
    if pc.any(suspect).as_py():
        pairs = zip(*(each.filter(suspect).to_pylist() for each in (texts, values)), strict=True)
        require(all(_is_kept(text, value) for text, value in set(pairs)))
    return values


def _is_kept(text: str, value: float) -> bool:
    """Whether printing `value` can give the number that `text` spells."""
    if not math.isfinite(value):
        return re.fullmatch(_NOT_FINITE, text) is not None
    written = Decimal(text)
    digits = len(written.as_tuple().digits)
    if text.lstrip("+-").isdigit():
        return digits <= _FLOAT_DIGITS
    return written in (Decimal(repr(value)), Decimal(f"{value:.{digits - 1}e}"))


def _require_no_codes(texts: pa.Array) -> None:
    """Refuses 007 and +4930123456. Comparing text is several times faster than a pattern."""
    for sign in ("", "-") if _may_hold(texts, b"-") else ("",):
        if (from_zero := pc.starts_with(texts, f"{sign}0")).true_count:
            rest = texts.filter(pc.and_(from_zero, pc.greater_equal(texts, f"{sign}00")))
            require(not len(rest) or not pc.less(rest, f"{sign}0:").true_count)  # 0e1 is a number
    if _may_hold(texts, b"+"):
        require(not pc.match_substring_regex(texts, r"^\+(0\d|\d{7,}$)").true_count)


def _may_hold(texts: pa.Array, characters: bytes) -> bool:
    """Looks at the whole buffer, of which `texts` may be a slice."""
    data = (texts.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
    return any(character in data for character in characters)
