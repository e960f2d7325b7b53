"""What one function's code says, apart from the values that its outer names hold."""

import hashlib
import marshal
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple


def digest_of(plain: Any) -> bytes:
    """The hash of nested tuples, lists and dicts of numbers, strings and bytes."""
    # Format 2 is the last that does not record which objects are shared or interned.
    return hashlib.sha256(marshal.dumps(plain, 2)).digest()


class Reference(NamedTuple):
    """A name from outside a function, with the attributes read off it: `np.linalg.norm`."""

    scope: Literal["global", "free", "import", "from"]
    #: For an import, the module, after a dot for each level of a relative import.
    name: str
    path: tuple[str, ...] = ()
    #: `update` is `x += 1`, `store` is `x = 1`, and `store item` is `x[k] = 1` or `x[k] += 1`.
    access: Literal["read", "update", "store", "store item"] = "read"
    #: How many arguments other than `None` it is called with, if it is called on the spot.
    arguments: int | None = None


@dataclass
class Shape:
    """A function's normalised code, in which each outer name is a position in `references`."""

    digest: bytes = b""
    references: list[Reference] = field(default_factory=list)
    #: Its parameters and those of the functions in it, which count only if passed by keyword.
    parameters: list[str] = field(default_factory=list)
    #: Local names and docstrings, which count only if some code looks at them.
    spelling: list[str] = field(default_factory=list)
    #: Globals that only annotations mention. They must exist, but decide nothing.
    annotation_names: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    strings: set[str] = field(default_factory=set)
    keywords: set[str] = field(default_factory=set)
    #: Whether it passes keywords that cannot be known, with `**`.
    spreads_keywords: bool = False

    def position(self, reference: Reference) -> int:
        """Where `reference` is among the references, which it joins if it is new."""
        if reference not in self.references:
            self.references.append(reference)
        return self.references.index(reference)
