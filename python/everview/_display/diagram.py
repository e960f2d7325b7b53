"""Cards joined by arrows, as SVG."""

from collections.abc import Sequence
from dataclasses import dataclass

from everview._display.layout import Point, lay_out
from everview._display.markup import escaped, stylesheet
from everview._display.text import fitted, places

_LINE_PLACES = 44
_PADDING = 12
_TITLE_HEIGHT, _LINE_HEIGHT = 32, 17
#: Of one character, in the fonts and sizes of diagram.css.
_TITLE_ADVANCE, _LINE_ADVANCE, _TAG_ADVANCE = 7.9, 6.7, 6.1
_MARGIN = 4
_ARROW = 7


@dataclass(frozen=True)
class Card:
    title: str
    tag: str
    lines: Sequence[str]
    inputs: Sequence[int]
    """Positions among the cards."""
    style: str
    """Classes of diagram.css."""
    tooltip: str = ""

    @property
    def size(self) -> Point:
        title = _places(self.title) * _TITLE_ADVANCE + (len(self.tag) + 3) * _TAG_ADVANCE
        width = max([title, *(_places(line) * _LINE_ADVANCE for line in self.lines)])
        height = _TITLE_HEIGHT + len(self.lines) * _LINE_HEIGHT + 3 * bool(self.lines)
        return round(width) + 2 * _PADDING, height


def diagram(cards: Sequence[Card], downward: bool) -> str:
    """Rows flow to the right, or `downward`."""

    def turned(point: Point) -> Point:
        return (point[1], point[0]) if downward else point

    sizes = [turned(card.size) for card in cards]
    layout = lay_out(sizes, [card.inputs for card in cards], gap=30 if downward else 52)

    def spelled(along: float, across: float) -> str:
        return "{:.1f},{:.1f}".format(*turned((along, across)))

    shapes = []
    for *points, (tip, level) in layout.routes:
        points.append((tip - _ARROW, level))
        path = f"M{spelled(*points[0])}"
        for (along, across), after in zip(points, points[1:], strict=False):
            middle = (along + after[0]) / 2
            path += f"C{spelled(middle, across)} {spelled(middle, after[1])} {spelled(*after)}"
        head = [(tip, level), (tip - _ARROW, level - 3.5), (tip - _ARROW, level + 3.5)]
        shapes.append(f'<path class="ev-edge" d="{path}"/>')
        shapes.append(f'<polygon points="{" ".join(spelled(*each) for each in head)}"/>')
    shapes += map(_card, cards, map(turned, layout.corners))
    width, height = (round(each) + 2 * _MARGIN for each in turned(layout.size))
    box = f"{-_MARGIN} {-_MARGIN} {width} {height}"
    # It shrinks a little to fit, and then scrolls.
    size = f"width:100%;max-width:{width}px;min-width:{width * 3 // 4}px"
    svg = f'<svg class="ev-diagram" viewBox="{box}" style="{size}">{"".join(shapes)}</svg>'
    return f'{stylesheet("diagram.css")}<div class="ev-scroll">{svg}</div>'


def in_bytes(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def _card(card: Card, corner: Point) -> str:
    width, height = card.size
    tooltip = "\n".join(escaped(line, 200) for line in card.tooltip.splitlines()[:40])
    parts = [
        f"<title>{tooltip}</title>" if tooltip else "",
        f'<rect width="{width}" height="{height}" rx="7"/>',
        _text("ev-title", _PADDING, 21, card.title),
        _text("ev-tag", width - _PADDING, 20, card.tag),
    ]
    for at, line in enumerate(card.lines):
        parts.append(_text("ev-line", _PADDING, _TITLE_HEIGHT + 8 + at * _LINE_HEIGHT, line))
    place = "translate({:.1f} {:.1f})".format(*corner)
    return f'<g class="ev-card {card.style}" transform="{place}">{"".join(parts)}</g>'


def _text(style: str, x: float, y: float, text: str) -> str:
    return f'<text class="{style}" x="{x}" y="{y}">{escaped(text, _LINE_PLACES)}</text>'


def _places(text: str) -> int:
    return places(fitted(text, _LINE_PLACES))
