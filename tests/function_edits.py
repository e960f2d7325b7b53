"""Notebook cells that define a function `f`, in which `<<old|new>>` marks an edit.

They need only the standard library, so any Python can run this file. It prints their fingerprints.
"""

import itertools
import json
import linecache
import re
import sys
import textwrap
import types

from everview._fingerprint import capture

COSMETIC = {
    "comments_docstring_and_layout": """
        <<|# Prices.

        >>def f(n):<<|
            'Adds the fee.'
            pass>>
            return <<n + 7|(n
                + 7)  # flat>>
    """,
    "annotations": """
        def f(n<<|: int>>)<<| -> int>>:
            m<<|: int>> = n * 2
            return m
    """,
    "locals_of_every_kind": """
        def f(<<n|a>>, *<<rest|b>>, <<scale|c>>=2):
            def <<inner|d>>(<<k|e>>): return <<k|e>> + <<n|a>>
            try:
                <<xs|g>> = [<<inner|d>>(<<i|h>>) for <<i|h>> in range(<<scale|c>>)]
            except ValueError as <<error|j>>:
                return str(<<error|j>>)
            match <<xs|g>>:
                case [<<first|m>>, *<<others|o>>] if (<<size|p>> := len(<<others|o>>)):
                    return <<first|m>> + <<size|p>> + len(<<rest|b>>)
    """,
    "variable_of_a_comprehension_that_shadowed": """
        def f(n): return sum(<<n for n|i for i>> in range(n))
    """,
    "lambda_for_def": "<<f = lambda n: n + 1|def f(n): return n + 1>>",
    "helper_and_global_renamed": """
        <<RATE|FEE>> = 3
        def <<fee|charge>>(<<n|units>>): return <<n|units>> * <<RATE|FEE>>
        def f(n): return <<fee|charge>>(n)
    """,
    "import_spelt_otherwise": """
        <<import math|from math import isqrt>>
        def f(n): return <<math.|>>isqrt(n)
    """,
    "alias_of_an_inner_import": """
        def f(n):
            import math<<| as m>>
            return <<math|m>>.isqrt(n)
    """,
    "other_function_of_a_module": """
        rules = module("rules", "def fee(n): return n", "def tax(n): return <<1|2>>")
        def f(n): return rules.fee(n)
    """,
    "other_function_of_a_module_imported_inside": """
        module("rules", "def fee(n): return n", "def tax(n): return <<1|2>>")
        def f(n):
            from rules import fee, tax
            return fee(n)
    """,
    "order_of_sets": """
        import enum
        class Colour(enum.Enum): RED = 1; BLUE = 2; GREEN = 3
        WORDS, MIXED = set(<<"abcdef"|"fedcba">>), {<<"a", 1, ("b", 2)|("b", 2), 1, "a">>}
        COLOURS = {<<Colour.RED, Colour.BLUE|Colour.BLUE, Colour.RED>>, frozenset("xyz")}
        def f(n): return n in WORDS, n in MIXED, n in COLOURS, n in {"p", "q", "r"}
    """,
    "order_and_docstrings_of_methods": """
        class Rule:<<|
            'A rule.'>>
            <<def a(self): return 1|def b(self): return 2>>
            <<def b(self): return 2|def a(self): return 1>>
        def f(n): return Rule().a() + n
    """,
    "warm_cache": """
        import functools
        @functools.lru_cache(maxsize=<<8|None>>)
        def fee(n): return n + 1
        <<|fee(1)>>
        def f(n): return fee(n)
    """,
    "parameter_behind_a_decorator": """
        import functools
        def twice(g):
            @functools.wraps(g)
            def wrapper(*args, **kwargs): return 2 * g(*args, **kwargs)
            return wrapper
        @twice
        def f(<<n|m>>): return <<n|m>>
    """,
    "log_that_is_only_written": """
        import collections, logging, threading
        calls, counts = [<<|1, 2>>], collections.Counter(<<|"ab">>)
        log, lock = logging.getLogger("<<a|b>>"), threading.Lock()
        def f(n):
            with lock:
                calls.append(n)
                counts[n] += 1
            log.debug("called")
            return n
    """,
    "text_of_formats": """
        def f(<<n|m>>): return f"a" f"{<<n|m>>:>{3}}" "b" f"{<<n|m>>!r}{{}}{<<n|m>>:}"
    """,
    "standard_objects_built_again": """
        import collections as c, datetime as d, decimal, fractions, operator, pathlib, re, string
        import struct, types, typing, uuid, hashlib, json, textwrap, os.path
        THINGS = [
            c.Counter("aab"), c.OrderedDict(a=1), c.deque([1], 3), c.defaultdict(list, a=[1]),
            d.date(2020, 1, 2), d.datetime(2020, 1, 2, tzinfo=d.UTC), d.timedelta(3),
            decimal.Decimal("1.50"), fractions.Fraction(1, 3), pathlib.PurePosixPath("a/b"),
            re.compile("a", re.I), re.I, string.Template("$a"), struct.Struct("<i"), range(3),
            types.SimpleNamespace(a=1), uuid.UUID(int=1), operator.itemgetter(1), str.upper,
            ", ".join, {"a": 1}.get, typing.Optional[int], list[int], bytearray(b"a"), slice(1),
            hashlib.sha256, json.dumps, textwrap.dedent, os.path.join, pathlib.Path,
            ValueError("a"),
        ]<<|  # again>>
        def f(n): return len(THINGS)
    """,
}

