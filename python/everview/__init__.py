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

from everview._combine import concat, recursive
from everview._connectors.job import Job, JobStatus
from everview._database import Database, connect
from everview._errors import (
    ConstraintError,
    DataError,
    Error,
    InternalError,
    LimitError,
    ParseError,
    PlanError,
    StorageError,
    TransactionError,
)
from everview._everview import __version__
from everview._expr import Expr
from everview._feed import Feed
from everview._frame import Frame
from everview._functions import (
    all,
    all_horizontal,
    any_horizontal,
    coalesce,
    col,
    concat_list,
    concat_str,
    corr,
    cov,
    date,
    exclude,
    len,
    lit,
    max_horizontal,
    min_horizontal,
    now,
    sql_expr,
    struct,
    sum_horizontal,
    today,
    when,
)
from everview._grouping import GroupBy
from everview._project.declarations import materialized_view
from everview._project.plan import Change, Plan
from everview._replacement import Replacement
from everview._status import ReplacementStatus, Status
from everview._table import Table
from everview._udf import Udf, udf
from everview._view import View

__all__ = [
    "Change",
    "ConstraintError",
    "DataError",
    "Database",
    "Error",
    "Expr",
    "Feed",
    "Frame",
    "GroupBy",
    "InternalError",
    "Job",
    "JobStatus",
    "LimitError",
    "ParseError",
    "Plan",
    "PlanError",
    "Replacement",
    "ReplacementStatus",
    "Status",
    "StorageError",
    "Table",
    "TransactionError",
    "Udf",
    "View",
    "__version__",
    "all",
    "all_horizontal",
    "any_horizontal",
    "coalesce",
    "col",
    "concat",
    "concat_list",
    "concat_str",
    "connect",
    "corr",
    "cov",
    "date",
    "exclude",
    "len",
    "lit",
    "materialized_view",
    "max_horizontal",
    "min_horizontal",
    "now",
    "recursive",
    "sql_expr",
    "struct",
    "sum_horizontal",
    "today",
    "udf",
    "when",
]
