"""What sells."""

import everview as ev
from everview import col


@ev.materialized_view
def product_sales(order_lines):
    return order_lines.group_by("product_id", "product", "category").agg(
        sold=col("quantity").sum(), revenue=col("revenue").sum(), margin=col("margin").sum()
    )


@ev.materialized_view
def best_sellers(product_sales):
    place = col("revenue").rank("min", descending=True).over("category")
    ranked = product_sales.select("category", "product", "revenue", place=place)
    return ranked.filter(col("place") <= 2).sort("category", "place")
