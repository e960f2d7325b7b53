"""The queries as a user of Polars would write them. Each takes its tables by name."""

from datetime import date
from decimal import Decimal

import everview as ev
from everview import col

VOLUME = col("l_extendedprice") * (1 - col("l_discount"))


def during(name, start, end):
    return col(name).is_between(start, end, closed="left")


def q1(lineitem):
    return (
        lineitem.filter(col("l_shipdate") <= date(1998, 9, 2))
        .group_by("l_returnflag", "l_linestatus")
        .agg(
            sum_qty=col("l_quantity").sum(),
            sum_base_price=col("l_extendedprice").sum(),
            sum_disc_price=VOLUME.sum(),
            sum_charge=(VOLUME * (1 + col("l_tax"))).sum(),
            avg_qty=col("l_quantity").mean(),
            avg_price=col("l_extendedprice").mean(),
            avg_disc=col("l_discount").mean(),
            count_order=ev.len(),
        )
        .sort("l_returnflag", "l_linestatus")
    )


def q2(part, supplier, partsupp, nation, region):
    offers = (
        partsupp.join(supplier, left_on="ps_suppkey", right_on="s_suppkey")
        .join(nation, left_on="s_nationkey", right_on="n_nationkey")
        .join(region.filter(r_name="EUROPE"), left_on="n_regionkey", right_on="r_regionkey")
    )
    cheapest = offers.group_by("ps_partkey").agg(col("ps_supplycost").min())
    return (
        part.filter(col("p_type").str.ends_with("BRASS"), p_size=15)
        .join(offers, left_on="p_partkey", right_on="ps_partkey")
        .join(
            cheapest,
            left_on=["p_partkey", "ps_supplycost"],
            right_on=["ps_partkey", "ps_supplycost"],
        )
        .select(
            "s_acctbal",
            "s_name",
            "n_name",
            "p_partkey",
            "p_mfgr",
            "s_address",
            "s_phone",
            "s_comment",
        )
        .sort("s_acctbal", "n_name", "s_name", "p_partkey", descending=[True, False, False, False])
        .head(100)
    )


def q3(customer, orders, lineitem):
    return (
        customer.filter(c_mktsegment="BUILDING")
        .join(orders, left_on="c_custkey", right_on="o_custkey")
        .join(lineitem, left_on="o_orderkey", right_on="l_orderkey", coalesce=False)
        .filter(col("o_orderdate") < date(1995, 3, 15), col("l_shipdate") > date(1995, 3, 15))
        .group_by("l_orderkey", "o_orderdate", "o_shippriority")
        .agg(revenue=VOLUME.sum())
        .select("l_orderkey", "revenue", "o_orderdate", "o_shippriority")
        .sort("revenue", "o_orderdate", descending=[True, False])
        .head(10)
    )


def q4(orders, lineitem):
    late = lineitem.filter(col("l_commitdate") < col("l_receiptdate"))
    return (
        orders.filter(during("o_orderdate", date(1993, 7, 1), date(1993, 10, 1)))
        .join(late, left_on="o_orderkey", right_on="l_orderkey", how="semi")
        .group_by("o_orderpriority")
        .len("order_count")
        .sort("o_orderpriority")
    )


def q5(customer, orders, lineitem, supplier, nation, region):
    return (
        region.filter(r_name="ASIA")
        .join(nation, left_on="r_regionkey", right_on="n_regionkey")
        .join(customer, left_on="n_nationkey", right_on="c_nationkey")
        .join(orders, left_on="c_custkey", right_on="o_custkey")
        .join(lineitem, left_on="o_orderkey", right_on="l_orderkey")
        .join(supplier, left_on=["l_suppkey", "n_nationkey"], right_on=["s_suppkey", "s_nationkey"])
        .filter(during("o_orderdate", date(1994, 1, 1), date(1995, 1, 1)))
        .group_by("n_name")
        .agg(revenue=VOLUME.sum())
        .sort("revenue", descending=True)
    )


