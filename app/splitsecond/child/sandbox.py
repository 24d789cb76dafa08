"""The sandbox: a child process that runs untrusted input within limits on time and memory.

A small picture, PDF, chat template or grammar can take minutes or gigabytes, and a thread cannot
be stopped. Time is processor time, so neither a busy machine nor a suspension counts against it.
The parent checks resident memory, because macOS ignores a process's own memory limit.
"""

import asyncio
import marshal
import os
import select
import signal
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache
from threading import Event
from typing import Any, Literal

import psutil

from splitsecond.child.sandboxed import OUT_OF_MEMORY_STATUS
from splitsecond.errors import PlainError

CHECK_INTERVAL_S = 0.02
MAX_STALL_S = 10  # A child that uses no processor time for this long is taken to be stuck.
MAX_CHILDREN = 2  # The limit is for each module, so that a slow PDF holds up no picture.

_Cause = Literal["time", "memory", "stall", "crash"]
_CAUSES: dict[int, _Cause] = {-signal.SIGPROF: "time", OUT_OF_MEMORY_STATUS: "memory"}


@dataclass(frozen=True)
class SandboxLimits:
    cpu_s: float
    memory_mb: int


# The worker and the settings check share these, so that they refuse the same grammars.
GRAMMAR_LIMITS = SandboxLimits(cpu_s=2, memory_mb=1024)


class SandboxError(Exception):
    """The child ended without replying."""

    def __init__(self, cause: _Cause) -> None:
        super().__init__(cause)
        self.cause = cause


class Sandbox:
    """A child whose module calls `sandboxed.serve`. It lives until it is closed or collected."""

    def __init__(self, module: str, stderr: int | None = subprocess.DEVNULL) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            process_group=0,  # Otherwise Ctrl+C would end it, and the input would be blamed.
        )
        assert self._process.stdin
        os.set_blocking(self._process.stdin.fileno(), False)
        self.close = weakref.finalize(self, _close, self._process)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call(self, limits: SandboxLimits, *arguments: Any, cancelled: Event | None = None) -> Any:
        """Return the child's result, or raise its `PlainError`, or raise `SandboxError`."""
        process = self._process
        assert process.stdout
        request = marshal.dumps((limits.cpu_s, limits.memory_mb, arguments))
        try:
            self._send(request, limits, cancelled)
            self._wait(process.stdout.fileno(), select.POLLIN, limits, cancelled)
            result, refusal = marshal.load(process.stdout)
        except (EOFError, OSError, psutil.Error) as error:
            self.close()
            raise SandboxError(_CAUSES.get(process.returncode, "crash")) from error
        if refusal is not None:
            raise PlainError(refusal)
        return result

    def _send(self, request: bytes, limits: SandboxLimits, cancelled: Event | None) -> None:
        assert self._process.stdin
        pipe = self._process.stdin.fileno()
        unsent = memoryview(request)
        while unsent:
            self._wait(pipe, select.POLLOUT, limits, cancelled)
            unsent = unsent[os.write(pipe, unsent) :]

    def _wait(self, pipe: int, event: int, limits: SandboxLimits, cancelled: Event | None) -> None:
        """Wait for the pipe. End the child if it outgrows its memory, stalls or is cancelled."""
        poller = select.poll()
        poller.register(pipe, event)
        last_cpu_times = None
        stalled_s = 0.0
        while not poller.poll(1000 * CHECK_INTERVAL_S):
            child = psutil.Process(self._process.pid)
            cpu_times = child.cpu_times()
            # Checks are counted instead of timed, so that a suspension adds only one.
            stalled_s = stalled_s + CHECK_INTERVAL_S if cpu_times == last_cpu_times else 0
            last_cpu_times = cpu_times
            is_too_large = child.memory_info().rss > limits.memory_mb * 2**20
            if is_too_large or stalled_s > MAX_STALL_S or (cancelled and cancelled.is_set()):
                self.close()
                raise SandboxError("memory" if is_too_large else "stall")


async def call_in_sandbox(module: str, limits: SandboxLimits, *arguments: object) -> Any:
    """Make one call in a new child, once `MAX_CHILDREN` allows. Cancelling this ends the child."""
    cancelled = Event()

    def call() -> Any:
        with closing(Sandbox(module)) as sandbox:
            return sandbox.call(limits, *arguments, cancelled=cancelled)

    try:
        return await asyncio.wrap_future(_threads_for(module).submit(call))
    finally:
        cancelled.set()


@dataclass(frozen=True)
class SandboxedFileReader:
    """A sandboxed module that reads files. Its errors are worded to follow the file's name."""

    module: str
    limits: SandboxLimits
    over_limit_advice: str
    crash_reason: str

    async def read(self, *arguments: object) -> Any:
        try:
            return await call_in_sandbox(self.module, self.limits, *arguments)
        except SandboxError as error:
            advice = self.over_limit_advice
            reasons = {
                "time": f"was still being read after {self.limits.cpu_s} s. {advice}",
                "memory": f"needs over {self.limits.memory_mb:,} MB to read. {advice}",
                "stall": "could not be read just now. Try again.",
                "crash": self.crash_reason,
            }
            raise PlainError(reasons[error.cause]) from error


@cache
def _threads_for(_module: str) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_CHILDREN)


def _close(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:  # Leaving the block closes the pipes and waits.
        process.kill()
