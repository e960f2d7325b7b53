"""The picture of a query's operators."""

from __future__ import annotations

import re
import textwrap
from typing import TYPE_CHECKING

from everview._display.diagram import Card, diagram, in_bytes
from everview._display.excerpt import counted
from everview._display.markup import failure, styled
from everview._display.text import printable_lines
from everview._errors import Error

if TYPE_CHECKING:
    from everview._frame import Frame

#: An operator's line begins with its kind.
_KIND = re.compile(r"((?:\w+ )?join|[\w-]+) ?(.*)", re.DOTALL)
_STATE = "state: "


class Circuit:
    """A drawing in a notebook, and the text of `explain` elsewhere."""

    def __init__(self, frame: Frame, analyze: bool) -> None:
        self._frame, self._analyze = frame, analyze

    def __repr__(self) -> str:
        try:
            return printable_lines(self._frame.explain(self._analyze))
        except Error as error:
            return f"<Circuit: {printable_lines(str(error))}>"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        try:
            return {"text/html": styled(self._drawn())}
        except Error as error:
            return {"text/html": styled(failure(str(error)))}

    def _drawn(self) -> str:
        frame = self._frame
        operators = frame._sessions.current().operators(frame._definition, self._analyze)
        cards = [_card(*operator) for operator in operators]
        columns = ", ".join(frame.columns)
        title = frame._title().name or "output"
        cards.append(Card(title, "", _wrapped(columns), [len(cards) - 1], "ev-green", columns))
        return diagram(cards, downward=True)


def _card(line: str, inputs: list[int], notes: list[str], cost: tuple[int, int] | None) -> Card:
    kind, detail = found.groups() if (found := _KIND.fullmatch(line)) else (line, "")
    lines = _wrapped(detail) + [part for note in notes for part in _wrapped(note)]
    keeps_state = any(note.startswith(_STATE) for note in notes)
    if cost is not None and any(cost):
        lines.append(f"{counted(cost[0], 'row')} processed · {in_bytes(cost[1])}")
    style = "ev-blue" if keeps_state else ""
    return Card(kind, "stateful" * keeps_state, lines, inputs, style, "\n".join([line, *notes]))


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text[:400], 42, max_lines=3, placeholder=" …")
