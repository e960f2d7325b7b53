"""The IPython shell, if this is running in one."""

import sys
from typing import Any


def shell() -> Any:
    """The shell, or `None`. It never imports IPython."""
    ipython = sys.modules.get("IPython")
    return ipython and ipython.get_ipython()


def is_notebook() -> bool:
    """Whether output goes to a Jupyter front end, such as JupyterLab or VS Code."""
    return hasattr(shell(), "kernel")


def display(text: str, html: str, display_id: str | None = None, update: bool = False) -> None:
    """Adds an output to the cell, or updates the one that has `display_id`."""
    transient = {"display_id": display_id} if display_id else {}
    bundle = {"text/plain": text, "text/html": html}
    shell().display_pub.publish(bundle, transient=transient, update=update)
