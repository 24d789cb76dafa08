"""A child process as its parent sees it."""

import asyncio
import os
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from splitsecond.child.wire import ChildMessage, ParentMessage, decode_child_message, encode

MAX_REPORT_BYTES = 2**28
TIMEOUT_S = 1

_DEFAULTS = {
    "GGML_NO_BACKTRACE": "1",  # or a crashing engine tries to attach a debugger before it exits
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # see `worker/llama/huge_pages.py`
}


class Child:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin
        assert process.stdout
        self.pid = process.pid
        self._process = process
        self._commands = process.stdin
        self._reports = process.stdout

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()

    def send(self, order: ParentMessage) -> None:
        self._commands.write(encode(order))

    async def reports(self) -> AsyncIterator[ChildMessage]:
        """Ends when the child does. A line that its death cut short is dropped."""
        while (line := await self._reports.readline()).endswith(b"\n"):
            yield decode_child_message(line)

    async def fate(self) -> str:
        """Once its reports have ended: why, in a few words."""
        if (status := await self._process.wait()) >= 0:
            return f"exit status {status}"
        if -status == signal.SIGKILL:
            return "killed, as happens when memory runs out"
        return signal.strsignal(-status) or f"signal {-status}"


@asynccontextmanager
async def spawn(
    module: str, argument: object, log: int | None = None, timeout_s: float = TIMEOUT_S
) -> AsyncIterator[Child]:
    """Run `module` while the block lasts. Its stderr goes to the descriptor `log`, or to ours."""
    process = await asyncio.create_subprocess_exec(
        # -P: a stray file in the working folder must not shadow a module.
        *(sys.executable, "-P", "-m", module, encode(argument).decode()),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=log,
        limit=MAX_REPORT_BYTES,
        env=_DEFAULTS | os.environ,
        # Ctrl+C is for the parent, which then ends the child.
        start_new_session=True,
    )
    try:
        yield Child(process)
    finally:
        await end(process, timeout_s)


async def end(process: asyncio.subprocess.Process, timeout_s: float) -> None:
    """Ask first, so that it can remove what it half wrote."""
    try:
        with suppress(ProcessLookupError, TimeoutError):
            process.terminate()
            await asyncio.wait_for(process.communicate(), timeout_s)
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate()
