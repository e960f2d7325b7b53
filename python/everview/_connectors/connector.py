"""What a user holds of an end, whose own members are for jobs alone."""

from everview._connectors.ends import End


class Connector:
    """A place outside the database, to give to `Database.follow` or `Database.publish`."""

    def __init__(self, end: End) -> None:
        self._end = end

    def __repr__(self) -> str:
        return f"<{self._end.name}>"


def end_of(given: object) -> object:
    """The end within a connector. Anything else is for the caller to judge."""
    return given._end if isinstance(given, Connector) else given
