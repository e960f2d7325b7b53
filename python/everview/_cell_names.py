"""marimo renames `_name`, which is private to a cell, before it compiles the cell."""

import re

_PREFIX = re.compile(r"(?<!\w)_cell_[^\W_]+(?=_)")


def as_written(name: str) -> str:
    """A name, perhaps dotted, as the notebook spells it."""
    return _PREFIX.sub("", name)
