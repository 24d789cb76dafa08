"""Reading a file in a process of its own, which is ended if it takes too much.

A few bytes of a picture or a PDF can ask a decoder for minutes or gigabytes, and a thread could be
denied neither. `decoder.py` is the child's side.
"""

import asyncio
import signal
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import psutil

from splitsecond.errors import PlainError

WATCH_S = 0.02
MAX_READERS = 2  # of each kind, so that a slow PDF holds up no picture


@dataclass(frozen=True)
class Reader:
    module: str
    most_s: int
    most_mb: int
    advice: str  # for a file that needs more of either
    damaged: str  # for one that the module fails on without a reason

    async def read(self, data: bytes, *arguments: object) -> tuple[str, bytes]:
        """Wait for a turn, and give the module's remark and its result."""
        async with _slots(self.module, asyncio.get_running_loop()):
            return await self._run(data, arguments)

    async def _run(self, data: bytes, arguments: tuple[object, ...]) -> tuple[str, bytes]:
        pipe = asyncio.subprocess.PIPE
        command = (sys.executable, "-P", "-m", self.module, *map(str, (self.most_s, *arguments)))
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=pipe,
            stdout=pipe,
            stderr=asyncio.subprocess.DEVNULL,
            start_new_session=True,  # Or Ctrl+C would end it, and the file would seem damaged.
        )
        talking = asyncio.create_task(process.communicate(data))
        try:
            while not (await asyncio.wait([talking], timeout=WATCH_S))[0]:
                # Not an rlimit: macOS ignores it, and pypdf would skip text after a MemoryError.
                if _resident_mb(process.pid) > self.most_mb:
                    raise PlainError(f"needs over {self.most_mb:,} MB to read. {self.advice}")
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            output, _ = await talking
        if process.returncode == -signal.SIGALRM:
            raise PlainError(f"was still being read after {self.most_s} s. {self.advice}")
        remark, _, result = output.partition(b"\n")
        if process.returncode:
            raise PlainError(remark.decode() or self.damaged)
        return remark.decode(), result


@lru_cache
def _slots(_module: str, _loop: asyncio.AbstractEventLoop) -> asyncio.Semaphore:
    return asyncio.Semaphore(MAX_READERS)


def _resident_mb(pid: int) -> float:
    try:
        return psutil.Process(pid).memory_info().rss / 2**20
    except psutil.Error:  # it has just ended
        return 0
