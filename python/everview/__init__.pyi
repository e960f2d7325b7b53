"""For type checkers: the names that `__init__.py` imports on use."""

from everview._combine import concat as concat, recursive as recursive
from everview._connectors.delta import delta as delta
from everview._connectors.files import files as files
from everview._connectors.job import Job as Job, JobStatus as JobStatus
from everview._connectors.kafka import kafka as kafka
from everview._connectors.postgres import postgres as postgres
from everview._database import Database as Database, connect as connect
from everview._errors import (
    ConstraintError as ConstraintError,
    DataError as DataError,
    Error as Error,
    InternalError as InternalError,
    LimitError as LimitError,
    ParseError as ParseError,
    PlanError as PlanError,
    StorageError as StorageError,
    TransactionError as TransactionError,
)
from everview._everview import __version__ as __version__
from everview._expressions.expr import Expr as Expr
from everview._expressions.functions import (
    all as all,
    all_horizontal as all_horizontal,
    any_horizontal as any_horizontal,
    coalesce as coalesce,
    col as col,
    concat_list as concat_list,
    concat_str as concat_str,
    corr as corr,
    cov as cov,
    date as date,
    exclude as exclude,
    len as len,
    lit as lit,
    max_horizontal as max_horizontal,
    min_horizontal as min_horizontal,
    now as now,
    sql_expr as sql_expr,
    struct as struct,
    sum_horizontal as sum_horizontal,
    today as today,
    when as when,
)
from everview._feed import Feed as Feed
from everview._frame import Frame as Frame
from everview._grouping import GroupBy as GroupBy
from everview._notebook.extension import load_ipython_extension as load_ipython_extension
from everview._project.declarations import materialized_view as materialized_view
from everview._project.plan import Change as Change, Plan as Plan
from everview._replacement import Replacement as Replacement
from everview._status import ReplacementStatus as ReplacementStatus, Status as Status
from everview._table import Table as Table
from everview._udf import Udf as Udf, udf as udf
from everview._view import View as View
