"""The shape of a function from its syntax tree, which is the same on every Python.

Locals are numbered as they appear. Docstrings, annotations and `pass` are dropped, and so are
empty fields, since newer Pythons add some.
"""

import ast
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

from everview._fingerprint.shape import Reference, Shape, digest_of
from everview._fingerprint.source import Definition, Function, plain_constant

_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_IGNORED_FIELDS = {"ctx", "kind", "type_comment"}
#: The fields, other than those of names and definitions, that bind a variable.
_BINDING_FIELDS = {ast.ExceptHandler: "name", ast.MatchAs: "name", ast.MatchStar: "name"} | {
    ast.MatchMapping: "rest"
}


def shape_from_syntax(definition: Definition, code: CodeType) -> Shape:
    classes = [outer.name for outer in definition.enclosing if isinstance(outer, ast.ClassDef)]
    normaliser = _Normaliser(code, classes[-1] if classes else "")
    normaliser.shape.digest = digest_of(normaliser.function(definition.node))
    if "__class__" in code.co_freevars:
        normaliser.shape.position(Reference("free", "__class__"))
    return normaliser.shape


@dataclass(eq=False)
class _Scope:
    is_class: bool = False
    bound: set[str] = field(default_factory=set)
    globals: set[str] = field(default_factory=set)
    imports: dict[str, list[Reference]] = field(default_factory=dict)
    #: Its `**kwargs`, if all it does with them is to pass them on.
    forwarded: str | None = None

    def declare(self, body: Iterable[ast.AST]) -> None:
        outer = set()
        for node in _in_scope(body):
            if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                self.bound.add(node.id)
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                self.bound.add(node.name)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                for name, reference in _imported(node):
                    self.bound.add(name)
                    self.imports.setdefault(name, []).append(reference)
            elif isinstance(node, ast.Global):
                self.globals.update(node.names)
            elif isinstance(node, ast.Nonlocal):
                outer.update(node.names)
            elif name := getattr(node, _BINDING_FIELDS.get(type(node), ""), ""):
                self.bound.add(name)
        self.bound -= outer | self.globals


