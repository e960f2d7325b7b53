"""Random calls of aggregates and window functions.

Where DuckDB may give any of several answers, its text asks for the one that everview promises.
"""

import re

from .functions import forms
from .marks import MAY_FAIL, dialects, note, optional, part
from .scope import Column
from .values import KINDS

# `<x:kind>` is an argument, and `<x>` the same one again. `@` is where FILTER and OVER go.
_SUM = dialects("sum({0})@", "CAST(sum({0})@ AS BIGINT)")
# A whole number may be a HUGEINT, whose sum is no BIGINT. So the sum or its argument is cast.
_WHOLE_SUMS = ["!CAST(sum(<x:whole>)@ AS BIGINT)"] + [
    "!" + _SUM.format(f"TRY_CAST(<x:whole> AS {it})") for it in ("SMALLINT", "BIGINT", "UBIGINT")
]
_ANY_KIND = forms("min(<x:T>)@; max(<x:T>)@")
_BY_KIND = {
    "int": forms(f"""
        count(*)@; count(*)@; count(<x:U>)@; count(DISTINCT <x:U>)@; {_SUM.format("<x:int>")}
        {_SUM.format("<x:int>")}; {_SUM.format("DISTINCT <x:int>")}; bit_and(<x:int>)@
        bit_or(<x:int>)@; bit_xor(<x:int>)@; CAST(count_if(<x:bool>)@ AS BIGINT)
        {dialects("approx_count_distinct(", "count(DISTINCT ")}<x:U>)@
    """),
    "whole": [*_WHOLE_SUMS, "regr_count(<x:int>, <y:float>)@"],
    "decimal": forms("!sum(<x:decimal>)@; !sum(DISTINCT <x:decimal>)@"),
    "float": forms("sum(<x:int> / 4)@; median(<x:int>)@; quantile_cont(<x:int>, 0.25)@"),
    "bool": forms("bool_and(<x:bool>)@; bool_or(<x:bool>)@"),
    "rough": forms("""
        avg(<x:int>)@; avg(<x:int>)@; avg(DISTINCT <x:int>)@; avg(abs(<x:decimal>))@
        sum(abs(<x:float>))@; avg(abs(<x:float>))@; product(<x:int> % 3)@; var_samp(<x:int>)@
        var_pop(<x:int>)@; stddev_samp(<x:int>)@; stddev_pop(<x:int>)@; sem(<x:int>)@
        covar_pop(<x:int>, <y:int>)@; covar_samp(<x:int>, <y:int>)@; regr_avgx(<x:int>, <y:int>)@
        regr_sxy(<x:int>, <y:int>)@; regr_slope(<x:int>, <y:int>)@; entropy(<x:text>)@
        quantile_cont(<x:int>, 0.9)@; corr(<x:int>, <y:int>)@
    """),
}
_ASCENDING = dialects("", " ORDER BY <x>")
_ORDERED_ANY_KIND = forms(f"""
    first(<x:T> ORDER BY <k:key>, <x>)@; last(<x:T> ORDER BY <k:key>, <x> DESC)@
    any_value(<x:T>{_ASCENDING})@; quantile_disc(<x:T>, 0.3)@
    arg_min(<x:T>, (<y:U>, <x>))@; arg_max_null(<x:T>, (<y:U>, <x>))@
""")
_ORDERED = {
    "ints": forms(f"""
        list(<x:int>{_ASCENDING})@; list(<x:int> ORDER BY <k:key>, <x>)@; min(<x:int>, 2)@
        list(DISTINCT <x:int>{_ASCENDING})@; max(<x:int>, 3)@; quantile_disc(<x:int>, [0.2, 0.7])@
    """),
    "texts": forms(f"list(<x:text>{_ASCENDING})@; list(<x:text> ORDER BY <k:key>, <x>)@"),
    "lists": forms(f"list(<x:ints>{_ASCENDING})@"),
    "text": forms(f"""
        string_agg(<x:text>{_ASCENDING})@; string_agg(<x:text>, '-' ORDER BY <k:key>, <x>)@
        string_agg(DISTINCT <x:text>, '' ORDER BY <x> DESC)@
    """),
    "map": forms("CAST(histogram(<x:text>)@ AS MAP(VARCHAR, INTEGER))"),
}
_ARGUMENT = re.compile(r"<(\w)(?::(\w+))?>")
_OFFSETS = {
    "int": ["0", "1", "2", "5"],
    "float": ["0.5", "2"],
    "date": ["INTERVAL 1 DAY", "INTERVAL 30 DAYS"],
    "timestamp": ["INTERVAL 13 HOURS", "INTERVAL 1 DAY", "INTERVAL 1 MONTH"],
}


