"""Failures that are shown to people as they are."""


class PlainError(Exception):
    """Says what happened and what to do next. It is shown without a traceback."""


class RefusalError(PlainError):
    """What was asked is at fault, and asking again will not help."""


class TooLargeError(RefusalError):
    """It is past a stated limit."""


class FieldError(RefusalError):
    """One field is at fault, so a form can show the message beside it."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field  # its path, such as "options.stop"
