"""The 22 TPC-H queries in SQL and as dataframe chains, and small tables to run them on.

The schema and the queries are derived from the TPC Benchmark™ H specification, © Transaction
Processing Performance Council, with its validation parameters except where a note says so. This is
a test of correctness, and no TPC-H result.
"""
