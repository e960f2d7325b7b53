"""Places the boxes of an acyclic graph in layers, each after its inputs.

A point is how far it is along the flow, and how far across. An edge that skips layers has a
waypoint in each, which takes room as a box does, so no edge passes through a box.
"""

from collections.abc import Sequence
from graphlib import TopologicalSorter
from statistics import fmean
from typing import NamedTuple

Point = tuple[float, float]

_SPACING = 16
_SWEEPS = 4


class Layout(NamedTuple):
    size: Point
    corners: list[Point]
    routes: list[list[Point]]


def lay_out(sizes: Sequence[Point], inputs: Sequence[Sequence[int]], gap: float) -> Layout:
    """`gap` is the room between layers."""
    boxes, sizes, depths = len(sizes), list(sizes), _depths(inputs)
    chains = []
    for box, sources in enumerate(inputs):
        for source in dict.fromkeys(sources):
            skipped = range(depths[source] + 1, depths[box])
            chains.append([source, *range(len(sizes), len(sizes) + len(skipped)), box])
            sizes += [(0, 0)] * len(skipped)
            depths += skipped
    layers: list[list[int]] = [[] for _ in range(max(depths, default=-1) + 1)]
    for node, depth in enumerate(depths):
        layers[depth].append(node)
    middles = _middles(layers, chains, [across for _, across in sizes])

    starts, ends, end = [], [], -gap
    for layer in layers:
        starts.append(end + gap)
        ends.append(end := end + gap + max(sizes[node][0] for node in layer))
    corners = [(starts[depths[it]], middles[it] - sizes[it][1] / 2) for it in range(boxes)]

    def route(chain: list[int]) -> list[Point]:
        points = []
        for node in chain[:-1]:
            points.append((starts[depths[node]] + sizes[node][0], middles[node]))
            points.append((ends[depths[node]], middles[node]))
        return [*points, (starts[depths[chain[-1]]], middles[chain[-1]])]

    breadth = max((at + size[1] / 2 for at, size in zip(middles, sizes, strict=True)), default=0)
    return Layout((max(end, 0), breadth), corners, list(map(route, chains)))


def _depths(inputs: Sequence[Sequence[int]]) -> list[int]:
    """A box with no inputs waits until just before its first reader."""
    depths = [0] * len(inputs)
    for box in TopologicalSorter(dict(enumerate(inputs))).static_order():
        depths[box] = max((depths[source] + 1 for source in inputs[box]), default=0)
    first_read: dict[int, int] = {}
    for box, sources in enumerate(inputs):
        for source in sources:
            first_read[source] = min(depths[box], first_read.get(source, depths[box]))
    return [depth or first_read.get(box, 1) - 1 for box, depth in enumerate(depths)]


def _middles(layers: list[list[int]], chains: list[list[int]], widths: list[float]) -> list[float]:
    """Sweeps to and fro, drawing each node towards its neighbours in the layer before."""
    before: list[list[int]] = [[] for _ in widths]
    after: list[list[int]] = [[] for _ in widths]
    for chain in chains:
        for source, reader in zip(chain, chain[1:], strict=False):
            before[reader].append(source)
            after[source].append(reader)
    middles = [0.0] * len(widths)
    for sweep in range(2 * _SWEEPS + 1):
        neighbours, order = (after, layers[::-1]) if sweep % 2 else (before, layers)
        for layer in order:
            wishes = {it: fmean(middles[n] for n in neighbours[it] or [it]) for it in layer}
            layer.sort(key=wishes.__getitem__)
            spread = _spread([wishes[it] for it in layer], [widths[it] for it in layer])
            for node, middle in zip(layer, spread, strict=True):
                middles[node] = middle
    edge = min((at - width / 2 for at, width in zip(middles, widths, strict=True)), default=0)
    return [middle - edge for middle in middles]


def _spread(wishes: list[float], widths: list[float]) -> list[float]:
    """The places nearest to the ascending `wishes` at which none overlap."""
    packed, end = [], 0.0
    for width in widths:
        packed.append(end + width / 2)
        end += width + _SPACING
    # Neighbours that would collide move as one block, by the mean of the shifts that they wish.
    blocks: list[tuple[float, int]] = []
    for wish, place in zip(wishes, packed, strict=True):
        total, count = wish - place, 1
        while blocks and blocks[-1][0] / blocks[-1][1] > total / count:
            earlier, members = blocks.pop()
            total, count = total + earlier, count + members
        blocks.append((total, count))
    shifts = (total / count for total, count in blocks for _ in range(count))
    return [place + shift for place, shift in zip(packed, shifts, strict=True)]
