"""Running a command's coroutine, so that Ctrl+C and plain errors end it without a traceback."""

import asyncio
import signal
import time
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import typer

from splitsecond.errors import PlainError
from splitsecond.escapes import inert

EXIT_STATUS = 128 + signal.SIGINT
MAX_TIDYING_S = 5


T = TypeVar("T")


def run(work: Coroutine[None, None, T]) -> T:
    runner = asyncio.Runner()
    task = runner.get_loop().create_task(work)
    with _cancelling_on_ctrl_c(task), runner:
        try:
            return runner.get_loop().run_until_complete(task)
        except asyncio.CancelledError as error:
            raise typer.Exit(EXIT_STATUS) from error
        except PlainError as error:
            typer.echo(inert(f"splitsecond: {error}"), err=True)
            raise typer.Exit(1) from error


@contextmanager
def _cancelling_on_ctrl_c(task: asyncio.Task[Any]) -> Iterator[None]:
    """Further presses are ignored for a few seconds, and then end the process at once.

    asyncio's own handler would raise the second one wherever the tidying has got to.
    """
    loop, first_press_s = task.get_loop(), None

    def interrupt(*_: object) -> None:
        nonlocal first_press_s
        if first_press_s is None:
            first_press_s = time.monotonic()
            if not task.done():
                loop.call_soon_threadsafe(task.cancel)
        elif time.monotonic() - first_press_s > MAX_TIDYING_S:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.raise_signal(signal.SIGINT)

    before = signal.getsignal(signal.SIGINT)
    if before != signal.SIG_IGN:  # A shell's background job must go on ignoring it.
        signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
