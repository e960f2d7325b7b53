"""Views that are declared with no database at hand."""

import inspect
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar, Unpack, overload

from everview._errors import PlanError
from everview._project.places import Place
from everview._view import LastingOptions
from everview._view_functions import ViewFunction, view_name

Decorated = TypeVar("Decorated", bound=ViewFunction)


@dataclass(frozen=True)
class CreateView:
    """A `CREATE VIEW` statement, which has its own name and options."""

    text: str


@dataclass(frozen=True, eq=False)
class Declaration:
    """One view of a project."""

    name: str
    place: Place
    #: Text is a query.
    body: CreateView | str | ViewFunction
    options: LastingOptions = field(default_factory=LastingOptions)


_collecting: ContextVar[tuple[dict[str, Path], list[Declaration]]] = ContextVar("collecting")


@contextmanager
def collected(files: dict[str, Path]) -> Iterator[list[Declaration]]:
    """Gathers the views that `files` declare while they are imported."""
    declarations: list[Declaration] = []
    token = _collecting.set((files, declarations))
    try:
        yield declarations
    finally:
        _collecting.reset(token)


@overload
def materialized_view(function: Decorated, /) -> Decorated: ...


@overload
def materialized_view(
    *, name: str | None = None, **options: Unpack[LastingOptions]
) -> Callable[[Decorated], Decorated]: ...


def materialized_view(
    function: ViewFunction | None = None,
    /,
    *,
    name: str | None = None,
    **options: Unpack[LastingOptions],
) -> ViewFunction | Callable[[ViewFunction], ViewFunction]:
    """Declares a view in a file of the folder that `Database.plan` reads.

    The function returns a frame or the text of a query, and its parameters name the tables and
    views that it reads. It stays an ordinary function, so a test can call it on any frames. The
    options are `refresh` and `on_error`, as in `Database.create_view`.
    """
    for option in options.keys() - LastingOptions.__optional_keys__:
        raise PlanError(f'no view option named "{option}"')
    if function is None:
        return partial(materialized_view, name=name, **options)
    name = view_name(function, name)
    files, declarations = _collecting.get(({}, []))
    # A module outside the folder runs only once, so what it declares cannot count for each plan.
    for frame, line in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code.co_name == "<module>":
            if file := files.get(frame.f_code.co_filename):
                declarations.append(Declaration(name, Place(file, line), function, options))
            break
    return function