class Aggregates:
    def __init__(self, dice, expressions):
        self.dice, self.expressions = dice, expressions

    def aggregate(self, scope, kind=None, over=""):
        """A call, as a column of what is grouped or, with `over`, of the window's input."""
        dice, expressions = self.dice, self.expressions
        kind = kind or dice.pick("int", expressions.any_kind(scope))
        choices = _BY_KIND.get(kind, []) * 2 + _ORDERED.get(kind, [])
        if kind in KINDS:
            choices += _ANY_KIND * 3 + _ORDERED_ANY_KIND
        form = dice.choice(choices)
        # With no order of its own, a call takes that of its window or source, and not its values'.
        if over or scope.may_be_ordered:
            form = form.replace(_ASCENDING, " ORDER BY <x>")
        kinds, arguments = {"T": kind, "U": None, "key": None}, {}

        def fill(hole):
            if hole[1] not in arguments:
                text = expressions.varying(scope, kinds.get(hole[2], hole[2]))
                arguments[hole[1]] = expressions.sort_key(text) if hole[2] == "key" else text
            return arguments[hole[1]]

        if dice.chance(0.15) and not (over and form.startswith(("first", "last"))):
            kept = expressions.varying(scope, "bool")
            over = optional(f" FILTER (WHERE {kept})", "FILTER") + over
        text = _ARGUMENT.sub(fill, form.replace("@", "\0")).replace("\0", over)
        text = note(MAY_FAIL) + text[1:] if form[0] == "!" else text
        name = re.search(r"\b(?!CAST)(\w+)\(", form)[1] + " DISTINCT" * ("(DISTINCT <x:" in form)
        role = "window" if "OVER" in over else "aggregate"
        return Column(part(kind, f"{role} {name}", text), kind)

    def windows(self, scope, kinds):
        """Calls with OVER. Those that tell equal rows apart share one order, or DuckDB could pair
        their results either way."""
        dice = self.dice
        ties = "".join(optional(f", {column.text}", label=column.name) for column in scope.columns)
        total = f"{self._partition(scope)}ORDER BY {self._order(scope)}{ties}"
        return [
            self._by_position(scope, kind, total)
            if dice.chance(0.5)
            else self._by_peers(scope, kind)
            for kind in kinds
        ]

    def _by_position(self, scope, kind, window):
        dice, value = self.dice, self.expressions.varying
        frame = f" OVER ({window} {self._frame('ROWS', ['0', '1', '2', '3', '20'])})"
        if kind not in KINDS or dice.chance(0.35):
            return self.aggregate(scope, kind, frame)
        nulls = optional(" IGNORE NULLS", "IGNORE NULLS") if dice.chance(0.2) else ""
        if kind == "int" and dice.chance(0.5):
            call = dice.pick("row_number()", "row_number()", f"ntile({dice.randint(1, 5)})")
        elif dice.chance(0.5):
            name = dice.pick("first_value", "last_value", "nth_value")
            nth = f", {dice.randint(1, 3)}" if name == "nth_value" else ""
            return self._window(kind, f"{name}({value(scope, kind)}{nth}{nulls})", frame)
        else:
            shifted = value(scope, kind)
            offset = dice.pick("1", "2", "0", "-1", f"{value(scope, 'int')} % 3")
            further = dice.pick("", f", {offset}", f", {offset}, {shifted}")
            call = f"{dice.pick('lag', 'lead')}({shifted}{further}{nulls})"
        return self._window(kind, call, f" OVER ({window})")

    def _by_peers(self, scope, kind):
        dice, partition = self.dice, self._partition(scope)
        window = f"{partition}ORDER BY {self._order(scope)}"
        ranks = {"int": ["rank()", "dense_rank()"], "float": ["percent_rank()", "cume_dist()"]}
        if kind in ranks and dice.chance(0.4):
            return self._window(kind, dice.choice(ranks[kind]), f" OVER ({window})")
        if dice.chance(0.3):
            measure = dice.choice(
                [it.kind for it in scope.columns if it.kind in _OFFSETS] + ["int"]
            )
            key = self.expressions.sort_key(self.expressions.varying(scope, measure))
            window = f"{partition}ORDER BY {key} {self._frame('RANGE', _OFFSETS[measure])}"
        elif dice.chance(0.3):
            window += " " + self._frame("GROUPS", ["0", "1", "2"])
        elif dice.chance(0.5):
            window = partition
        return self.aggregate(scope, kind, f" OVER ({window})")

    def _window(self, kind, call, over):
        return Column(part(kind, f"window {call.partition('(')[0]}", call + over), kind)

    def _partition(self, scope):
        keys = [self.expressions.varying(scope) for _ in range(self.dice.pick(0, 1, 1, 1, 2))]
        return optional(f"PARTITION BY {', '.join(keys)} ", "PARTITION BY") if keys else ""

    def _order(self, scope):
        first, second = (self.expressions.sort_key(self.expressions.varying(scope)) for _ in "12")
        return first + optional(f", {second}") if self.dice.chance(0.3) else first

    def _frame(self, unit, offsets):
        dice = self.dice
        bounds = ["{} PRECEDING", "CURRENT ROW", "{} FOLLOWING"]
        start, end = sorted(dice.choices(range(3), k=2))
        start = "UNBOUNDED PRECEDING" if dice.chance(0.25) else bounds[start]
        end = "UNBOUNDED FOLLOWING" if dice.chance(0.2) else bounds[end]
        text = f"{unit} BETWEEN {start.format(dice.choice(offsets))} AND "
        end = end.format(dice.choice(offsets))
        # DuckDB can lose the row's peers from a range that ends so.
        text += dialects(end, "CURRENT ROW") if (unit, end) == ("RANGE", "0 PRECEDING") else end
        if dice.chance(0.2):
            text += optional(f" EXCLUDE {dice.pick('CURRENT ROW', 'GROUP', 'TIES')}", "EXCLUDE")
        return note(f"{unit} frame") + text