def q6(lineitem):
    return lineitem.filter(
        during("l_shipdate", date(1994, 1, 1), date(1995, 1, 1)),
        col("l_discount").is_between(Decimal("0.05"), Decimal("0.07")),
        col("l_quantity") < 24,
    ).select(revenue=(col("l_extendedprice") * col("l_discount")).sum())


def q7(supplier, lineitem, orders, customer, nation):
    def between(seller, buyer):
        return (col("supp_nation") == seller) & (col("cust_nation") == buyer)

    return (
        lineitem.filter(col("l_shipdate").is_between(date(1995, 1, 1), date(1996, 12, 31)))
        .join(supplier, left_on="l_suppkey", right_on="s_suppkey")
        .join(orders, left_on="l_orderkey", right_on="o_orderkey")
        .join(customer, left_on="o_custkey", right_on="c_custkey")
        .join(nation.select(s_nationkey="n_nationkey", supp_nation="n_name"), on="s_nationkey")
        .join(nation.select(c_nationkey="n_nationkey", cust_nation="n_name"), on="c_nationkey")
        .filter(between("FRANCE", "GERMANY") | between("GERMANY", "FRANCE"))
        .group_by("supp_nation", "cust_nation", l_year=col("l_shipdate").dt.year())
        .agg(revenue=VOLUME.sum())
        .sort("supp_nation", "cust_nation", "l_year")
    )


def q8(part, supplier, lineitem, orders, customer, nation, region):
    brazilian = ev.when(nation="BRAZIL").then(VOLUME).otherwise(0)
    return (
        part.filter(p_type="ECONOMY ANODIZED STEEL")
        .join(lineitem, left_on="p_partkey", right_on="l_partkey")
        .join(supplier, left_on="l_suppkey", right_on="s_suppkey")
        .join(orders, left_on="l_orderkey", right_on="o_orderkey")
        .join(customer, left_on="o_custkey", right_on="c_custkey")
        .join(nation, left_on="c_nationkey", right_on="n_nationkey")
        .join(region.filter(r_name="AMERICA"), left_on="n_regionkey", right_on="r_regionkey")
        .join(nation.select(s_nationkey="n_nationkey", nation="n_name"), on="s_nationkey")
        .filter(col("o_orderdate").is_between(date(1995, 1, 1), date(1996, 12, 31)))
        .group_by(o_year=col("o_orderdate").dt.year())
        .agg(mkt_share=brazilian.sum() / VOLUME.sum())
        .sort("o_year")
    )


def q9(part, supplier, lineitem, partsupp, orders, nation):
    return (
        part.filter(col("p_name").str.contains("green", literal=True))
        .join(partsupp, left_on="p_partkey", right_on="ps_partkey")
        .join(supplier, left_on="ps_suppkey", right_on="s_suppkey")
        .join(lineitem, left_on=["p_partkey", "ps_suppkey"], right_on=["l_partkey", "l_suppkey"])
        .join(orders, left_on="l_orderkey", right_on="o_orderkey")
        .join(nation, left_on="s_nationkey", right_on="n_nationkey")
        .group_by(nation="n_name", o_year=col("o_orderdate").dt.year())
        .agg(sum_profit=(VOLUME - col("ps_supplycost") * col("l_quantity")).sum())
        .sort("nation", "o_year", descending=[False, True])
    )


def q10(customer, orders, lineitem, nation):
    details = "c_acctbal", "n_name", "c_address", "c_phone", "c_comment"
    return (
        customer.join(orders, left_on="c_custkey", right_on="o_custkey")
        .join(lineitem, left_on="o_orderkey", right_on="l_orderkey")
        .join(nation, left_on="c_nationkey", right_on="n_nationkey")
        .filter(during("o_orderdate", date(1993, 10, 1), date(1994, 1, 1)), l_returnflag="R")
        .group_by("c_custkey", "c_name", *details)
        .agg(revenue=VOLUME.sum())
        .select("c_custkey", "c_name", "revenue", *details)
        .top_k(20, by="revenue")
    )


