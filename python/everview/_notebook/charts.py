"""Turns what a chart's function returns into an image, in which no script can run."""

import base64
import io
import struct
import sys
from typing import Any

from everview._display.markup import stylesheet

_DOTS_PER_PIXEL = 2
_PIXELS_PER_INCH = 96


def as_image(chart: Any) -> str:
    figure = getattr(chart, "figure", chart)  # of Matplotlib's axes, or seaborn's grid
    if hasattr(figure, "savefig"):
        return _of_matplotlib(figure)
    if type(chart).__module__.startswith("altair."):
        drawn = io.StringIO()
        chart.save(drawn, format="svg")
        return _image("svg+xml", drawn.getvalue().encode())
    if hasattr(chart, "_repr_svg_"):
        return _image("svg+xml", chart._repr_svg_().encode())
    raise TypeError(
        f"cannot draw a chart of type {type(chart).__name__}\n"
        "hint: Return a Matplotlib figure or axes, an Altair chart, or an object with _repr_svg_."
    )


def _of_matplotlib(figure: Any) -> str:
    drawn = io.BytesIO()
    try:
        dots = _DOTS_PER_PIXEL * _PIXELS_PER_INCH
        figure.savefig(drawn, format="png", dpi=dots, bbox_inches="tight")
    finally:
        # Otherwise pyplot would keep every one, and show them under the next cell.
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close(figure)
    (width,) = struct.unpack_from(">I", drawn.getvalue(), 16)  # in the PNG's header
    return _image("png", drawn.getvalue(), f'width="{width // _DOTS_PER_PIXEL}"')


def _image(kind: str, content: bytes, size: str = "") -> str:
    source = f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
    return f'{stylesheet("chart.css")}<img class="ev-chart" alt="chart" {size} src="{source}">'
