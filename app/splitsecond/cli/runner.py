"""The runner of a command's coroutine. Ctrl+C and a `PlainError` end it without a traceback."""

import asyncio
import signal
import time
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import typer

from splitsecond.errors import PlainError
from splitsecond.escapes import inert

INTERRUPTED_STATUS = 128 + signal.SIGINT
CLEANUP_TIMEOUT_S = 5

T = TypeVar("T")


def run(work: Coroutine[None, None, T]) -> T:
    runner = asyncio.Runner()
    task = runner.get_loop().create_task(work)
    with _cancelling_on_ctrl_c(task), runner:
        try:
            return runner.get_loop().run_until_complete(task)
        except asyncio.CancelledError as error:
            raise typer.Exit(INTERRUPTED_STATUS) from error
        except PlainError as error:
            typer.echo(inert(f"splitsecond: {error}"), err=True)
            raise typer.Exit(1) from error


@contextmanager
def _cancelling_on_ctrl_c(task: asyncio.Task[Any]) -> Iterator[None]:
    """Cancel the task at the first Ctrl+C, and give it a few seconds to clean up.

    A press during those seconds is ignored, and a later one ends the process at once.
    asyncio's own handler would raise the second press in the middle of the cleanup.
    """
    loop = task.get_loop()
    first_press_s = None

    def interrupt(*_: object) -> None:
        nonlocal first_press_s
        if first_press_s is None:
            first_press_s = time.monotonic()
            if not task.done():
                loop.call_soon_threadsafe(task.cancel)
        elif time.monotonic() - first_press_s > CLEANUP_TIMEOUT_S:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.raise_signal(signal.SIGINT)

    previous_handler = signal.getsignal(signal.SIGINT)
    if previous_handler != signal.SIG_IGN:  # A shell's background job must keep ignoring Ctrl+C.
        signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)