def q11(partsupp, supplier, nation):
    value = (col("ps_supplycost") * col("ps_availqty")).sum()
    stock = partsupp.join(supplier, left_on="ps_suppkey", right_on="s_suppkey").join(
        nation.filter(n_name="GERMANY"), left_on="s_nationkey", right_on="n_nationkey"
    )
    return (
        stock.group_by("ps_partkey")
        .agg(value=value)
        .join_where(stock.select(least=value * Decimal("0.03")), col("value") > col("least"))
        .drop("least")
        .sort("value", descending=True)
    )


def q12(orders, lineitem):
    priority = col("o_orderpriority")
    high = (priority == "1-URGENT") | (priority == "2-HIGH")
    return (
        orders.join(lineitem, left_on="o_orderkey", right_on="l_orderkey")
        .filter(
            col("l_shipmode").is_in(["MAIL", "SHIP"]),
            col("l_commitdate").is_between("l_shipdate", "l_receiptdate", closed="none"),
            during("l_receiptdate", date(1994, 1, 1), date(1995, 1, 1)),
        )
        .group_by("l_shipmode")
        .agg(
            high_line_count=ev.when(high).then(1).otherwise(0).sum(),
            low_line_count=ev.when(~high).then(1).otherwise(0).sum(),
        )
        .sort("l_shipmode")
    )


def q13(customer, orders):
    plain = orders.filter(~col("o_comment").str.contains("special.*requests"))
    return (
        customer.join(plain, left_on="c_custkey", right_on="o_custkey", how="left")
        .group_by("c_custkey")
        .agg(c_count=col("o_orderkey").count())
        .group_by("c_count")
        .len("custdist")
        .sort("custdist", "c_count", descending=True)
    )


def q14(lineitem, part):
    promoted = ev.when(col("p_type").str.starts_with("PROMO")).then(VOLUME).otherwise(0)
    return (
        lineitem.filter(during("l_shipdate", date(1995, 9, 1), date(1995, 10, 1)))
        .join(part, left_on="l_partkey", right_on="p_partkey")
        .select(promo_revenue=Decimal("100.00") * promoted.sum() / VOLUME.sum())
    )


def q15(lineitem, supplier):
    best = (
        lineitem.filter(during("l_shipdate", date(1996, 1, 1), date(1996, 4, 1)))
        .group_by("l_suppkey")
        .agg(total_revenue=VOLUME.sum())
        .filter(col("total_revenue") == col("total_revenue").max())
    )
    return (
        supplier.join(best, left_on="s_suppkey", right_on="l_suppkey")
        .select("s_suppkey", "s_name", "s_address", "s_phone", "total_revenue")
        .sort("s_suppkey")
    )


def q16(partsupp, part, supplier):
    criticised = supplier.filter(col("s_comment").str.contains("Customer.*Complaints"))
    return (
        part.filter(
            col("p_brand") != "Brand#45",
            ~col("p_type").str.starts_with("MEDIUM POLISHED"),
            col("p_size").is_in([49, 14, 23, 45, 19, 3, 36, 9]),
        )
        .join(partsupp, left_on="p_partkey", right_on="ps_partkey")
        .join(criticised, left_on="ps_suppkey", right_on="s_suppkey", how="anti")
        .group_by("p_brand", "p_type", "p_size")
        .agg(supplier_cnt=col("ps_suppkey").n_unique())
        .sort("supplier_cnt", "p_brand", "p_type", "p_size", descending=[True, False, False, False])
    )


def q17(lineitem, part):
    small = lineitem.group_by("l_partkey").agg(small=0.2 * col("l_quantity").mean())
    return (
        part.filter(p_brand="Brand#23", p_container="MED BOX")
        .join(lineitem, left_on="p_partkey", right_on="l_partkey")
        .join(small, left_on="p_partkey", right_on="l_partkey")
        .filter(col("l_quantity") < col("small"))
        .select(avg_yearly=col("l_extendedprice").sum() / 7.0)
    )