SEMANTIC = {
    "constant_type": "def f(n): return repr(n * <<1|1.0>>)",
    "negative_zero": "ZERO = <<0.0|-0.0>>\ndef f(n): return repr(ZERO)",
    "list_or_tuple": "XS = <<[1]|(1,)>>\ndef f(n): return repr(XS)",
    "order_of_a_dict": "D = {<<'a': 1, 'b': 2|'b': 2, 'a': 1>>}\ndef f(n): return list(D)",
    "globals_swapped": "A, B = 1, 2\ndef f(n): return <<A - B|B - A>>",
    "shadowed_builtin": "<<|abs = lambda n: -n>>\ndef f(n): return abs(n)",
    "local_or_global": """
        x = 10
        def f(n): return [x for <<x|y>> in range(n)]
    """,
    "global_in_the_first_iterable": "x = [<<1|2>>]\ndef f(n): return [x for x in x]",
    "global_in_an_inner_default": "k = <<1|2>>\ndef f(n): return (lambda k=k: k)()",
    "global_declared_inside": """
        x = <<1|2>>
        def f(x):
            def inner():
                global x
                return x
            return inner()
    """,
    "global_in_an_inner_class": """
        x = <<1|2>>
        def f(n):
            class Inner: x = x
            return Inner.x
    """,
    "nonlocal": """
        def f(n):
            def bump():
                <<nonlocal n|pass>>
                n = 0
            bump()
            return n
    """,
    "parameters_swapped_under_keywords": """
        def less(<<a, b|b, a>>): return <<a - b|b - a>>
        def f(n): return less(a=n, b=1)
    """,
    "parameters_swapped_under_a_spread": """
        def less(<<a, b|b, a>>): return <<a - b|b - a>>
        def f(n): return less(**dict(zip("ab", (n, 1))))
    """,
    "parameters_swapped_under_a_partial": """
        import functools
        def less(<<a, b|b, a>>): return <<a - b|b - a>>
        g = functools.partial(less, a=5, b=1)
        def f(n): return g()
    """,
    "keyword_default": "def f(n, *, by=<<1|2>>): return n * by",
    "name_that_is_read": """
        def <<a|b>>(): pass
        def f(n): return <<a|b>>.__name__
    """,
    "docstring_that_is_read": """
        def prompt(): "<<Be brief.|Be kind.>>"
        def f(n): return prompt.__doc__
    """,
    "locals_that_are_read": "def f(<<n|m>>): return list(locals())",
    "function_attribute": """
        def fee(n): return n * fee.rate
        fee.rate = <<1|2>>
        def f(n): return fee(n)
    """,
    "function_in_a_table": """
        RULES = {"a": [lambda n: n + <<1|2>>]}
        def f(n): return RULES["a"][0](n)
    """,
    "lambda_within_a_lambda": "f = (lambda: (lambda n: n + 1, lambda n: n + 2))()[<<0|1>>]",
    "decorator_argument": """
        def times(k): return lambda g: lambda n: k * g(n)
        @times(<<2|3>>)
        def f(n): return n
    """,
    "recursive_closure": """
        def make(base):
            def f(n): return base if n == 0 else f(n - 1)
            return f
        f = make(<<1|2>>)
    """,
    "cached_helper": """
        import functools
        RATE = <<1|2>>
        @functools.cache
        def fee(n): return RATE if n == 0 else fee(n - 1)
        def f(n): return fee(n)
    """,
    "context_manager": """
        import contextlib
        @contextlib.contextmanager
        def rate(): yield <<1|2>>
        def f(n):
            with rate() as r: return r
    """,
    "single_dispatch": """
        import functools
        @functools.singledispatch
        def show(x): return 0
        @show.register
        def _(x: int): return <<1|2>>
        def f(n): return show(n)
    """,
    "class_attribute": "class Config: RATE = <<1|2>>\ndef f(n): return Config.RATE",
    "global_of_an_inherited_method": """
        import abc
        RATE = <<1|2>>
        class Base(abc.ABC):
            @abc.abstractmethod
            def fee(self): return RATE
        class Rule(Base):
            def fee(self): return super().fee()
        rule = Rule()
        def f(n): return rule.fee(), isinstance(rule, Base)
    """,
    "kinds_of_method": """
        import functools
        RATE = <<1|2>>
        class Rule:
            @property
            def a(self): return RATE
            @staticmethod
            def b(): return RATE
            @classmethod
            def c(cls): return RATE
            @functools.cached_property
            def d(self): return RATE
        def f(n): return Rule().a, Rule.b(), Rule.c(), Rule().d
    """,
    "private_slot": """
        class Rule:
            __slots__ = ("__rate",)
            def __init__(self, rate): self.__rate = rate
            def __call__(self, n): return self.__rate
        f = Rule(<<1|2>>)
    """,
    "bound_method": """
        class Rule:
            def fee(self, n): return self.rate
        rule = Rule()
        rule.rate, rule.me = <<1|2>>, rule
        f = rule.fee
    """,
    "state_that_pickle_leaves_out": """
        class Rule:
            def __getstate__(self): return {}
        rule = Rule()
        rule.rate = <<1|2>>
        def f(n): return rule.rate
    """,
    "enum_value": """
        import enum
        class Size(enum.IntEnum): SMALL = 1; LARGE = <<2|3>>
        def f(n): return Size.LARGE + n
    """,
    "enum_method": """
        import enum
        RATES = {"a": <<1|2>>}
        class Kind(str, enum.Enum):
            A = "a"
            def rate(self): return RATES[self.value]
        def f(n): return Kind("a").rate(), [k.rate() for k in Kind], Kind["A"] is Kind.A
    """,
    "dataclass_default": """
        import dataclasses
        @dataclasses.dataclass(frozen=True, slots=True, order=True)
        class Rule:
            rate: int = <<1|2>>
        RULES = {Rule(5): 1}
        def f(n): return repr(Rule()), RULES[Rule(5)], dataclasses.asdict(Rule())
    """,
    "dataclass_factory": """
        import dataclasses
        RATE = <<1|2>>
        @dataclasses.dataclass
        class Rule:
            rates: list = dataclasses.field(default_factory=lambda: [RATE])
        def f(n): return Rule().rates
    """,
    "made_dataclass": """
        import dataclasses
        Rule = dataclasses.make_dataclass("Rule", [("rate", int, <<1|2>>)])
        def f(n): return Rule().rate
    """,
    "named_tuple_default": """
        import typing
        class Rule(typing.NamedTuple):
            name: str
            rate: int = <<1|2>>
        FIRST = Rule("a", 0)
        def f(n): return Rule("b").rate, FIRST._replace(name="c").name
    """,
    "subclass_of_dict": """
        class Rates(dict):
            def __missing__(self, key): return self["base"]
        RATES = Rates(base=<<1|2>>)
        def f(n): return RATES[n]
    """,
    "generic_class": """
        import typing
        T = typing.TypeVar("T")
        class Box(typing.Generic[T]):
            def get(self): return <<1|2>>
        def f(n): return Box[int]().get()
    """,
    "exception_class": """
        class Odd(ValueError): code = <<1|2>>
        def f(n):
            try: raise Odd()
            except Odd as error: return error.code
    """,
    "aliasing": "A = []\nB = <<A|[]>>\ndef f(n): return A is B",
    "large_nested_table": """
        TABLE = {str(i): [i, {"rate": (1, [1])}] for i in range(600)}
        TABLE["3"][1]["rate"] = <<1|2>>
        row = TABLE["3"]
        def f(n):
            row.append(n)
            return TABLE["3"][1]
    """,
    "long_chain": """
        CHAIN = <<1|2>>
        for _ in range(3000): CHAIN = [CHAIN]
        def f(n):
            link = CHAIN
            while isinstance(link, list): link = link[0]
            return link
    """,
    "global_of_a_module": """
        rules = module("rules", "RATE = <<1|2>>", "def fee(n): return RATE")
        def f(n): return rules.fee(n), rules.RATE
    """,
    "module_imported_inside": """
        module("rules", "RATE = <<1|2>>")
        def f(n):
            import rules
            from rules import RATE as rate
            return rules.RATE, rate
    """,
    "getattr_on_a_module": """
        rules = module("rules", "def fee3(n): return <<1|2>>")
        def f(n): return getattr(rules, f"fee{n}")(n)
    """,
    "module_in_a_closure": """
        def make(rules): return lambda n: rules.RATE
        f = make(module("rules", "RATE = <<1|2>>"))
    """,
    "list_that_is_written_and_read": """
        seen = alias = [<<1|2>>]
        def f(n):
            seen.append(n)
            return alias[0], alias[-1]
    """,
    "method_of_a_pattern": """
        import re
        find = re.compile("x" * 300 + chr(124) + "<<3|4>>").search
        def f(n): return bool(find(str(n)))
    """,
    "annotation_of_an_inner_function": """
        import decimal
        def f(n):
            def inner(x: decimal.Decimal): return <<1|2>>
            return inner(n)
    """,
    "type_of_a_field": """
        import dataclasses
        @dataclasses.dataclass
        class Row:
            x: <<int|float>>
            rest: list["Row"] = None
        def f(n): return dataclasses.fields(Row)[0].type(n)
    """,
    "annotation_of_a_class_that_is_read": """
        class Row: x: <<int|float>>
        def f(n): return Row.__annotations__["x"](n)
    """,
    "annotation_of_a_helper_that_is_read": """
        import typing
        def parse(x: <<int|float>>, y: typing.Optional[list[int]]): pass
        def f(n): return typing.get_type_hints(parse)["x"](n)
    """,
    "parameter_that_is_inspected": """
        import inspect
        def rule(<<a|b>>): pass
        def f(n): return inspect.getfullargspec(rule).args
    """,
    "name_that_getattr_reads": """
        def <<a|b>>(): pass
        def f(n): return getattr(<<a|b>>, "__name__")
    """,
    "private_method_from_the_standard_library": """
        import dataclasses, string, textwrap
        @dataclasses.dataclass
        class Rule: _clean = staticmethod(<<string.capwords|textwrap.dedent>>)
        def f(n): return Rule._clean("a")
    """,
    "attribute_that_the_pickle_of_a_base_leaves_out": """
        import collections
        class Tally(collections.Counter): floor = 0
        tally = Tally("ab")
        tally.floor = <<1|2>>
        def f(n): return tally.floor, tally["a"]
    """,
    "attributes_of_wrappers": """
        import functools
        cached, bound = functools.cache(lambda n: n), functools.partial(abs)
        cached.rate = bound.rate = <<1|2>>
        def f(n): return cached.rate, bound.rate
    """,
    "attribute_of_an_enum_member": """
        import enum
        class Size(enum.Enum): SMALL = 1
        Size.SMALL.max_ = <<1|2>>
        def f(n): return Size.SMALL.max_
    """,
    "order_of_methods_that_are_listed": """
        class Rules:
            <<def a(): return 1|def b(): return 2>>
            <<def b(): return 2|def a(): return 1>>
        def f(n): return [rule() for name, rule in vars(Rules).items() if len(name) == 1]
    """,
    "order_of_a_module_that_is_listed": """
        rules = module("rules", <<"b = 1", "a = 2"|"a = 2", "b = 1">>)
        def f(n): return [name for name in vars(rules) if len(name) == 1]
    """,
    "class_that_registers_itself": """
        class Rule:
            known = []
            def __init_subclass__(cls, key): cls.known.append((key, cls))
        class Fee(Rule, key="fee"): rate = <<1|2>>
        def f(n): return [(key, rule.rate) for key, rule in Rule.known]
    """,
    "virtual_subclass": """
        import abc
        class Amount(abc.ABC): pass
        Amount.register(<<int|str>>)
        def f(n): return isinstance(n, Amount)
    """,
    "new_type": """
        import typing
        Cents = typing.NewType("Cents", int)
        def f(n): return Cents(n) + <<1|2>>
    """,
}

