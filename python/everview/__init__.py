"""Views in SQL or dataframe code that stay right as their tables change.

>>> import everview as ev
>>> db = ev.connect()
>>> sales = db.create_table("sales", {"shop": ["a", "a", "b"], "amount": [1, 2, 5]})
>>> @db.materialized_view
... def totals():
...     return sales.group_by("shop").agg(ev.col("amount").sum()).sort("shop")
>>> sales.insert([{"shop": "b", "amount": 10}])
1
>>> totals.rows()
[('a', 3), ('b', 15)]
"""

import importlib

# Each public name is imported on first use. `__init__.pyi` lists them for type checkers.
_EXPORTS = {
    "_combine": ["concat", "recursive"],
    "_connectors.files": ["files"],
    "_connectors.job": ["Job", "JobStatus"],
    "_connectors.delta": ["delta"],
    "_connectors.postgres": ["postgres"],
    "_connectors.kafka": ["kafka"],
    "_database": ["Database", "connect"],
    "_errors": [
        "ConstraintError",
        "DataError",
        "Error",
        "InternalError",
        "LimitError",
        "ParseError",
        "PlanError",
        "StorageError",
        "TransactionError",
    ],
    "_everview": ["__version__"],
    "_expressions.expr": ["Expr"],
    "_expressions.functions": [
        "all",
        "all_horizontal",
        "any_horizontal",
        "coalesce",
        "col",
        "concat_list",
        "concat_str",
        "corr",
        "cov",
        "date",
        "exclude",
        "len",
        "lit",
        "max_horizontal",
        "min_horizontal",
        "now",
        "sql_expr",
        "struct",
        "sum_horizontal",
        "today",
        "when",
    ],
    "_feed": ["Feed"],
    "_frame": ["Frame"],
    "_grouping": ["GroupBy"],
    "_notebook.extension": ["load_ipython_extension"],
    "_project.declarations": ["materialized_view"],
    "_project.plan": ["Change", "Plan"],
    "_replacement": ["Replacement"],
    "_status": ["ReplacementStatus", "Status"],
    "_table": ["Table"],
    "_udf": ["Udf", "udf"],
    "_view": ["View"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__} - {"importlib"})
