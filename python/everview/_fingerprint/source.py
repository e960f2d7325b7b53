"""Finds the syntax tree of the code that a function runs.

A file may have been edited since it was imported, so its text is never trusted: a tree is
accepted only if it compiles to the running bytecode.
"""

import __future__

import ast
import copy
import functools
import linecache
import threading
import warnings
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

from everview._cell_names import as_written

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

#: A lambda is moved to this line for one compilation, to tell its code from its neighbours'.
_MARKED_LINE = 10_000_000
_MARKING = threading.Lock()


class Definition(NamedTuple):
    node: Function
    #: The statements around it, outermost first.
    enclosing: tuple[ast.stmt, ...]


class _File(NamedTuple):
    definitions: dict[str, list[Definition]]
    #: The compiler treats `name.method()` differently if the module imports `name`.
    imports: list[ast.stmt]


def find(code: CodeType) -> Definition | None:
    """The definition that `code` was compiled from, if its source can be had."""
    for text in _texts(code):
        file = _parse(text)
        candidates = file.definitions.get(as_written(code.co_name), [])
        for found in sorted(candidates, key=lambda d: abs(d.node.lineno - code.co_firstlineno)):
            found = _with_cell_names(found, code)
            if _compiles_to(found, file.imports, code):
                return found
    return None


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """`code` and all the code defined in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def _texts(code: CodeType) -> Iterator[str]:
    yield "".join(linecache.getlines(code.co_filename))
    linecache.checkcache(code.co_filename)
    yield "".join(linecache.getlines(code.co_filename))
    # Since Python 3.13 the REPL and `python -c` keep their input here.
    if typed := getattr(linecache, "_getlines_from_code", None):
        yield "".join(typed(code))


@functools.lru_cache(maxsize=32)
def _parse(text: str) -> _File:
    file = _File(defaultdict(list), [])
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return file
    pending: list[tuple[ast.AST, tuple[ast.stmt, ...]]] = [(tree, ())]
    while pending:
        node, enclosing = pending.pop()
        if isinstance(node, ast.stmt):
            enclosing = (*enclosing, node)
        if isinstance(node, Function):
            file.definitions[getattr(node, "name", "<lambda>")].append(Definition(node, enclosing))
        elif (
            isinstance(node, ast.Import | ast.ImportFrom)
            and getattr(node, "module", None) != "__future__"
            and not any(isinstance(outer, Function | ast.ClassDef) for outer in enclosing)
        ):
            file.imports.append(node)
        pending.extend((child, enclosing) for child in ast.iter_child_nodes(node))
    return file


def _with_cell_names(definition: Definition, code: CodeType) -> Definition:
    names = (n for c in nested_code(code) for n in (c.co_name, *c.co_names, *c.co_varnames))
    renamed = {as_written(name): name for name in names if as_written(name) != name}
    if not renamed:
        return definition
    definition = copy.deepcopy(definition)
    for node in ast.walk(definition.enclosing[0]):
        if isinstance(node, ast.Name):
            node.id = renamed.get(node.id, node.id)
        elif isinstance(node, ast.FunctionDef):
            node.name = renamed.get(node.name, node.name)
    return definition


def _compiles_to(definition: Definition, imports: list[ast.stmt], code: CodeType) -> bool:
    """Scripts are compiled whole, IPython's cells by statement, and marimo's out of their `def`."""
    node = definition.node
    flags = code.co_flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    wanted = _behaviour(code)
    with _MARKING, warnings.catch_warnings(action="ignore"):
        lines = node.lineno, node.end_lineno, node.col_offset
        if isinstance(node, ast.Lambda):
            node.lineno, node.end_lineno, node.col_offset = _MARKED_LINE, _MARKED_LINE, 0
        first_line = min(n.lineno for n in [node, *getattr(node, "decorator_list", [])])
        try:
            for statement in definition.enclosing:
                for body in ([*imports, statement], [statement]):
                    try:
                        module = compile(ast.Module(body, []), "", "exec", flags, dont_inherit=True)
                    except SyntaxError:
                        continue
                    for made in nested_code(module):
                        if made.co_firstlineno == first_line and _behaviour(made) == wanted:
                            return True
        finally:
            node.lineno, node.end_lineno, node.col_offset = lines
    return False


def _behaviour(code: CodeType) -> object:
    """All of a code object but where it stands."""
    return (
        (code.co_name, code.co_code, code.co_exceptiontable, code.co_flags & SIGNATURE_FLAGS),
        (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount),
        (code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars),
        [_behaviour(c) if isinstance(c, CodeType) else plain_constant(c) for c in code.co_consts],
    )


#: `*args`, `**kwargs`, and the kinds of generator and coroutine.
SIGNATURE_FLAGS = 0x04 | 0x08 | 0x20 | 0x80 | 0x200


def plain_constant(value: object) -> str:
    """A constant as text that tells `1` from `1.0` and does not follow the hash seed."""
    if isinstance(value, tuple):
        return f"({','.join(map(plain_constant, value))})"
    if isinstance(value, frozenset):
        return f"{{{','.join(sorted(map(plain_constant, value)))}}}"
    return hex(value) if type(value) is int else ascii(value)
