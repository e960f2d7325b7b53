"""The methods of `Expr.str`."""

import re
from collections.abc import Iterable

from everview._arguments import TypeLike, column_type, flattened
from everview._errors import PlanError
from everview._expressions.expr import Expr, aggregate, call, column
from everview._expressions.temporal import Zoned
from everview._expressions.time_formats import parsed

# Unicode's White_Space property. SQL's `trim` would remove only spaces.
_WHITESPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
# Classes and boundaries that are ASCII there, and operations on classes.
_READ_OTHERWISE_BY_SQL = r"\\[dDwWsSbB<>]|&&|--|~~|\[[^]]*\["
_WITH_OFFSET = r":[0-9.]+ ?(Z|UTC|[-+][0-9:]+) *$"


class Strings:
    """Methods on text. Positions count characters from 0.

    >>> import everview as ev
    >>> t = ev.connect().create_table("t", {"s": ["gate 12"]})
    >>> t.select(ev.col("s").str.extract("([0-9]+)").cast(int)).rows()
    [(12,)]
    """

    def __init__(self, expr: Expr) -> None:
        self._text = expr

    def len_chars(self) -> Expr:
        """The number of characters."""
        return call("length", self._text)

    def len_bytes(self) -> Expr:
        """The number of bytes in UTF-8."""
        return call("strlen", self._text)

    def to_lowercase(self) -> Expr:
        """In lowercase."""
        return call("lower", self._text)

    def to_uppercase(self) -> Expr:
        """In uppercase."""
        return call("upper", self._text)

    def reverse(self) -> Expr:
        """Backwards."""
        return call("reverse", self._text)

    def contains(self, pattern: str | Expr, *, literal: bool = False) -> Expr:
        """Whether a regular expression or, if `literal`, plain text occurs."""
        if literal:
            return call("contains", self._text, pattern)
        return call("regexp_matches", self._text, pattern, *_options(pattern))

    def starts_with(self, prefix: str | Expr) -> Expr:
        """Whether it begins with `prefix`."""
        return call("starts_with", self._text, prefix)

    def ends_with(self, suffix: str | Expr) -> Expr:
        """Whether it ends with `suffix`."""
        return call("ends_with", self._text, suffix)

    def strip_chars(self, characters: str | Expr | None = None) -> Expr:
        """Removes these characters, or whitespace, from both ends."""
        return self._strip("trim", characters)

    def strip_chars_start(self, characters: str | Expr | None = None) -> Expr:
        """Removes these characters, or whitespace, from the start."""
        return self._strip("ltrim", characters)

    def strip_chars_end(self, characters: str | Expr | None = None) -> Expr:
        """Removes these characters, or whitespace, from the end."""
        return self._strip("rtrim", characters)

    def strip_prefix(self, prefix: str) -> Expr:
        """Removes `prefix`, if it is there."""
        return self.replace(f"^{_escaped(prefix)}", "")

    def strip_suffix(self, suffix: str) -> Expr:
        """Removes `suffix`, if it is there."""
        return self.replace(f"{_escaped(suffix)}$", "")

    def slice(self, offset: int, length: int | None = None) -> Expr:
        """`length` characters, or all, from `offset`, which counts from the end if negative."""
        if length is not None and length < 0:
            raise PlanError("the length of a slice cannot be negative")
        if offset >= 0:
            return call("substring", self._text, offset + 1, *([] if length is None else [length]))
        tail = self.tail(-offset)
        return tail if length is None or length >= -offset else tail.str.head(offset + length)

    def head(self, n: int | str | Expr) -> Expr:
        """The first `n` characters or, if `n` is negative, all but the last `-n`."""
        return call("left", self._text, column(n))

    def tail(self, n: int | str | Expr) -> Expr:
        """The last `n` characters or, if `n` is negative, all but the first `-n`."""
        return call("right", self._text, column(n))

    def pad_start(self, length: int, fill_char: str = " ") -> Expr:
        """Pads shorter text on the left."""
        return self._pad("lpad", length, fill_char)

    def pad_end(self, length: int, fill_char: str = " ") -> Expr:
        """Pads shorter text on the right."""
        return self._pad("rpad", length, fill_char)

    def extract(self, pattern: str, group_index: int = 1) -> Expr:
        """A group of the first match of a regular expression; NULL if it matched nowhere."""
        return call("regexp_group", self._text, pattern, group_index, "u")

    def replace(self, pattern: str, value: str, *, literal: bool = False) -> Expr:
        """Replaces the first match. Unless `literal`, `$1` or `${1}` in `value` is a group."""
        if literal:
            pattern = _escaped(pattern)
            value = value.replace("$", "$$")
        rewrite = _sql_replacement(value)
        return call("regexp_replace", self._text, pattern, rewrite, *_options(pattern))

    def replace_all(self, pattern: str, value: str, *, literal: bool = False) -> Expr:
        """Like `replace`, for every match."""
        if literal and pattern:
            return call("replace", self._text, pattern, value)
        value = value.replace("$", "$$") if literal else value
        rewrite = _sql_replacement(value)
        return call("regexp_replace", self._text, pattern, rewrite, *_options(pattern, "g"))

    def zfill(self, length: int) -> Expr:
        """Pads shorter text with zeros on the left, after any sign."""

        def filled(text: Expr) -> Expr:
            sign = call("regexp_extract", text, "^[-+]?")
            digits = call("regexp_replace", text, "^[-+]", "")
            return sign + call("repeat", "0", length - text.str.len_chars()) + digits

        return self._text._shared(filled)

    def split(self, by: str | Expr, *, literal: bool = True) -> Expr:
        """The list of the parts between occurrences of plain text or of a regular expression."""
        if literal:
            return call("string_split", self._text, by)
        return call("string_split_regex", self._text, by, *_options(by))

    def extract_all(self, pattern: str) -> Expr:
        """The list of the matches of a regular expression."""
        return call("regexp_extract_all", self._text, pattern, 0, "u")

    def count_matches(self, pattern: str, *, literal: bool = False) -> Expr:
        """How often a regular expression or, if `literal`, plain text occurs."""
        return self.extract_all(_escaped(pattern) if literal else pattern).list.len()

    def contains_any(self, patterns: Iterable[str]) -> Expr:
        """Whether one of these plain texts occurs."""
        return self.contains("|".join(map(_escaped, flattened([patterns]))) or r"\z.")

    def join(self, delimiter: str = "") -> Expr:
        """An aggregate: the texts that are not NULL, in order, with `delimiter` between them."""
        return aggregate("string_agg", self._text, delimiter)

    def json_path_match(self, json_path: str) -> Expr:
        """The first text at a path like `"$.a"`; NULL if there is none or this is not JSON."""
        found = call("json_extract_string", self._text.cast("JSON", strict=False), json_path)
        has_wildcard = "*" in re.sub(r'"[^"]*"', "", json_path) and json_path.startswith("$")
        return found.list.first() if has_wildcard else found

    def json_decode(self, dtype: TypeLike) -> Expr:
        """Reads JSON as a value of the given type."""
        return self._text.cast("JSON").cast(dtype)

    def to_integer(self, *, strict: bool = True) -> Expr:
        """Reads digits, which may have a sign. Unless `strict`, other text gives NULL."""
        return self._text.cast("BIGINT", strict=strict)

    def strptime(self, dtype: TypeLike, format: str | None = None, *, strict: bool = True) -> Expr:
        """Reads a date, time or timestamp by a format such as `"%d/%m/%Y"`, or as ISO 8601.

        Unless `strict`, other text gives NULL.
        """
        if zone := getattr(column_type(dtype), "tz", None):
            return self.to_datetime(format, time_zone=zone, strict=strict).cast(dtype)
        moment = self._text if format is None else parsed(self._text, format, strict)
        return moment.cast(dtype, strict=strict)

    def to_date(self, format: str | None = None, *, strict: bool = True) -> Expr:
        """`strptime` for a date."""
        return self.strptime("DATE", format, strict=strict)

    def to_time(self, format: str | None = None, *, strict: bool = True) -> Expr:
        """`strptime` for a time of day."""
        return self.strptime("TIME", format, strict=strict)

    def to_datetime(
        self, format: str | None = None, *, time_zone: str | None = None, strict: bool = True
    ) -> Expr:
        """`strptime` for a timestamp. Text with no offset from UTC is a time in `time_zone`."""
        if format is not None:
            moment = parsed(self._text, format, strict)
            if time_zone is None or re.search("%[:#]?z", format):
                return moment if time_zone is None else Zoned(moment, time_zone)
            return moment.dt.replace_time_zone(time_zone)
        local = self._text.cast("TIMESTAMP", strict=strict)
        if time_zone is None:
            return local
        instant = self._text.cast("TIMESTAMPTZ", strict=strict)
        zoned = local.dt.replace_time_zone(time_zone)
        return Zoned(zoned._except(self.contains(_WITH_OFFSET), instant), time_zone)

    def _strip(self, function: str, characters: str | Expr | None) -> Expr:
        return call(function, self._text, _WHITESPACE if characters is None else characters)

    def _pad(self, function: str, length: int, fill: str) -> Expr:
        # SQL's padding would also cut longer text short.
        return self._text._shared(
            lambda it: it._except(it.str.len_chars() < length, call(function, it, length, fill))
        )


def _options(pattern: str | Expr, options: str = "") -> list[str]:
    """The last argument, if any. A pattern that SQL reads as Polars does keeps SQL's hash."""
    if not isinstance(pattern, str) or re.search(_READ_OTHERWISE_BY_SQL, pattern):
        options += "u"
    return [options] if options else []


def _escaped(text: str) -> str:
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)


def _sql_replacement(value: str) -> str:
    """Rewrites `$1` as `\\1`."""

    def rewritten(match: re.Match[str]) -> str:
        if match[0] in ("$$", "\\"):
            return "$" if match[0] == "$$" else "\\\\"
        group = match[1] or match[2]
        if not re.fullmatch("[0-9]", group):
            raise PlanError(f"{match[0]} is not supported in a replacement\nhint: Use ${{1}}.")
        return f"\\{group}"

    return re.sub(r"\$\$|\\|\$\{([^}]+)\}|\$(\w+)", rewritten, value, flags=re.ASCII)
