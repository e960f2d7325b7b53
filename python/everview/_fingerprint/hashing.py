"""The digest of a graph, and of each named thing in it."""

from typing import Any

from everview._fingerprint.graph import Graph, Steps, run
from everview._fingerprint.packages import release
from everview._fingerprint.recipe import ATOMS, Recipe
from everview._fingerprint.shape import digest_of
from everview._fingerprint.uses import Use

#: Attributes and functions through which code sees how other code is spelt.
_INTROSPECTION = {
    *("__name__", "__qualname__", "__doc__", "__code__", "__annotations__", "f_locals"),
    *("builtins.locals", "builtins.dir", "builtins.eval", "builtins.exec"),
    *("typing.get_type_hints", "annotationlib.get_annotations"),
    # pandas labels the results of these with the names of the functions.
    *("agg", "aggregate", "pivot_table"),
}
#: Those through which it sees the order of a class's or a module's attributes.
_LISTING = {"__dict__", "builtins.vars"}
_CODE = ("function", "class", "module")


class Hasher:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.keywords: set[object] = set()
        self.any_keyword = self.spelling_counts = False
        mentioned: set[str] = set()
        for value, recipe in graph.hashed:
            if recipe.shape:
                self.keywords |= recipe.shape.keywords
                self.any_keyword |= recipe.shape.spreads_keywords
                # A string may be given to `getattr`.
                mentioned |= recipe.shape.attributes
                mentioned.update(text for text in recipe.shape.strings if text.startswith("__"))
            elif recipe.kind == "installed":
                mentioned.add(recipe.name)
                self.spelling_counts |= recipe.name.startswith("inspect.")
            elif type(value) is Use and value.value is vars:
                self.spelling_counts |= not value.reference.arguments
            elif type(value) is dict and self._is_passed_on(value):
                self.keywords.update(key for key in value if type(key) is str)
        self.spelling_counts |= not _INTROSPECTION.isdisjoint(mentioned)
        self.order_counts = not _LISTING.isdisjoint(mentioned)

    def _is_passed_on(self, mapping: object) -> bool:
        """Whether installed code may call a function with these keywords, as `partial` does."""
        ancestors = self.graph.ancestors(mapping)
        next(ancestors)
        for holder in ancestors:
            recipe = self.graph[holder]
            if recipe.kind != "container" or recipe.label in ("partial", "partialmethod"):
                return recipe.kind in ("object", "container")
        return False

    def fingerprint(self, version: str | None) -> str:
        return digest_of((version, self._digest(self.graph.root, whole=True))).hex()

    def parts(self, version: str | None) -> dict[str, str]:
        """The digest of each thing with a name, apart from the code that it refers to."""
        found: dict[str, set[bytes]] = {}
        if version is not None:
            found["`version`"] = {digest_of(version)}
        for value, recipe in self.graph.hashed:
            for name, digest in self._named(value, recipe):
                found.setdefault(name, set()).add(digest)
        return {name: digest_of(sorted(digests)).hex() for name, digests in found.items()}

    def _named(self, value: Any, recipe: Recipe) -> list[tuple[str, bytes]]:
        if recipe.kind == "installed" and recipe.name:
            package = recipe.name.partition(".")[0]
            installed = release(package)
            return [(f"package `{package}`", digest_of(installed))] if installed else []
        if recipe.kind in _CODE:
            role: str = recipe.kind
            if role == "function" and value is not self.graph.function:
                role = "method" if "." in recipe.name else "helper"
            return [(f"{role} `{recipe.name}`", self._digest(value, whole=False))]
        if recipe.kind == "use" and recipe.state and not value.installed:
            held = recipe.state[0]
            is_data = type(held) in ATOMS or self.graph[held].kind not in _CODE
            if is_data and value.variables and value.variables[-1].value() is held:
                is_global = isinstance(value.variables[-1].home, dict)
                role = "global" if is_global else "captured value"
                return [(f"{role} `{recipe.name}`", self._digest(held, whole=False))]
        return []

    def _label(self, recipe: Recipe) -> Any:
        """Names count where the program can tell them: a parameter's, if passed by keyword."""
        parameters = recipe.shape.parameters if recipe.shape else []
        passed = [
            (at, name)
            for at, name in enumerate(parameters)
            if self.any_keyword or name in self.keywords
        ]
        label = recipe.label, passed, recipe.order if self.order_counts else ()
        if self.spelling_counts and recipe.spelling:
            return label, recipe.spelling, recipe.shape and recipe.shape.spelling
        return label

    def _digest(self, start: object, *, whole: bool) -> bytes:
        """Unless `whole`, other code counts by its kind alone."""
        seen: dict[int, Any] = {}
        identities = 0

        def visit(value: object, depth: int) -> Steps[bytes]:
            nonlocal identities
            recipe = self.graph[value]
            identities += recipe.has_identity
            seen[id(value)] = ("same", identities) if recipe.has_identity else ("within", depth)
            children = recipe.hashed()
            if not whole and depth and recipe.kind in _CODE:
                return digest_of(recipe.kind)
            if not whole and recipe.kind == "use":
                children = [c for c in children if value.installed]  # type: ignore[attr-defined]
            if recipe.unordered and whole:
                children.sort(key=lambda child: self._digest(child, whole=False))
            forms: list[Any] = []
            for child in children:
                if type(child) in ATOMS:
                    forms.append([child])
                elif id(child) in seen:
                    forms.append(seen[id(child)])
                else:
                    forms.append((yield visit(child, depth + 1)))
            if recipe.unordered and not whole:
                forms = sorted(map(digest_of, forms))
            digest = digest_of((recipe.kind, self._label(recipe), len(recipe.parts), forms))
            if not recipe.has_identity:
                seen[id(value)] = digest
            return digest

        return digest_of([start]) if type(start) in ATOMS else run(visit(start, 0))
