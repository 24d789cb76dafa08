"""The one kind of failure that is shown to people as it is."""


class PlainError(Exception):
    """Says what happened and what to do next. It is shown without a traceback."""
