"""The exceptions. A call that raises one has changed nothing."""

from everview._display import tracebacks


class Error(Exception):
    """The base of every error that everview raises."""

    __module__ = "everview"
    _is_lost_worker = False

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__:  # tracebacks and pickles give the public name
            cls.__module__ = "everview"

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        tracebacks.shorten_uncaught(Error, exempt=InternalError)

    def _render_traceback_(self) -> list[str]:
        return tracebacks.for_ipython(self, is_whole=isinstance(self, InternalError))


class ParseError(Error):
    """The SQL text is malformed."""


class PlanError(Error):
    """A name or type is wrong, or a construct is not supported."""


class DataError(Error):
    """Input data is bad, or an expression failed on a row."""


class ConstraintError(Error):
    """A write would break a primary key or `NOT NULL`."""


class TransactionError(Error):
    """A transaction was misused, or could not begin."""


class LimitError(Error):
    """A stated limit of size or nesting was passed."""


class StorageError(Error):
    """Stored state could not be read or written."""


class InternalError(Error):
    """A fault in everview itself."""
