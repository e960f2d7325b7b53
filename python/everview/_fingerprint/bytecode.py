"""The shape of a function that has no source. It holds for one version of Python only."""

import bisect
import dis
import importlib.util
import inspect
import itertools
from collections.abc import Iterator
from types import CodeType
from typing import Any

from everview._fingerprint.shape import Reference, Shape, digest_of
from everview._fingerprint.source import SIGNATURE_FLAGS, plain_constant

_PADDING = {"NOP", "EXTENDED_ARG", "NOT_TAKEN"}
_GLOBAL_READS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
_ATTRIBUTE_READS = {"LOAD_ATTR", "LOAD_METHOD"}
_CELL_READS = {"LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"}
#: Instructions whose argument holds flags beside the position of a name.
_FLAG_BITS = {
    "LOAD_GLOBAL": 1,
    "LOAD_SUPER_ATTR": 3,
    "LOAD_ATTR": int("LOAD_METHOD" not in dis.opmap),
}


def shape_from_bytecode(code: CodeType) -> Shape:
    normaliser = _Normaliser()
    form = normaliser.code(code, set(code.co_freevars))
    normaliser.shape.digest = digest_of((importlib.util.MAGIC_NUMBER, form))
    if "__class__" in code.co_freevars:
        normaliser.shape.position(Reference("free", "__class__"))
    return normaliser.shape


class _Normaliser:
    def __init__(self) -> None:
        self.shape = Shape()
        self.numbers: dict[str, int] = {}
        self.imports: dict[str, list[Reference]] = {}

    def number(self, name: str) -> int:
        if name not in self.numbers:
            self.numbers[name] = len(self.numbers)
            self.shape.spelling.append(name)
        return self.numbers[name]

    def code(self, code: CodeType, free: set[str]) -> Any:
        """`free` has the variables that come from outside the outermost function."""
        named = code.co_argcount + code.co_kwonlyargcount
        starred = (code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)).bit_count()
        self.shape.parameters += code.co_varnames[code.co_posonlyargcount : named]
        variables = [*code.co_varnames[: named + starred], *code.co_freevars]
        signature = code.co_argcount, code.co_posonlyargcount, code.co_flags & SIGNATURE_FLAGS
        header = signature, named, [self.number(name) for name in variables]

        listing = dis.Bytecode(code)
        steps = [step for step in listing if step.opname not in _PADDING]
        offsets = [step.offset for step in steps]
        for name, reference in _imports(steps):
            self.imports.setdefault(name, []).append(reference)
        body = []
        for at, step in enumerate(steps):
            if step.opcode in dis.hasjrel:
                argument = bisect.bisect_left(offsets, step.argval)
            else:
                argument = self.argument(code, free, steps, at)
            body.append((step.opname, (step.arg or 0) & _FLAG_BITS.get(step.opname, 0), argument))
        handlers = [
            ([bisect.bisect_left(offsets, offset) for offset in entry[:3]], *entry[3:])
            for entry in listing.exception_entries  # type: ignore[attr-defined]
        ]
        return header, body, handlers

    def argument(
        self, code: CodeType, free: set[str], steps: list[dis.Instruction], at: int
    ) -> Any:
        step = steps[at]
        name = step.argval
        if step.opcode in dis.hasconst:
            return self.constant(code.co_consts[step.arg or 0], free)
        if step.opname in _GLOBAL_READS:
            self.read_imports(name, steps, at)
            position = self.shape.position(_read(Reference("global", name), steps, at))
            return position, None if step.opname == "LOAD_GLOBAL" else name
        if step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL"):
            return self.shape.position(Reference("global", name, access="store"))
        if step.opcode in dis.haslocal or step.opcode in dis.hasfree:
            names = name if isinstance(name, tuple) else (name,)
            if step.opname in _CELL_READS and name in free:
                reference = _read(Reference("free", name), steps, at)
                return self.number(name), self.shape.position(reference)
            if "LOAD" in step.opname and step.opname != "LOAD_CLOSURE":
                self.read_imports(names[-1], steps, at)
            if len(names) == 2 and step.opname.startswith("LOAD"):
                self.read_imports(names[0], steps[: at + 1], at)
            return [self.number(name) for name in names]
        if step.opcode in dis.hasname:
            self.shape.attributes.add(name)
            return name
        self.shape.spreads_keywords |= step.opname == "DICT_MERGE"
        return step.arg

    def read_imports(self, name: str, steps: list[dis.Instruction], at: int) -> None:
        for imported in self.imports.get(name, []):
            self.shape.position(_read(imported, steps, at))

    def constant(self, value: object, free: set[str]) -> Any:
        if isinstance(value, CodeType):
            self.shape.spelling += [value.co_name, *filter(_is_text, value.co_consts[:1])]
            return self.code(value, free & set(value.co_freevars))
        if isinstance(value, str):
            self.shape.strings.add(value)
        elif isinstance(value, tuple | frozenset):
            # The keywords of a call are a tuple like any other.
            self.shape.keywords.update(filter(_is_text, value))
            self.shape.strings.update(filter(_is_text, value))
        return plain_constant(value)


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _read(reference: Reference, steps: list[dis.Instruction], at: int) -> Reference:
    """`reference` with the attributes that the next instructions read off it."""
    reads = itertools.takewhile(lambda step: step.opname in _ATTRIBUTE_READS, steps[at + 1 :])
    path = tuple(step.argval for step in reads)
    after = [step for step in steps[at + 1 + len(path) :][:3] if step.opname != "PUSH_NULL"]
    given = [step for step in after if (step.opname, step.argval) != ("LOAD_CONST", None)]
    # Counting arguments would take a model of the stack, so this tells only none from some.
    bare = not given or given[0].opname in ("PRECALL", "CALL")
    return reference._replace(path=reference.path + path, arguments=0 if bare else 1)


def _imports(steps: list[dis.Instruction]) -> Iterator[tuple[str, Reference]]:
    """Each variable that an import binds."""
    for at, step in enumerate(steps):
        if step.opname != "IMPORT_NAME":
            continue
        level, members = steps[at - 2].argval, steps[at - 1].argval
        module = "." * level + step.argval
        path: tuple[str, ...] = ()
        remaining = len(members) if members else 1
        for following in steps[at + 1 :]:
            if following.opname == "IMPORT_FROM":
                path += (following.argval,)
            elif following.opname.startswith("STORE_"):
                name = following.argval
                reference = Reference("from" if members else "import", module, path)
                yield name[0] if isinstance(name, tuple) else name, reference
                path, remaining = (), remaining - 1
                if not remaining:
                    break
