"""The functions that make one frame of several."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Literal, get_args

from everview._arguments import require_choice
from everview._errors import PlanError
from everview._everview import Query
from everview._frame import Frame, query_of

Stacking = Literal["vertical", "vertical_relaxed", "diagonal", "diagonal_relaxed"]

# How many steps of recursions are being built around the running code.
_depth: ContextVar[int] = ContextVar("depth", default=0)


def concat(items: Iterable[Frame], *, how: Stacking = "vertical") -> Frame:
    """All the rows of all the frames: `UNION ALL`, with columns matched by name.

    With `how="diagonal"`, a column that a frame lacks is NULL. Types widen as in SQL.
    """
    require_choice("how", how, get_args(Stacking))
    frames = list(items)
    if not frames or not isinstance(frames[0], Frame):
        raise PlanError("concat takes a list of one or more frames")
    queries = [query_of(frame, frames[0]._sessions) for frame in frames]
    return frames[0]._derived(Query.concat(queries, how.startswith("diagonal")))


def recursive(seed: Frame, step: Callable[[Frame], Frame], *, all: bool = False) -> Frame:
    """SQL's `WITH RECURSIVE`: `seed`, and what `step` makes of each round's new rows.

    `step` is called once, and gives the seed's columns by name. Rows seen before are dropped, so
    cycles end; with `all` they are kept, as in `UNION ALL`.

    >>> import everview as ev
    >>> edges = ev.connect().create_table("edges", {"src": [1, 2, 3], "dst": [2, 3, 1]})
    >>> def onward(reached):
    ...     return reached.join(edges, left_on="node", right_on="src").select(node="dst")
    >>> ev.recursive(edges.filter(src=1).select(node="dst"), onward).sort("node").rows()
    [(1,), (2,), (3,)]
    """
    if not isinstance(seed, Frame) or not callable(step):
        raise PlanError("recursive takes a frame, and a function from a frame to a frame")
    start, depth = seed._query, _depth.get()
    outside = _depth.set(depth + 1)
    try:
        following = step(seed._derived(start.previous(depth)))
    finally:
        _depth.reset(outside)
    return seed._derived(start.recursive(query_of(following, seed._sessions), depth, all))