def _in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that can bind a variable of the scope that `nodes` are in."""
    for node in nodes:
        yield node
        if isinstance(node, Function):
            defaults = [*node.args.defaults, *filter(None, node.args.kw_defaults)]
            yield from _in_scope([*defaults, *getattr(node, "decorator_list", [])])
        elif isinstance(node, ast.ClassDef):
            yield from _in_scope([*node.bases, *node.keywords, *node.decorator_list])
        elif isinstance(node, ast.comprehension):
            yield from _in_scope([node.iter, *node.ifs])
        else:
            yield from _in_scope(ast.iter_child_nodes(node))


def _imported(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, Reference]]:
    for alias in node.names:
        top, *rest = alias.name.split(".")
        if isinstance(node, ast.ImportFrom):
            reference = Reference("from", "." * node.level + (node.module or ""), (top,))
        else:
            reference = Reference("import", alias.name, tuple(rest) if alias.asname else ())
        yield alias.asname or top, reference


def _forwarded_keywords(node: Function) -> str | None:
    if node.args.kwarg is None:
        return None
    name, inside = node.args.kwarg.arg, list(ast.walk(node))
    passed = {n.value for n in inside if isinstance(n, ast.keyword) and n.arg is None}
    uses = {n for n in inside if isinstance(n, ast.Name) and n.id == name}
    return name if uses <= passed else None


class _Normaliser:
    def __init__(self, code: CodeType, class_name: str) -> None:
        self.shape = Shape()
        self.free = code.co_freevars
        self.class_name = class_name
        self.scopes: list[_Scope] = []
        self.numbers: dict[tuple[_Scope, str], int] = {}

    def function(self, node: Function) -> Any:
        """The parameters and body. Defaults and decorators belong to the scope around it."""
        args = node.args
        groups: list[list[Any]] = [
            args.posonlyargs,
            args.args,
            [args.vararg],
            args.kwonlyargs,
            [args.kwarg],
        ]
        names = [[arg.arg for arg in group if arg] for group in groups]
        scope = _Scope(bound=set(itertools.chain(*names)), forwarded=_forwarded_keywords(node))
        scope.declare(node.body if isinstance(node.body, list) else [node.body])
        self.shape.parameters += map(self.mangled, names[1] + names[3])
        self.scopes.append(scope)
        parameters = [[self.variable(name, access="store") for name in group] for group in names]
        body = [ast.Return(node.body)] if isinstance(node, ast.Lambda) else node.body
        form = isinstance(node, ast.AsyncFunctionDef), parameters, self.form(body)
        self.scopes.pop()
        return form

    def mangled(self, name: str) -> str:
        owner = self.class_name.lstrip("_")
        private = owner and name.startswith("__") and not name.endswith("__")
        return f"_{owner}{name}" if private else name

    def variable(self, name: str, path: tuple[str, ...] = (), **use: Any) -> Any:
        for scope in reversed(self.scopes):
            if scope.is_class and scope is not self.scopes[-1]:
                continue
            for imported in scope.imports.get(name, []):
                if path or use.get("access") != "store" or name not in scope.bound:
                    read = imported._replace(path=imported.path + path)
                    self.shape.position(read._replace(arguments=use.get("arguments")))
            if name in scope.globals:
                return self.outer("global", name, path, use), None
            if name in scope.bound and scope.is_class:
                # An attribute of the class, or the global of that name until it is assigned.
                if use.get("access") == "store" and not path:
                    return name
                return self.outer("global", name, path, {}), name
            if name in scope.bound:
                if (scope, name) not in self.numbers:
                    self.numbers[scope, name] = len(self.numbers)
                    self.shape.spelling.append(name)
                return "local", self.numbers[scope, name], path
        scope_name = "free" if self.mangled(name) in self.free else "global"
        return self.outer(scope_name, name, path, use), None

    def outer(self, scope: Any, name: str, path: tuple[str, ...], use: dict[str, Any]) -> int:
        return self.shape.position(Reference(scope, self.mangled(name), path, **use))

    def chain(self, node: ast.expr, **use: Any) -> Any:
        """An expression with the attributes read off it."""
        path: tuple[str, ...] = ()
        while isinstance(node, ast.Attribute):
            path, node = (self.mangled(node.attr), *path), node.value
        self.shape.attributes.update(path)
        if isinstance(node, ast.Name):
            return self.variable(node.id, path, **use)
        return "attributes", self.form(node), path

    def target(self, node: ast.expr, access: str) -> Any:
        if isinstance(node, ast.Subscript):
            return "item", self.chain(node.value, access="store item"), self.form(node.slice)
        return self.chain(node, access=access)

    def annotations(self, *annotations: ast.expr | None) -> None:
        for annotation in filter(None, annotations):
            names = (n.id for n in ast.walk(annotation) if isinstance(n, ast.Name))
            self.shape.annotation_names.update(names)
            self.shape.spelling.append(ast.unparse(annotation))

    def form(self, node: Any) -> Any:
        """`node` as plain data, or `None` if it does nothing."""
        match node:
            case list():
                forms = ((item, self.form(item)) for item in node)
                return [form for item, form in forms if form is not None or item is None]
            case ast.Expr(ast.Constant(value)):
                self.shape.spelling.append(plain_constant(value))
                return None
            case ast.Pass() | ast.Global() | ast.Nonlocal():
                return None
            case ast.Assert() if not __debug__:
                return None
            case ast.Constant(value):
                if isinstance(value, str):
                    self.shape.strings.add(value)
                return plain_constant(value)
            case ast.JoinedStr(values):
                return "format", list(self.pieces(values))
            case ast.Name(ctx=ast.Load()) | ast.Attribute(ctx=ast.Load()):
                return self.chain(node)
            case ast.Name() | ast.Attribute() | ast.Subscript(ctx=ast.Store()):
                return self.target(node, "store")
            case ast.AugAssign(target, op, value):
                return "update", self.target(target, "update"), self.form(op), self.form(value)
            case ast.AnnAssign(target, annotation, value) if not self.scopes[-1].is_class:
                self.annotations(annotation)
                return value and self.form(ast.Assign([target], value))
            case ast.Call():
                return self.call(node)
            case ast.Import() | ast.ImportFrom():
                return [
                    (reference[:3], self.variable(name, access="store"))
                    for name, reference in _imported(node)
                ]
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda():
                return self.inner_function(node)
            case ast.ClassDef():
                return self.inner_class(node)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                return self.comprehension(node)
            case ast.AST():
                return self.fields(node)
        return node

    def fields(self, node: ast.AST) -> Any:
        forms = {}
        for name, value in sorted(ast.iter_fields(node), key=lambda item: item[0]):
            if name in _IGNORED_FIELDS or value is None or value == []:
                continue
            binds = _BINDING_FIELDS.get(type(node)) == name
            forms[name] = self.variable(value, access="store") if binds else self.form(value)
        self.shape.attributes.update(getattr(node, "kwd_attrs", []))
        return type(node).__name__, forms

    def pieces(self, values: list[ast.expr]) -> Iterator[Any]:
        """The parts of an f-string. Pythons differ in how they split its text."""
        for is_text, run in itertools.groupby(values, lambda v: isinstance(v, ast.Constant)):
            if not is_text:
                yield from map(self.form, run)
            elif text := "".join(str(v.value) for v in run if isinstance(v, ast.Constant)):
                yield self.form(ast.Constant(text))

    def call(self, node: ast.Call) -> Any:
        for keyword in node.keywords:
            if keyword.arg is not None:
                self.shape.keywords.add(keyword.arg)
            elif getattr(keyword.value, "id", "") != self.scopes[-1].forwarded:
                self.shape.spreads_keywords = True
        given = [*node.args, *(keyword.value for keyword in node.keywords)]
        count = sum(not (isinstance(v, ast.Constant) and v.value is None) for v in given)
        function = self.chain(node.func, arguments=count)
        return "call", function, self.form(node.args), self.form(node.keywords)

    def inner_function(self, node: Function) -> Any:
        parameters = (n for n in ast.walk(node.args) if isinstance(n, ast.arg))
        annotations = [*(p.annotation for p in parameters), getattr(node, "returns", None)]
        decorators = getattr(node, "decorator_list", [])
        # A decorator may act on annotations, as `singledispatch` does.
        typed = self.form(annotations) if decorators else None
        self.annotations(*annotations)
        name = None if isinstance(node, ast.Lambda) else self.variable(node.name, access="store")
        around = self.form([decorators, node.args.defaults, node.args.kw_defaults])
        return "function", name, typed, around, self.function(node)

    def inner_class(self, node: ast.ClassDef) -> Any:
        around = self.form([node.decorator_list, node.bases, node.keywords])
        name = self.variable(node.name, access="store")
        scope = _Scope(is_class=True)
        scope.declare(node.body)
        self.scopes.append(scope)
        outer_name, self.class_name = self.class_name, node.name
        body = self.form(node.body)
        self.class_name = outer_name
        self.scopes.pop()
        return "class", node.name, name, around, body

    def comprehension(self, node: _Comprehension) -> Any:
        # Only the first iterable is evaluated outside the comprehension's own scope.
        first = self.form(node.generators[0].iter)
        scope = _Scope()
        scope.declare(loop.target for loop in node.generators)
        self.scopes.append(scope)
        loops = [
            (loop.is_async, self.form([loop.target, loop.iter if i else None, loop.ifs]))
            for i, loop in enumerate(node.generators)
        ]
        results = self.form([node.key, node.value] if isinstance(node, ast.DictComp) else node.elt)
        self.scopes.pop()
        return type(node).__name__, first, loops, results
