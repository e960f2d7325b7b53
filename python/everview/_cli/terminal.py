"""Text for a terminal, which must not obey the data that it quotes."""

import sys

from everview._display.text import printable_lines


def report(error: Exception) -> None:
    print(f"error: {printable_lines(str(error))}", file=sys.stderr)
