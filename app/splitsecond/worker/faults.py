"""Unexpected exceptions in the work for one request, which must not end the other requests."""

import logging
import traceback

INTERNAL_ERROR = "The request failed because of a bug in splitsecond. See the worker's log."

log = logging.getLogger(__name__)


def logged(error: Exception) -> str:
    """Log where an exception arose, and return the error to report. Its text may quote a prompt."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("A request failed with %s:\n%s", type(error).__name__, frames)
    return INTERNAL_ERROR
