"""Column expressions with Polars' names, which build the terms that a frame's methods bind.

`functions` begins one. `expr` has the class, whose methods come in layers: `aggregates`, `windows`
and `rolling`. `strings`, `temporal` and `nested` are its namespaces.
"""