def q18(customer, orders, lineitem):
    large = (
        lineitem.group_by("l_orderkey").agg(col("l_quantity").sum()).filter(col("l_quantity") > 200)
    )
    return (
        customer.join(orders, left_on="c_custkey", right_on="o_custkey")
        .join(large, left_on="o_orderkey", right_on="l_orderkey", how="semi")
        .join(lineitem, left_on="o_orderkey", right_on="l_orderkey")
        .group_by("c_name", "c_custkey", "o_orderkey", "o_orderdate", "o_totalprice")
        .agg(quantity=col("l_quantity").sum())
        .sort("o_totalprice", "o_orderdate", descending=[True, False])
        .head(100)
    )


def q19(lineitem, part):
    def deal(brand, size, kinds, least, largest):
        return (
            (col("p_brand") == brand)
            & col("p_container").is_in(f"{size} {kind}" for kind in kinds.split())
            & col("l_quantity").is_between(least, least + 10)
            & col("p_size").is_between(1, largest)
        )

    return (
        lineitem.join(part, left_on="l_partkey", right_on="p_partkey")
        .filter(col("l_shipmode").is_in(["AIR", "AIR REG"]), l_shipinstruct="DELIVER IN PERSON")
        .filter(
            deal("Brand#12", "SM", "CASE BOX PACK PKG", 1, 5)
            | deal("Brand#23", "MED", "BAG BOX PKG PACK", 10, 10)
            | deal("Brand#34", "LG", "CASE BOX PACK PKG", 20, 15)
        )
        .select(revenue=VOLUME.sum())
    )


def q20(supplier, nation, partsupp, part, lineitem):
    forest = part.filter(col("p_name").str.starts_with("forest"))
    shipped = (
        lineitem.filter(during("l_shipdate", date(1994, 1, 1), date(1995, 1, 1)))
        .group_by("l_partkey", "l_suppkey")
        .agg(half=Decimal("0.5") * col("l_quantity").sum())
    )
    excess = (
        partsupp.join(forest, left_on="ps_partkey", right_on="p_partkey", how="semi")
        .join(shipped, left_on=["ps_partkey", "ps_suppkey"], right_on=["l_partkey", "l_suppkey"])
        .filter(col("ps_availqty") > col("half"))
    )
    return (
        supplier.join(excess, left_on="s_suppkey", right_on="ps_suppkey", how="semi")
        .join(nation.filter(n_name="CANADA"), left_on="s_nationkey", right_on="n_nationkey")
        .select("s_name", "s_address")
        .sort("s_name")
    )


def q21(supplier, lineitem, orders, nation):
    late = lineitem.filter(col("l_receiptdate") > col("l_commitdate"))
    by_another = (
        col("l_orderkey") == col("l_orderkey_right"),
        col("l_suppkey") != col("l_suppkey_right"),
    )
    return (
        late.join_where(lineitem, by_another, how="semi")
        .join_where(late, by_another, how="anti")
        .join(supplier, left_on="l_suppkey", right_on="s_suppkey")
        .join(orders.filter(o_orderstatus="F"), left_on="l_orderkey", right_on="o_orderkey")
        .join(nation.filter(n_name="SAUDI ARABIA"), left_on="s_nationkey", right_on="n_nationkey")
        .group_by("s_name")
        .len("numwait")
        .sort("numwait", "s_name", descending=[True, False])
        .head(100)
    )


def q22(customer, orders):
    balance = col("c_acctbal")
    listed = customer.with_columns(cntrycode=col("c_phone").str.slice(0, 2)).filter(
        col("cntrycode").is_in(["13", "31", "23", "29", "30", "18", "17"])
    )
    return (
        listed.join_where(
            listed.filter(balance > 0).select(usual=balance.mean()), balance > col("usual")
        )
        .join(orders, left_on="c_custkey", right_on="o_custkey", how="anti")
        .group_by("cntrycode")
        .agg(numcust=ev.len(), totacctbal=balance.sum())
        .sort("cntrycode")
    )
