"""Writes api.md from the signatures and docstrings of the public names."""

import ast
import importlib
import inspect
import re
import textwrap
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import everview as ev
from everview import dbapi, testing
from everview._connectors.connector import Connector
from everview._connectors.postgres import PostgresConnector
from everview._expressions.expr import Naming
from everview._expressions.functions import Then, When
from everview._expressions.nested import Lists, Structs
from everview._expressions.strings import Strings
from everview._expressions.temporal import Temporal
from everview._grouping import RollingGroupBy
from everview._notebook.live import Live
from everview._time_groups import DynamicGroupBy

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """\
# API reference

<!-- Written by generate_api.py. Edit the docstrings instead. -->

Every public name, with `ev` for `everview`. `help()` shows the same text with types and examples.
Later releases keep these names, their arguments and their defaults. Anything else may change, such
as the constructors of these classes and the wording of messages.
"""
HEADER = "| Name | Meaning |\n|---|---|\n"
#: Classes that come first, in the order in which a user meets them.
LEADING = ["Database", "Table", "View", "Frame", "GroupBy", "Expr"]


def page() -> str:
    """The text of the page."""
    sections = dict(_sections())
    contents = " · ".join(f"[{title}](#{_anchor(title)})" for title in sections)
    tables = (
        f"## {title}\n\n{about}{HEADER if rows else ''}{''.join(rows)}".rstrip() + "\n"
        for title, (about, rows) in sections.items()
    )
    return "\n".join([INTRODUCTION, contents + "\n", *tables])


def _sections() -> Iterator[tuple[str, tuple[str, list[str]]]]:
    public = _public(ev)
    errors = {name: it for name, it in public.items() if _is_error(it)}
    classes = {name: it for name, it in public.items() if inspect.isclass(it) and not _is_error(it)}
    classes = {it: classes[it] for it in sorted(classes, key=lambda it: [*LEADING, it].index(it))}
    classes |= unnamed_classes()
    yield "Functions", ("", _function_rows("ev.", public))
    yield from ((title, _class_section(it, classes.values())) for title, it in classes.items())
    yield "Errors", ("", [_row(f"ev.{name}", it.__doc__) for name, it in errors.items()])
    yield "Testing", (_about(testing), _function_rows("testing.", _public(testing)))
    yield "DB-API", (_about(dbapi), _function_rows("dbapi.", {"connect": dbapi.connect}))
    for cls in (dbapi.Connection, dbapi.Cursor):
        yield f"DB-API {cls.__name__}", _class_section(cls, [])


def unnamed_classes() -> dict[str, type]:
    """Those that a user is given and never names, by their titles."""
    return {
        "Expr dt methods": Temporal,
        "Expr list methods": Lists,
        "Expr name methods": Naming,
        "Expr str methods": Strings,
        "Expr struct methods": Structs,
        "When": When,
        "Then": Then,
        "Rolling groups": RollingGroupBy,
        "Dynamic groups": DynamicGroupBy,
        "Connector": Connector,
        "PostgreSQL connector": PostgresConnector,
        "Live output": Live,
    }


def _public(module: ModuleType) -> dict[str, Any]:
    return {name: getattr(module, name) for name in module.__all__ if not name.startswith("_")}


def _is_error(value: object) -> bool:
    return inspect.isclass(value) and issubclass(value, Exception)


def _function_rows(prefix: str, values: dict[str, Any]) -> list[str]:
    functions = ((name, it) for name, it in values.items() if inspect.isfunction(it))
    return [_row(prefix + name + parameters(it), it.__doc__) for name, it in functions]


def _class_section(cls: type, documented: Collection[type]) -> tuple[str, list[str]]:
    rows = []
    for name, (owner, text) in members(cls, documented).items():
        member = vars(owner).get(name)
        rows.append(
            _row(name + parameters(member, 1) if inspect.isfunction(member) else name, text)
        )
    bases = (base.__name__ for base in cls.__mro__[1:] if base in documented)
    also = "".join(f"It is also a kind of [{it}](#{_anchor(it)}).\n\n" for it in bases)
    return _about(cls) + also, rows


def members(cls: type, documented: Collection[type]) -> dict[str, tuple[type, str | None]]:
    """Its public attributes and methods, each with the class that defines it and its docstring."""
    found: dict[str, tuple[type, str | None]] = {}
    for owner in reversed(_owners(cls, documented)):
        found |= {name: (owner, text) for name, text in _attributes(owner)}
        for name, member in vars(owner).items():
            if name[0] != "_" and (isinstance(member, property) or inspect.isfunction(member)):
                found[name] = owner, inspect.getdoc(member)
    return dict(sorted(found.items()))


def special_methods(cls: type, documented: Collection[type]) -> list[str]:
    """Its operators and protocols."""
    bodies = (_classes_in(it.__module__)[it.__name__].body for it in _owners(cls, documented))
    names = {getattr(node, "name", "") for body in bodies for node in body}
    inner = {"__init__", "__init_subclass__", "__repr__"}
    return sorted(name for name in names - inner if name.startswith("__"))


def _owners(cls: type, documented: Collection[type]) -> list[type]:
    """What it inherits from a class that has a section of its own is left to that."""
    inherited = {it for base in cls.__mro__[1:] if base in documented for it in base.__mro__}
    return [it for it in cls.__mro__ if it not in inherited and is_ours(it)]


def is_ours(cls: type) -> bool:
    return cls.__module__.startswith("everview")


def _attributes(cls: type) -> Iterator[tuple[str, str]]:
    """The annotated fields, each with the string that follows it in the source."""
    body = _classes_in(cls.__module__)[cls.__name__].body
    for node, following in zip(body, [*body[1:], None], strict=True):
        if isinstance(node, ast.AnnAssign) and (name := ast.unparse(node.target))[0] != "_":
            has_text = isinstance(following, ast.Expr)
            yield name, inspect.cleandoc(following.value.value) if has_text else ""


@cache
def _classes_in(module: str) -> dict[str, ast.ClassDef]:
    module = "everview._errors" if module == "everview" else module  # as errors name themselves
    tree = ast.parse(inspect.getsource(importlib.import_module(module)))
    return {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}


def parameters(function: Any, skip: int = 0) -> str:
    """As the source spells them, without types."""
    source = textwrap.dedent(inspect.getsource(function))
    arguments = ast.parse(source).body[0].args
    for node in ast.walk(arguments):
        if isinstance(node, ast.arg):
            node.annotation = None
    del (arguments.posonlyargs or arguments.args)[:skip]
    return f"({ast.unparse(arguments)})".replace("_NOT_GIVEN", "...")


def _about(documented: object) -> str:
    return "\n\n".join(_paragraphs(documented.__doc__)) + "\n\n"


def _paragraphs(docstring: str | None) -> list[str]:
    """Each on one line, without examples. An entry under `Args:` or `Raises:` is one too."""
    found = []
    for block in inspect.cleandoc(docstring or "").split("\n\n"):
        title, _, entries = block.partition("\n")
        if title in ("Args:", "Raises:"):
            lead = "Raises " if title == "Raises:" else ""
            pairs = re.findall(r"(?m)^    (\S+):(.*(?:\n     .*)*)", entries)
            found += [f"{lead}`{name}`:{text}" for name, text in pairs]
        elif not block.startswith(">>>"):
            found.append(block)
    return [" ".join(paragraph.split()) for paragraph in found]


def _row(name: str, docstring: str | None) -> str:
    cells = [f"`{name}`", "<br>".join(_paragraphs(docstring))]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"


def _anchor(title: str) -> str:
    return title.lower().replace(" ", "-")


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
