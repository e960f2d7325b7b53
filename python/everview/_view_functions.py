"""Functions that define views: the view's name, and the filling of their parameters."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING

from everview._errors import PlanError

if TYPE_CHECKING:
    from everview._database import Database
    from everview._frame import Frame

ViewFunction = Callable[..., "Frame | str"]


def view_name(function: ViewFunction, name: str | None) -> str:
    """The name that was given, or else the function's."""
    if not callable(function):
        raise PlanError("materialized_view decorates a function\nhint: Give a name as name=.")
    name = getattr(function, "__name__", None) if name is None else name
    if name is None or name == "<lambda>":
        raise PlanError("the function has no name for the view\nhint: Give one as name=.")
    return name


def source_parameters(function: ViewFunction) -> list[inspect.Parameter]:
    """The parameters that may name a table or view."""
    parameters = inspect.signature(function).parameters.values()
    return [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]


def call_with_sources(db: Database, function: ViewFunction, view: str) -> Frame | str:
    """Fills each parameter with the table or view of its name, or else leaves its default."""
    call = inspect.signature(function).bind_partial()
    for each in source_parameters(function):
        is_source = each.default is each.empty or each.name in db
        call.arguments[each.name] = db[each.name] if is_source else each.default
    query: Frame | str | None = function(*call.args, **call.kwargs)
    if query is None:
        raise PlanError(f'the function of view "{view}" returned None, not a Frame')
    return query
