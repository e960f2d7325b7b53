"""What each customer is worth."""

from rules import GOLD_SPEND, SILVER_SPEND, account_type

import everview as ev
from everview import col


@ev.materialized_view
def customer_value(customers, order_totals):
    spent = order_totals.group_by("customer_id").agg(
        orders=ev.len(), spent=col("total").sum(), first_order=col("placed").min()
    )
    accounts = customers.select("country", customer_id="id", account=account_type(col("email")))
    return accounts.join(spent, on="customer_id")


@ev.materialized_view
def loyalty_tiers(customer_value):
    tier = (
        ev.when(col("spent") >= GOLD_SPEND)
        .then(ev.lit("gold"))
        .when(col("spent") >= SILVER_SPEND)
        .then(ev.lit("silver"))
        .otherwise(ev.lit("bronze"))
    )
    return customer_value.select("customer_id", "account", "spent", tier=tier)
