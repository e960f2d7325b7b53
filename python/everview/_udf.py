"""Python functions that queries and views call."""

import dataclasses
import functools
import hashlib
import inspect
import uuid
from collections.abc import Callable
from typing import Any, Literal, overload

from everview._arguments import TypeLike, column_type, require_choice
from everview._cell_names import as_written
from everview._errors import PlanError
from everview._everview import Function
from everview._expressions.expr import Expr, value_term
from everview._udf_calls import Caller
from everview._udf_types import Described, describe, describe_column, hint

NullHandling = Literal["default", "special"]


@dataclasses.dataclass(frozen=True)
class _Declaration:
    """A function and its options. It is apart from `Udf` so that the engine's reference to it
    closes no cycle."""

    caller: Caller
    parameters: list[Described]
    null_handling: NullHandling
    deterministic: bool | None
    version: str | None

    def fingerprint(self) -> tuple[str, dict[str, str], str | None, Caller]:
        """The fingerprint, its parts, why a view may not call the function, and a frozen caller."""
        from everview._fingerprint import capture  # slow to import

        name = self.caller.name
        own = capture(self.caller.function, version=self.version)
        # The function may never name the class of an argument, and still run its methods.
        kinds = [kind for parameter in self.parameters for kind in parameter.classes]
        others = [capture(kind, version=self.version) for kind in kinds]
        classes = {kind: it.function for kind, it in zip(kinds, others, strict=True)} | own.classes
        types = [(parameter.sql, parameter.form) for parameter in self.parameters]
        options = (self.caller.batch, self.null_handling, self.deterministic is False)
        declared = {
            f"the types of `{name}`": repr((types, self.caller.returns)),
            f"the options of `{name}`": repr(options),
        }
        captured = [own, *others]
        text = "\n".join([*(each.fingerprint for each in captured), *declared.values()])
        parts = {part: digest for each in captured for part, digest in each.parts.items()}
        impurity = next(filter(None, (each.impurity for each in captured)), None)
        refusal = None
        if impurity is not None and self.deterministic is None:
            refusal = (
                f'function "{name}" is not deterministic, so a view cannot call it\n'
                f"detail: {impurity}\n"
                "hint: With deterministic=False it runs once for each distinct argument, and the "
                "result is kept. deterministic=True overrules this check."
            )
        frozen = dataclasses.replace(
            self.caller,
            function=own.function,
            classes=classes,
            is_deterministic=self.deterministic is not False,
        )
        return hashlib.sha256(text.encode()).hexdigest(), parts | declared, refusal, frozen

    def capture(self) -> tuple[str, dict[str, str], str | None, Caller]:
        """Like `fingerprint`. A function that has none is like no other, and serves one query."""
        try:
            return self.fingerprint()
        except PlanError as refusal:
            return uuid.uuid4().hex, {}, str(refusal), self.caller


class Udf:
    """A function that `udf` has decorated.

    Called with an expression among its arguments, it gives an expression. Called with plain
    values, it is the function that it was.
    """

    __name__: str

    def __init__(
        self,
        function: Callable[..., Any],
        returns: TypeLike,
        batch: bool,
        null_handling: NullHandling,
        deterministic: bool | None,
        version: str | None,
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self.__everview_function__ = function
        name = self.__name__ = _name_of(function)
        self._signature = _signature_of(function, name)
        kinds = (inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.VAR_KEYWORD)
        taken = [each for each in self._signature.parameters.values() if each.kind not in kinds]
        annotations = [_annotation(function, each.name, each.annotation) for each in taken]
        described = list(map(describe_column if batch else describe, annotations))
        positional = [each for each in taken if each.kind != each.VAR_POSITIONAL]
        required = max(sum(each.default is each.empty for each in positional), int(batch))
        if batch and not taken:
            raise PlanError(f'batch function "{name}" needs a parameter')
        if returns is None:
            returns = _annotation(function, "return", self._signature.return_annotation)
            returns = describe(returns).sql or _refuse_return_type(name)
        returned = Function.type_name(describe(returns).sql or column_type(returns))

        caller = Caller(name, function, batch, returned, [each.to_python for each in described])
        types = [each.sql and Function.type_name(each.sql) for each in described]
        self._declaration = _Declaration(caller, described, null_handling, deterministic, version)
        is_variadic, sees_nulls = len(taken) > len(positional), null_handling == "special"
        self._function = Function(
            name, types, required, is_variadic, returned, sees_nulls, self._declaration.capture
        )

    @property
    def deterministic(self) -> bool | None:
        """As it was given to `udf`."""
        return self._declaration.deterministic

    @property
    def version(self) -> str | None:
        """As it was given to `udf`."""
        return self._declaration.version

    @property
    def fingerprint(self) -> str:
        """A hash of the code and of all that it reaches, as they are now.

        Raises:
            PlanError: If it reaches something that cannot be fingerprinted.
        """
        return self._declaration.fingerprint()[0]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """An expression that calls the function or, given no expression, its result."""
        if any(isinstance(each, Expr) for each in (*args, *kwargs.values())):
            return self.expr(*args, **kwargs)
        return self.__everview_function__(*args, **kwargs)

    def expr(self, *args: Any, **kwargs: Any) -> Expr:
        """An expression that calls the function, even if every argument is a constant."""
        if kwargs:
            try:
                bound = self._signature.bind(*args, **kwargs)
            except TypeError as error:
                raise PlanError(f'cannot call function "{self.__name__}": {error}') from None
            last = max(map(list(self._signature.parameters).index, bound.arguments))
            keywords, given = set(bound.kwargs), set(bound.arguments)
            bound.apply_defaults()
            if keywords := keywords & set(bound.kwargs):
                raise PlanError(
                    f'a query cannot pass the keyword-only argument "{min(keywords)}" '
                    f'to function "{self.__name__}"'
                )
            args = bound.args[: last + 1]
            for name, value in zip(self._signature.parameters, args, strict=False):
                is_null = value is None and self._declaration.null_handling == "default"
                if is_null and name not in given:
                    raise PlanError(
                        f'a query cannot skip the argument "{name}" of function "{self.__name__}", '
                        "as its default of None would make every result NULL\n"
                        'hint: Use null_handling="special", or functools.partial.'
                    )
        return Expr(self._function.call([value_term(each) for each in args]))

    def __repr__(self) -> str:
        return f"<Udf {self.__name__} -> {self._declaration.caller.returns}>"


def _name_of(function: Callable[..., Any]) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    name: str = getattr(function, "__name__", type(function).__name__)
    return as_written(name.strip("<>"))


def _signature_of(function: Callable[..., Any], name: str) -> inspect.Signature:
    try:
        signature = inspect.signature(function)
    except ValueError:  # some builtins have none
        return inspect.Signature([inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)])
    for each in signature.parameters.values():
        if each.kind == each.KEYWORD_ONLY and each.default is each.empty:
            raise PlanError(f'keyword-only parameter "{each.name}" of "{name}" needs a default')
    return signature


