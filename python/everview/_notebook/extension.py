"""Adds everview to IPython."""

from typing import Any


def load_ipython_extension(shell: Any) -> None:
    """Adds `%%everview` and the completion of names. `connect` does this by itself."""
    from everview._notebook import completion, magic

    shell.register_magic_function(magic.everview, "cell")
    if completion.names not in shell.Completer.custom_matchers:
        shell.Completer.custom_matchers.append(completion.names)
