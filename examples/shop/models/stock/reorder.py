"""What is running out."""

from rules import REORDER_BELOW

import everview as ev
from everview import col


@ev.materialized_view
def reorder(stock_levels):
    return stock_levels.filter(col("in_stock") < REORDER_BELOW).sort("in_stock")
