"""Leaves everview's own frames out of the tracebacks that Python and IPython print.

It happens as an error is printed, so a call that succeeds pays nothing for it.
"""

import sys
from functools import cache
from types import TracebackType

from everview._display.shell import shell

#: `with db.transaction()` goes through `contextlib`.
_HIDDEN = ("everview", "contextlib")


@cache
def shorten_uncaught(base: type[BaseException], exempt: type[BaseException]) -> None:
    """Has errors of the class `base` trimmed on their way to the present `sys.excepthook`."""
    following = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if isinstance(error, base) and not isinstance(error, exempt):
            trace = _trim(error, trace)
        following(kind, error, trace)

    sys.excepthook = hook


def for_ipython(error: BaseException, is_whole: bool) -> list[str]:
    trace = error.__traceback__ if is_whole else _trim(error, error.__traceback__)
    lines: list[str] = shell().InteractiveTB.structured_traceback(type(error), error, trace)
    return lines


def _trim(error: BaseException, trace: TracebackType | None) -> TracebackType | None:
    """Also trims the errors that led to it, such as that of a user's function."""
    error.__traceback__ = trace
    seen: set[int] = set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        link.__traceback__ = _without_ours(link.__traceback__)
        link = link.__cause__ or link.__context__
    return error.__traceback__


def _without_ours(trace: TracebackType | None) -> TracebackType | None:
    entries = []
    while trace is not None:
        entries.append(trace)
        trace = trace.tb_next
    for entry in reversed(entries):
        if str(entry.tb_frame.f_globals.get("__name__")).partition(".")[0] not in _HIDDEN:
            trace = TracebackType(trace, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return trace
