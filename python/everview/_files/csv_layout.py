"""Finds a CSV file's delimiter and header from its first lines.

`csv.Sniffer` is not used, as a title or decimal commas mislead it.
"""

import itertools
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace

import pyarrow as pa

from everview._errors import DataError
from everview._files.csv_dialect import Dialect, Record, lines_of
from everview._files.dates import is_date
from everview._files.names import Names, distinct
from everview._files.options import Options
from everview._files.text import bad_line, not_text, opened_text

# Of two that fit alike the first is meant, since decimal commas make a comma fit by chance.
_DELIMITERS = "\t;,|"
_SAMPLE_LINES = 200
_MOST_TITLE_ROWS = 20
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(?:e[-+]?\d+)?|true|false|\d\d?:\d\d[\d:.]*", re.I)
_YEAR = re.compile(r"(19|20)\d\d")


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    first_line: int
    """Where the rows begin."""
    width: int
    positions: list[int]
    """The fields that are columns. The others have neither a name nor, so far, a value."""
    names: list[str]
    quoted_nulls: bool


def layout_of(path: str, options: Options, schema: pa.Schema | None) -> Layout | None:
    """None if the file holds nothing. `schema` has the names that its header is likely to have."""
    table = None if schema is None else schema.names
    with opened_text(path, options) as file:
        numbered = itertools.islice(enumerate(file, 1), options.skip, None)
        start = next(itertools.dropwhile(lambda it: not it[1].strip(), numbered), None)
        if start is None:
            return None
        first_line, lines = start[0], [start[1], *itertools.islice(file, _SAMPLE_LINES)]
        if "\0" in lines[0]:
            raise not_text(path, first_line, options)
        delimiters = options.delimiter or _DELIMITERS.replace(options.quote, "")
        if named := re.fullmatch(r'"?sep=([\t -~])"?\s*', lines[0]):  # Excel's own hint
            delimiters, first_line, lines = options.delimiter or named[1], first_line + 1, lines[1:]
        known = Names(table or [])
        dialect = _best_dialect(path, options, delimiters, lines, known)
        records = dialect.records(itertools.chain(lines, file), first_line)
        rows = list(itertools.islice((it for it in records if not it.is_blank), _SAMPLE_LINES))
    if not rows:
        return None
    if options.skip is None:
        rows = rows[_title_rows(rows, known) :]
    has_header = (
        _has_header(dialect, rows, options, table) if options.header is None else options.header
    )
    first, width = rows[0], len(rows[0].fields)
    given = list(options.columns or options.names or [])
    if has_header:
        if options.header is None and options.skip is None:
            _check_single_header(path, rows, options, known)
        first_line = first.line + len(list(lines_of(first.text)))
        cells = [" ".join(field.split()) for field in first.fields]
        positions = [at for at in range(width) if cells[at] or any(_cells(rows, at))]
        names = [cells[at] for at in positions]
    else:
        if options.null_padding:
            width = max(len(given), *(len(row.fields) for row in rows))
        first_line, positions = first.line, list(range(width))
        names = list(table) if table and len(table) == width else [""] * width
    if len(given) > len(names) or (options.columns and len(given) != len(names)):
        raise bad_line(path, first.line, f"it has {len(names)} columns, but {len(given)} are named")
    names[: len(given)] = given
    quoted_nulls = options.allow_quoted_nulls
    if quoted_nulls is None:
        texts = Names(field.name for field in schema or [] if pa.types.is_string(field.type))
        others = [at for at, name in zip(positions, names, strict=True) if not texts.find(name)]
        quoted_nulls = _quotes_everything(rows, dialect, others, has_header)
    return Layout(dialect, first_line, width, positions, distinct(names), quoted_nulls)


def _best_dialect(
    path: str, options: Options, delimiters: str, lines: list[str], known: Names
) -> Dialect:
    escape = None if options.escape in ("", options.quote) else options.escape

    def spaced_if_apt(delimiter: str) -> Dialect:
        dialect = Dialect(path, delimiter, options.quote, escape, options.comment)
        bare = [re.sub(r'"[^"]*"', "", line) for line in lines if delimiter in line]
        tight = re.compile(rf"{re.escape(delimiter)}[^\s{re.escape(delimiter)}]")
        is_spaced = f"{delimiter} " in "".join(bare) and not any(map(tight.search, bare))
        return replace(dialect, is_spaced=is_spaced and delimiter != " ")

    def fit(dialect: Dialect) -> int:
        """How many rows are as wide as the header, if that has several fields."""
        rows = []
        with suppress(DataError):
            for record in dialect.records(lines, 1):
                rows += [] if record.is_blank else [record]
        rows = rows[_title_rows(rows, known) :] if rows and options.skip is None else rows
        width = len(rows[0].fields) if rows else 0
        return sum(len(row.fields) == width for row in rows) if width > 1 else 0

    dialects = [spaced_if_apt(delimiter) for delimiter in delimiters]
    fits = [fit(dialect) for dialect in dialects]
    if max(fits) > 0 or len(dialects) == 1:
        return dialects[fits.index(max(fits))]
    return next(it for it in reversed(dialects) if it.delimiter != "|")