_cells = itertools.count()


def execute(source, names, with_source=True):
    """Runs a cell as IPython does, which keeps the source in `linecache`."""
    file = f"<cell {next(_cells)}>"
    if with_source:
        linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), names)
    return names


def run(edit, side=0, names=None, with_source=True):
    """The variables after running one side of an edit."""

    def module(name, *lines):
        made = sys.modules[name] = types.ModuleType(name)
        execute("\n".join(lines), vars(made), with_source)
        return made

    names = {} if names is None else names
    names.update(__name__="__main__", module=module)
    cell = re.sub(r"<<(.*?)\|(.*?)>>", lambda m: m[side + 1], textwrap.dedent(edit), flags=re.S)
    return execute(cell, names, with_source)


def observe(edit, with_source):
    """For each side: its fingerprint, its result, and its frozen result once the other has run."""
    seen = []
    for side in (0, 1):
        names = run(edit, side, with_source=with_source)
        captured, result = capture(names["f"]), repr(names["f"](3))
        run(edit, 1 - side, names, with_source)
        seen.append([captured.fingerprint, result, repr(captured.function(3))])
    return seen


if __name__ == "__main__":
    edits = (COSMETIC | SEMANTIC).items()
    print(json.dumps({name: [observe(edit, True), observe(edit, False)] for name, edit in edits}))
