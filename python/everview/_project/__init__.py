"""A folder of views, planned against a database and applied in one commit.

`folder` finds what the files declare, running the Python ones through `modules`. `planning` defines
the views, in the order of their dependencies, in a private catalog, and gives a `plan`.
"""
