"""Copies a graph, so that nothing done to the originals afterwards shows in a view."""

from collections import defaultdict
from typing import Any

from everview._fingerprint.classes import can_be_copied, is_better_shared
from everview._fingerprint.graph import Graph, Steps, run
from everview._fingerprint.recipe import ATOMS, type_name


class Freezer:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.copies: dict[int, Any] = {}
        #: The values that had to be shared although they may change, each with the reason.
        self.failures: list[tuple[Any, str]] = []
        self._share_resources()
        self._share_classes()
        run(self._copy(graph.root))

    def classes(self) -> dict[type, type]:
        classes = (value for value, recipe in self.graph.hashed if recipe.kind == "class")
        return {cls: self.copies.get(id(cls), cls) for cls in classes}

    def _share_resources(self) -> None:
        """A package's object around a socket or a lock would not work as a copy."""
        pending = [value for value, recipe in self.graph.hashed if recipe.kind == "opaque"]
        if not pending:
            return
        holders = defaultdict(list)
        for value, recipe in self.graph.hashed:
            if recipe.kind in ("container", "object"):
                for child in recipe.hashed():
                    holders[id(child)].append(value)
        while pending:
            for holder in holders.pop(id(pending.pop()), []):
                pending.append(holder)
                if self.graph[holder].kind == "object" and id(holder) not in self.copies:
                    self.copies[id(holder)] = holder
                    self.failures.append((holder, f"a `{type_name(holder)}` cannot be copied"))

    def _share_classes(self) -> None:
        shapes = (recipe.shape for _, recipe in self.graph.hashed if recipe.shape)
        if any("__subclasses__" in shape.attributes for shape in shapes):
            # The copy of a class has no subclasses but those that are copied too.
            self.copies |= {id(cls): cls for cls in self.classes()}
            return
        for cls, recipe in self.graph.hashed:
            if recipe.kind != "class" or not is_better_shared(cls):
                continue
            variable = self._variable_read_by(cls)
            if variable is None or not can_be_copied(cls):
                self.copies[id(cls)] = cls
            if variable is not None and not can_be_copied(cls):
                reason = f"it reads `{variable}`, and its metaclass keeps it from being copied"
                self.failures.append((cls, reason))

    def _variable_read_by(self, cls: type) -> str | None:
        """A variable of the user's that a method reads, and that could change beneath it."""
        for value, recipe in self.graph.reached(cls):
            if recipe.kind == "class" and value in cls.__mro__ and not is_better_shared(value):
                return recipe.name
            if recipe.kind == "use" and recipe.state and not value.installed:
                held = recipe.state[0]
                kind = None if type(held) in ATOMS else self.graph[held].kind
                if kind != "installed" and not (kind == "class" and is_better_shared(held)):
                    return recipe.name
        return None

    def _copy(self, value: Any) -> Steps[Any]:
        recipe = self.graph[value]
        if recipe.make is None:
            return value
        parts = yield from self._copy_all(recipe.parts)
        # One of its parts may have led back to it.
        if id(value) in self.copies:
            return self.copies[id(value)]
        try:
            copy = self.copies[id(value)] = recipe.make(*parts)
            state = yield from self._copy_all([*recipe.state, *recipe.derived])
            if recipe.fill:
                recipe.fill(copy, state)
        except Exception as error:
            # Putting an object together runs its own code, which may raise anything.
            self.failures.append((value, f"a `{type_name(value)}` cannot be copied ({error})"))
            copy = self.copies[id(value)] = value
        return copy

    def _copy_all(self, values: Any) -> Steps[list[Any]]:
        copies = []
        for value in values:
            if type(value) in ATOMS:
                copies.append(value)
            elif id(value) in self.copies:
                copies.append(self.copies[id(value)])
            else:
                copies.append((yield self._copy(value)))
        return copies
