"""How one value is taken apart. Hashing and copying both follow it, so they cannot disagree."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from everview._fingerprint.shape import Shape

#: Values that are their own description and their own copy.
ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, type(...)})

Kind = Literal[
    "container",
    "object",  # of an installed class
    "installed",  # code, or another thing known by its name
    "opaque",
    "use",
    "function",  # this and the rest are the user's own
    "class",
    "instance",
    "module",
]


@dataclass(slots=True, eq=False)
class Recipe:
    kind: Kind
    #: Plain data that, with `parts` and `state`, says all there is to the value.
    label: Any
    #: The values that `make` needs copies of.
    parts: Sequence[Any] = ()
    #: Makes the copy. Without it the value is shared.
    make: Callable[..., Any] | None = None
    #: The values that `fill` needs copies of. They may refer back to this one.
    state: Sequence[Any] = ()
    fill: Callable[[Any, list[Any]], object] | None = None
    #: More for `fill`, after `state`, that follows from the rest and is not hashed.
    derived: Sequence[Any] = ()
    #: The identities of the containers that `label` covers and that have no recipes.
    inner: Collection[int] = ()
    #: What messages call it.
    name: str = ""
    #: For a class, the attribute that holds each value of `state`.
    members: Sequence[str] = ()
    #: Whether it matters that two references are to one object, not to equal ones.
    has_identity: bool = False
    #: Whether the order of `parts` means nothing.
    unordered: bool = False
    shape: Shape | None = None
    #: Names, docstrings and annotations, which count only if some code looks at them.
    spelling: Any = None
    #: The order in which its attributes were defined, which counts only if some code lists them.
    order: Sequence[str] = ()
    #: Why it cannot be fingerprinted.
    refusal: str | None = None

    def hashed(self) -> list[Any]:
        return [*self.parts, *self.state]


def opaque(value: object, refusal: str) -> Recipe:
    return Recipe("opaque", ("opaque", type(value).__name__), refusal=refusal)


def type_name(value: object) -> str:
    kind = type(value)
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
