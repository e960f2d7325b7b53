"""Polars, which runs a lazy query again after each change."""

import os

from workload import given, library, report_recomputing

os.environ["POLARS_MAX_THREADS"] = "1"
pl = library("polars")
work = given()
frames = {name: pl.from_arrow(rows).lazy() for name, rows in work.final_tables().items()}
deliveries, fee = frames["deliveries"], pl.col("fee")

match work.shape:
    case "filter":
        query = deliveries.filter(pl.col("route") < 100).select("id", fee * 2)
    case "sum_avg":
        query = deliveries.group_by("route").agg(pl.len(), fee.sum(), pl.col("km").mean())
    case "inner_join":
        joined = deliveries.join(frames["couriers"], left_on="courier", right_on="id")
        query = joined.group_by("city").agg(fee.sum())
    case "min_max":
        query = deliveries.group_by("depot").agg(lowest=fee.min(), highest=fee.max())
    case "top_k_per_group":
        best = pl.col("id", "fee").top_k_by(["fee", "id"], 3, reverse=[False, True])
        query = deliveries.group_by("depot").agg(best).explode("id", "fee")

report_recomputing(query.collect, query.collect().rows())
