"""Random schemas, queries and histories, compared with DuckDB. See docs/contributing.md.

`cases.py` turns a seed into steps, `trial.py` runs them, and `shrinking.py` reduces faults.
"""
