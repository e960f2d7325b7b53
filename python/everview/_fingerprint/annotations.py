"""Annotations as text that is the same on every Python, for the code that acts on them."""

import re
import types
import typing
from collections.abc import Iterable, Iterator
from typing import Any

from everview._fingerprint.installed import is_installed_class
from everview._fingerprint.recipe import Recipe

#: The label of the recipe that `declared_types` gives.
DECLARED_TYPES = "declared types"


def annotations_of(owner: Any) -> list[tuple[str, Any]]:
    """Those of a function or class, as plain data."""
    try:
        return [(name, _plain(hint)) for name, hint in owner.__annotations__.items()]
    except (AttributeError, NameError):  # since Python 3.14 they are evaluated here
        return []


def declared_types(hints: list[Any]) -> Recipe:
    """The types of some fields, which parsers and validators read, with the user's classes."""
    classes = [cls for cls in _classes(hints) if not is_installed_class(cls)]
    return Recipe("container", DECLARED_TYPES, [ascii(_plain(hints)), *classes])


def _classes(hints: Iterable[Any]) -> Iterator[type]:
    for hint in hints:
        yield from _classes(typing.get_args(hint))
        if isinstance(hint, type):
            yield hint


def _plain(hint: Any) -> Any:
    if isinstance(hint, list):
        return list(map(_plain, hint))
    if (origin := typing.get_origin(hint)) is not None:
        origin = "union" if origin in (typing.Union, types.UnionType) else origin
        return _plain([origin, *typing.get_args(hint)])
    if isinstance(hint, typing.ForwardRef):
        return hint.__forward_arg__
    if isinstance(hint, type):
        return hint.__qualname__
    return hint if type(hint) is str else re.sub(" at 0x[0-9a-fA-F]+", "", repr(hint))
