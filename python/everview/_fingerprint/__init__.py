"""What a Python function means: a hash of all that it reaches, and a copy that stays that way.

`graph` takes the function and its values apart into recipes, which `hashing`, `freezing` and
`impurity` each read. A missed change is a wrong answer, so what may matter is hashed, and what
cannot be hashed is refused.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from everview._errors import PlanError
from everview._fingerprint.freezing import Freezer
from everview._fingerprint.graph import Graph, undecorated
from everview._fingerprint.hashing import Hasher
from everview._fingerprint.impurity import find_impurity


@dataclass(frozen=True)
class Captured:
    """A function as it was at one moment."""

    fingerprint: str
    #: Runs on copies of the values that the function reached.
    function: Callable[..., Any]
    #: The digest of each named thing that it reached, such as "helper `fee`".
    parts: dict[str, str]
    #: The path to the clock, randomness or I/O, if there is one.
    impurity: str | None
    #: The copy that `function` knows each of the user's classes by.
    classes: dict[type, type]


def capture(function: Callable[..., Any], *, version: str | None = None) -> Captured:
    """Fingerprints and freezes `function`.

    Raises:
        PlanError: If it reaches what cannot be fingerprinted, and no `version` answers for that.
    """
    function = undecorated(function)
    graph = Graph(function)
    if version is None:
        _refuse(graph, [(value, r.refusal) for value, r in graph.hashed if r.refusal])
    freezer = Freezer(graph)
    if version is None:
        _refuse(graph, freezer.failures)
    hasher = Hasher(graph)
    return Captured(
        hasher.fingerprint(version),
        freezer.copies.get(id(function), function),
        hasher.parts(version),
        find_impurity(graph),
        freezer.classes(),
    )


def _refuse(graph: Graph, refusals: list[tuple[Any, str]]) -> None:
    for value, reason in refusals:
        # A `version` on a function on the way answers for all beneath it.
        decorated = (v for v in graph.ancestors(value) if undecorated(v) is not v)
        if all(getattr(holder, "version", None) is None for holder in decorated):
            raise PlanError(
                f"cannot fingerprint {graph.path(value)}: {reason}\n"
                'hint: Pass version="1" to @ev.udf, and change it whenever that value changes.'
            )
