"""The command line.

Each module of commands has `add_commands`, which gives each of its parsers a default `run`. That
takes the parsed arguments and returns the exit status.
"""

import argparse
import sys
from collections.abc import Sequence

from everview._cli import projects
from everview._errors import Error
from everview._everview import __version__

_FAILED, _INTERRUPTED = 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and gives its exit status."""
    parser = argparse.ArgumentParser(
        prog="everview",
        description="Views in SQL or dataframe code that stay right as their tables change.",
    )
    parser.add_argument("--version", action="version", version=f"everview {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    projects.add_commands(commands)
    arguments = parser.parse_args(argv)
    try:
        status: int = arguments.run(arguments)
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        return _FAILED
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return _INTERRUPTED
    return status
