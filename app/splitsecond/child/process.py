"""A child process as its parent sees it."""

import asyncio
import os
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from splitsecond.child.wire import ChildMessage, ParentMessage, decode_child_message, encode

MAX_MESSAGE_BYTES = 2**28
EXIT_TIMEOUT_S = 1

_DEFAULT_ENVIRONMENT = {
    # Without this, a crashing engine tries to attach a debugger before it exits.
    "GGML_NO_BACKTRACE": "1",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # See `worker/llama/model.py`.
}


class Child:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin
        assert process.stdout
        self.pid = process.pid
        self._process = process
        self._stdin = process.stdin
        self._stdout = process.stdout

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()

    def send(self, message: ParentMessage) -> None:
        self._stdin.write(encode(message))

    async def messages(self) -> AsyncIterator[ChildMessage]:
        """Yield the child's messages until it exits. Drop a last line that was cut short."""
        async for line in self._stdout:
            if line.endswith(b"\n"):
                yield decode_child_message(line)

    async def exit_reason(self) -> str:
        """Wait for the child to exit, and return the reason in a few words."""
        status = await self._process.wait()
        if status >= 0:
            return f"exit status {status}"
        if -status == signal.SIGKILL:
            return "killed, as happens when memory runs out"
        return signal.strsignal(-status) or f"signal {-status}"


@asynccontextmanager
async def spawn(
    module: str, argument: object, log: int | None = None, timeout_s: float = EXIT_TIMEOUT_S
) -> AsyncIterator[Child]:
    """Run `module` while the block lasts. Its stderr goes to the descriptor `log`, or to ours."""
    process = await asyncio.create_subprocess_exec(
        # With -P, a stray file in the working folder cannot shadow a module.
        *(sys.executable, "-P", "-m", module, encode(argument).decode()),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=log,
        limit=MAX_MESSAGE_BYTES,
        env=_DEFAULT_ENVIRONMENT | os.environ,
        # Ctrl+C is for the parent, which then ends the child.
        start_new_session=True,
    )
    try:
        yield Child(process)
    finally:
        await end(process, timeout_s)


async def end(process: asyncio.subprocess.Process, timeout_s: float) -> None:
    """Terminate a process, and kill it only after it has had time to remove partial files."""
    try:
        with suppress(ProcessLookupError, TimeoutError):
            process.terminate()
            await asyncio.wait_for(process.communicate(), timeout_s)
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate()