def _annotation(function: Callable[..., Any], name: str, written: Any) -> Any:
    if not isinstance(written, str):
        return None if written is inspect.Parameter.empty else written
    while isinstance(function, functools.partial):
        function = function.func
    return hint(function if inspect.isroutine(function) else type(function).__call__, name)


def _refuse_return_type(name: str) -> str:
    raise PlanError(
        f'cannot tell the return type of function "{name}"\n'
        "hint: Annotate it with a type such as int, list[str] or a dataclass, or give returns=."
    )


@overload
def udf(
    function: Callable[..., Any],
    /,
    *,
    returns: TypeLike = None,
    batch: bool = False,
    null_handling: NullHandling = "default",
    deterministic: bool | None = None,
    version: str | None = None,
) -> Udf: ...


@overload
def udf(
    *,
    returns: TypeLike = None,
    batch: bool = False,
    null_handling: NullHandling = "default",
    deterministic: bool | None = None,
    version: str | None = None,
) -> Callable[[Callable[..., Any]], Udf]: ...


def udf(
    function: Callable[..., Any] | None = None,
    /,
    *,
    returns: TypeLike = None,
    batch: bool = False,
    null_handling: NullHandling = "default",
    deterministic: bool | None = None,
    version: str | None = None,
) -> Udf | Callable[[Callable[..., Any]], Udf]:
    """Makes a function callable on expressions, and from SQL after `Database.register`.

    A view runs it once for each new distinct argument, and keeps the result while a row needs it.

    Args:
        function: Its annotations give the types of its parameters and its result.
        returns: The type of the result, in place of an annotation.
        batch: Whether it maps whole Arrow arrays to an array, and not values to a value.
        null_handling: By default a NULL argument gives NULL. With "special" it is passed as `None`.
        deterministic: A view refuses a function that reaches the clock, randomness or I/O.
            `False` accepts one, and `True` overrules the check.
        version: Enters the fingerprint, and stands for whatever cannot be fingerprinted.

    >>> import everview as ev
    >>> @ev.udf
    ... def shout(word: str) -> str:
    ...     return word.upper() + "!"
    >>> t = ev.connect().create_table("t", {"word": ["hi"]})
    >>> t.select(shout(ev.col("word"))).rows()
    [('HI!',)]
    """
    require_choice("null_handling", null_handling, ("default", "special"))
    require_choice("deterministic", deterministic, (None, True, False))
    label = None if version is None else str(version)

    def decorate(function: Callable[..., Any]) -> Udf:
        function = getattr(function, "__everview_function__", function)
        if not callable(function):
            raise PlanError("udf decorates a function\nhint: Give a return type as returns=.")
        if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
            raise PlanError(f'function "{_name_of(function)}" must return its result at once')
        return Udf(function, returns, bool(batch), null_handling, deterministic, label)

    return decorate if function is None else decorate(function)