def _title_rows(rows: list[Record], known: Names) -> int:
    """How many rows stand above the header. In doubt none does, so that no data is passed over."""
    matches = [
        sum(known.find(cell) is not None for cell in _filled(row))
        for row in rows[:_MOST_TITLE_ROWS]
    ]
    extents = Counter(_extent(row) for row in rows)
    usual = max(extents, key=lambda extent: (extents[extent], extent))
    for at, row in enumerate(rows[:_MOST_TITLE_ROWS]):
        filled = len(_filled(row))
        if matches[at] == max(matches) > 0 and 2 * matches[at] > filled:
            return at
        if _extent(row) >= usual and (filled > 1 or usual <= 2) and 2 * filled > usual - 1:
            break
    else:
        return 0
    titles, header = rows[:at], rows[at]
    if not titles or any(map(_is_value, _filled(header))):
        return 0
    is_set_apart = header.line > titles[-1].line + 1
    is_prose = all(len(_filled(it)) == 1 and re.search(r"^#|\w \w", it.text) for it in titles)
    is_prose &= ", " not in header.text  # as in a single column of "Smith, John"
    names_values = any(header.fields[each].strip() for each in _typed_columns(rows[at:]))
    return at if is_set_apart or is_prose or names_values else 0


def _has_header(
    dialect: Dialect, rows: list[Record], options: Options, table: list[str] | None
) -> bool:
    first, given = rows[0], list(options.columns or options.names or [])
    cells, expected = _filled(first), Names(given or table or [])
    named = sum(expected.find(cell) is not None for cell in cells)
    has_values = any(map(_is_value, cells))
    if named == len(cells) or (named and not has_values):
        return True
    if _is_quoted_above_numbers(rows, dialect):
        return True
    votes = {vote for at in _typed_columns(rows) for vote in _heads(_cells(rows, at))}
    if first.fields == ["", *map(str, range(max(len(first.fields) - 1, 1)))]:
        votes.add(True)  # so pandas heads an index and columns that have no names
    if not votes:
        if given or (has_values and len(rows) == 1):
            return False
        if table is None or len(table) != len(first.fields):
            return True
    if len(votes) == 1:
        return votes.pop()
    hint = "Say which with header=True or header=False."
    raise bad_line(dialect.path, first.line, "it may be a header or a row", hint)


def _is_quoted_above_numbers(rows: list[Record], dialect: Dialect) -> bool:
    """Whether the first row is marked as text, as `write_csv` marks a name such as 2024."""
    first, quote = rows[0], dialect.quote
    if not quote or first.text.count(quote) < 2 * len(first.fields):
        return False
    return any(
        first.fields[at].isdigit()
        and not any(
            f"{quote}{row.fields[at]}{quote}" in row.text
            for row in rows[1:21]
            if at < len(row.fields)
        )
        for at in _typed_columns(rows)
    )


def _check_single_header(path: str, rows: list[Record], options: Options, known: Names) -> None:
    """Refuses a second row that names numbers or dates. One word alone may be a mere `n/a`."""
    if len(rows) < 3 or any(map(_is_value, _filled(rows[1]))):
        return
    first, second = rows[:2]
    names = _filled(first)
    if all(map(known.find, names)):
        return
    heads = {second.fields[at].strip() for at in _typed_columns(rows[1:])}
    heads -= {"", *options.null_values}
    is_set_apart = second.line > first.line + len(list(lines_of(first.text)))
    is_odd = is_set_apart or any(map(_is_value, names)) or len(set(names)) < _extent(second)
    if len(heads) > (0 if is_odd else 1):
        hint = f"If it is the header, give skip={second.line - 1}. If it is a row, header=True."
        raise bad_line(path, second.line, "it may be a header or a row", hint)


def _heads(cells: list[str]) -> list[bool]:
    """Whether the first cell names the numbers or dates beneath it. It may be both, or neither."""
    first, below = cells[0], next(filter(None, cells[1:]))
    if _YEAR.fullmatch(first) and not re.fullmatch(r"\d{4}", below):
        return [True, False]
    return [not _is_value(first) or is_date(first) > is_date(below)] if first else []


def _quotes_everything(
    rows: list[Record], dialect: Dialect, positions: list[int], has_header: bool
) -> bool:
    """If even numbers are in quotes, then two quotes are how the file writes NULL.

    The fields at `positions` are not known to be text.
    """

    def is_all_quoted(row: Record) -> bool:
        return row.text.count(dialect.quote) >= 2 * len(row.fields)

    cells = (cell for at in positions for cell in _cells(rows[has_header:], at))
    has_number = any(_NUMBER.fullmatch(cell) and ":" not in cell for cell in cells)
    return bool(dialect.quote) and all(map(is_all_quoted, rows)) and has_number


def _typed_columns(rows: list[Record]) -> list[int]:
    """The fields that hold only numbers or dates beneath the first row."""
    columns = [list(filter(None, _cells(rows[1:21], at))) for at in range(len(rows[0].fields))]
    return [at for at, cells in enumerate(columns) if cells and all(map(_is_value, cells))]


def _cells(rows: list[Record], at: int) -> list[str]:
    return [row.fields[at].strip() for row in rows if at < len(row.fields)]


def _filled(row: Record) -> list[str]:
    return [cell for cell in map(str.strip, row.fields) if cell]


def _extent(row: Record) -> int:
    return max(at for at, field in enumerate(row.fields, 1) if field.strip())


def _is_value(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None or is_date(cell)
