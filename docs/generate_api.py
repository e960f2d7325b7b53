"""Writes api.md from the signatures and docstrings of the public names."""

import ast
import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import everview as ev
from everview import dbapi, testing

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """\
# API reference

<!-- Written by generate_api.py. Edit the docstrings instead. -->

Every public name, with `ev` for `everview`. `help()` shows the same text with types and examples.
"""
#: Classes that come first, in the order in which a user meets them.
LEADING = ["Database", "Table", "View", "Frame", "GroupBy", "Expr"]


def page() -> str:
    """The text of the page."""
    sections = dict(_sections())
    contents = " · ".join(f"[{title}](#{_anchor(title)})" for title in sections)
    tables = (
        f"## {title}\n\n{about}| Name | Meaning |\n|---|---|\n" + "".join(rows)
        for title, (about, rows) in sections.items()
    )
    return "\n".join([INTRODUCTION, contents + "\n", *tables])


def _sections() -> Iterator[tuple[str, tuple[str, list[str]]]]:
    public = _public(ev)
    errors = {name: it for name, it in public.items() if _is_error(it)}
    classes = {name: it for name, it in public.items() if inspect.isclass(it) and not _is_error(it)}
    yield "Functions", ("", _function_rows("ev.", public))
    for name in sorted(classes, key=lambda it: [*LEADING, it].index(it)):
        yield name, _class_section(classes[name], set(classes.values()))
        if name == "Expr":
            for title, helper in _expression_helpers():
                yield title, _class_section(helper, {ev.Expr})
    yield "Errors", ("", [_row(f"ev.{name}", it.__doc__) for name, it in errors.items()])
    yield "Testing", (_about(testing), _function_rows("testing.", _public(testing)))
    yield "DB-API", (_about(dbapi), _function_rows("dbapi.", {"connect": dbapi.connect}))


def _expression_helpers() -> Iterator[tuple[str, type]]:
    """The classes that a user reaches through an expression, and never names."""
    column = ev.col("a")
    for name, member in inspect.getmembers(ev.Expr, inspect.isdatadescriptor):
        if not name.startswith("_") and isinstance(member, property):
            yield f"Expr {name} methods", type(getattr(column, name))
    yield "When", type(ev.when(column))
    yield "Then", type(ev.when(column).then(1))


def _public(module: ModuleType) -> dict[str, Any]:
    return {name: getattr(module, name) for name in module.__all__ if not name.startswith("_")}


def _is_error(value: object) -> bool:
    return inspect.isclass(value) and issubclass(value, Exception)


def _function_rows(prefix: str, values: dict[str, Any]) -> list[str]:
    functions = ((name, it) for name, it in values.items() if inspect.isfunction(it))
    return [_row(prefix + name + _parameters(it), it.__doc__) for name, it in functions]


def _class_section(cls: type, documented: set[type]) -> tuple[str, list[str]]:
    """What it inherits from a class that has a section of its own is left to that."""
    bases = [base for base in cls.__mro__[1:] if base in documented]
    inherited = {ancestor for base in bases for ancestor in base.__mro__}
    owners = [it for it in cls.__mro__ if it not in inherited and _is_ours(it)]
    rows: dict[str, str] = {}
    for owner in owners:
        for name, text in _attributes(owner):
            rows.setdefault(name, _row(name, text))
        for name, member in vars(owner).items():
            if not name.startswith("_") and isinstance(member, property):
                rows.setdefault(name, _row(name, inspect.getdoc(member)))
            elif not name.startswith("_") and inspect.isfunction(member):
                text = inspect.getdoc(getattr(cls, name))
                rows.setdefault(name, _row(name + _parameters(member, skip=1), text))
    also = "".join(
        f"It is also a kind of [{it.__name__}](#{_anchor(it.__name__)}).\n\n" for it in bases
    )
    return _about(cls) + also, [rows[name] for name in sorted(rows)]


def _is_ours(cls: type) -> bool:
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
    tree = ast.parse(inspect.getsource(importlib.import_module(module)))
    return {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}


def _parameters(function: Any, skip: int = 0) -> str:
    """As the source spells them, without types."""
    source = textwrap.dedent(inspect.getsource(function))
    arguments = ast.parse(source).body[0].args
    for node in ast.walk(arguments):
        if isinstance(node, ast.arg):
            node.annotation = None
    del (arguments.posonlyargs or arguments.args)[:skip]
    return f"({ast.unparse(arguments)})"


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
