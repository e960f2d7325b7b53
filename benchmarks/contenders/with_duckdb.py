"""DuckDB, which runs the query again after each change."""

from workload import given, library, report_recomputing

duckdb = library("duckdb")
work, duck = given(), duckdb.connect(config={"threads": 1})
for name, rows in work.final_tables().items():
    duck.from_arrow(rows).create(name)
report_recomputing(lambda: duck.sql(work.query).to_arrow_table(), duck.sql(work.query).fetchall())
