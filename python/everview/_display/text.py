"""Tables for a terminal."""

import unicodedata
from collections.abc import Sequence

from everview._display.excerpt import Excerpt

_ELLIPSIS = "…"
#: What a column takes beyond its text: a space on either side, and a rule.
_PADDING = 3


def text_table(shown: Excerpt, width: int | None = None, cell_width: int | None = None) -> str:
    """A box of names, types and rows, with numbers to the right.

    Args:
        width: Columns that would pass it give way to one of ellipses. The first always stays.
        cell_width: Longer values are cut to this, but for numbers, which would seem smaller.
    """
    body = [["NULL" if value is None else value for value in row] for row in shown.rows]
    if not shown.is_whole:
        body.append([_ELLIPSIS] * len(shown.names))
    numeric = shown.numeric
    limits = [None if is_numeric else cell_width for is_numeric in numeric]
    lines = [[fitted(it, cell_width) for it in line] for line in [shown.names, shown.types]]
    lines += [list(map(fitted, row, limits)) for row in body]
    widths = [max(map(places, column)) for column in zip(*lines, strict=True)]
    if (kept := _columns_within(widths, width)) < len(widths):
        lines = [[*line[:kept], _ELLIPSIS] for line in lines]
        widths, numeric = [*widths[:kept], 1], [*numeric[:kept], False]

    def rule(left: str, middle: str, right: str) -> str:
        return left + middle.join("─" * (each + 2) for each in widths) + right

    drawn = [f"│ {' │ '.join(map(_padded, line, widths, numeric))} │" for line in lines]
    rows = [rule("├", "┼", "┤"), *drawn[2:]] if body else []
    return "\n".join([rule("┌", "┬", "┐"), *drawn[:2], *rows, rule("└", "┴", "┘")])


def printable(text: str) -> str:
    """`text` with escapes for the characters that a terminal would obey."""
    if text.isprintable():
        return text
    return "".join(each if _is_harmless(each) else repr(each)[1:-1] for each in text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def fitted(text: str, width: int | None) -> str:
    """`text` made printable, and cut to `width` places of a terminal."""
    if width is None:
        return printable(text)
    start = printable(text[: 4 * width])
    if len(text) <= 4 * width and places(start) <= width:
        return start
    while places(start) >= width > 0:
        start = start[:-1]
    return start + _ELLIPSIS


def _is_harmless(character: str) -> bool:
    """Python calls all but one space unprintable, and the joiners that emoji and Persian need."""
    is_space = unicodedata.category(character) == "Zs"
    return character.isprintable() or is_space or character in "\u200c\u200d"


def places(text: str) -> int:
    """How many a terminal gives `text`."""
    if text.isascii():
        return len(text)
    spacing = (each for each in text if unicodedata.category(each) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in spacing)


def _padded(text: str, width: int, to_the_right: bool) -> str:
    padding = " " * (width - places(text))
    return padding + text if to_the_right else text + padding


def _columns_within(widths: Sequence[int], width: int | None) -> int:
    if width is None or 1 + sum(widths) + _PADDING * len(widths) <= width:
        return len(widths)
    room = width - 1 - (1 + _PADDING)
    for count, each in enumerate(widths):
        if (room := room - each - _PADDING) < 0:
            return max(count, 1)
    return len(widths)
