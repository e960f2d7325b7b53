"""HTML for notebooks. All of a user's text goes through `escaped`."""

import html
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from everview._display.excerpt import Excerpt
from everview._display.text import fitted

#: For each row that has changed, by position, its columns that have.
Marks = Mapping[int, frozenset[int]]

_CELL_WIDTH = 48
_TOOLTIP_WIDTH = 400


def escaped(text: str, width: int | None = None) -> str:
    return html.escape(fitted(text, width))


def styled(content: str) -> str:
    """`content` as an output that needs nothing else. The last two classes keep MathJax out."""
    return f'<div class="ev tex2jax_ignore mathjax_ignore">{stylesheet("style.css")}{content}</div>'


def heading(kind: str, name: str, *details: str) -> str:
    """A line such as `VIEW delays 16 rows`. The `details` are HTML."""
    parts = [f'<span class="ev-kind">{kind}</span>', name and f"<b>{escaped(name)}</b>", *details]
    return f'<div class="ev-heading">{" ".join(filter(None, parts))}</div>'


def quiet(text: str) -> str:
    return f'<span class="ev-quiet">{escaped(text)}</span>'


def badge(word: str) -> str:
    return f'<span class="ev-badge ev-{word}">{word}</span>'


def failure(message: str) -> str:
    return f'<div class="ev-failure">{"<br>".join(map(escaped, message.splitlines()))}</div>'


def html_table(shown: Excerpt, marks: Marks | None = None) -> str:
    marks = marks or {}
    sides = ["ev-number" if is_numeric else "ev-text" for is_numeric in shown.numeric]
    head = "".join(
        f'<th class="{side}">{_value(name)}<br><small>{escaped(ty, _CELL_WIDTH)}</small></th>'
        for side, name, ty in zip(sides, shown.names, shown.types, strict=True)
    )
    lines = []
    for at, row in enumerate(shown.rows):
        cells = "".join(
            f'<td class="{side}{" ev-new" * (column in marks.get(at, ()))}">{_value(value)}</td>'
            for column, (side, value) in enumerate(zip(sides, row, strict=True))
        )
        lines.append(f'<tr class="ev-changed">{cells}</tr>' if at in marks else f"<tr>{cells}</tr>")
    if not shown.is_whole:
        lines.append(
            "<tr>" + "".join(f'<td class="{it} ev-quiet">…</td>' for it in sides) + "</tr>"
        )
    table = f"<table><thead><tr>{head}</tr></thead><tbody>{''.join(lines)}</tbody></table>"
    return f'<div class="ev-scroll">{table}</div>'


def _value(text: str | None) -> str:
    if text is None:
        return '<i class="ev-quiet">NULL</i>'
    short, long = escaped(text, _CELL_WIDTH), escaped(text, _TOOLTIP_WIDTH)
    return short if short == long else f'<span title="{long}">{short}</span>'


@cache
def stylesheet(name: str) -> str:
    rules = Path(__file__).with_name(name).read_text("utf-8")
    return f"<style>{' '.join(rules.split())}</style>"
