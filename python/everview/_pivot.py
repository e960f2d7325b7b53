"""A pivot, as an aggregate with a filter for each cell."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, get_args

from everview._arguments import flattened, listed, require_choice
from everview._errors import PlanError
from everview._everview import Term
from everview._expressions.expr import Expr, call, column, column_terms

if TYPE_CHECKING:
    from everview._frame import Frame

CellAggregate = Literal["min", "max", "first", "last", "sum", "mean", "median", "len", "item"]


def pivoted(
    frame: Frame,
    on: str,
    on_columns: Iterable[Any],
    index: str | Iterable[str] | None,
    values: str | Iterable[str] | None,
    function: CellAggregate | None,
    separator: str,
) -> tuple[list[Term], list[Expr]]:
    """The keys and the aggregates of `Frame.pivot`."""
    require_choice("aggregate_function", function, (None, *get_args(CellAggregate)))
    if not isinstance(on, str):
        raise PlanError("pivot takes the name of one column")
    if index is None and values is None:
        raise PlanError("pivot needs index or values")
    keys, cells = listed(index), listed(values)
    taken = {name.lower() for name in [on, *keys, *cells]}
    others = [name for name in frame.columns if name.lower() not in taken]
    keys, cells = others if index is None else keys, others if values is None else cells

    def cell(name: str, label: Any) -> Expr:
        rows = column(name).filter(column(on).is_null() if label is None else column(on) == label)
        if function in (None, "item"):
            crowded = call("error", "pivot found several rows for one cell, and has no aggregate")
            found: Expr = rows.max()._except(rows.len() > 1, crowded)
        else:
            found = getattr(rows, function)()
        text = "null" if label is None else str(label)
        text = text.lower() if isinstance(label, bool) else text
        return found.alias(text if len(cells) == 1 else f"{name}{separator}{text}")

    labels = list(flattened([on_columns]))
    return column_terms(keys, {}), [cell(name, label) for name in cells for label in labels]
