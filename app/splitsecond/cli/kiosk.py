"""A booth's server and its full-screen window, each started again if it dies or stops answering."""

import asyncio
import logging
import os
import signal
import sys
import tempfile
import time
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import httpx2
import typer

from splitsecond.booth.config_file import read_config
from splitsecond.child.process import end
from splitsecond.cli.chromium import find_chromium
from splitsecond.cli.runner import run
from splitsecond.errors import PlainError
from splitsecond.settings import Settings
from splitsecond.web.server import listen, url_of

LOOK_S = 0.5
TIMEOUT_S = 30  # for a process that is alive, but silent
LAST_WORDS_S = 5

_WINDOW_FLAGS = (
    *("--kiosk", "--incognito", "--no-first-run", "--no-default-browser-check", "--noerrdialogs"),
    *("--disable-pinch", "--overscroll-history-navigation=0", "--disable-features=Translate"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--no-proxy-server", "--password-store=basic"),  # a keyring would ask to be unlocked
)

log = logging.getLogger(__name__)


PULSE_TIMEOUT_S = 2


class Pulse:
    def __init__(self, url: str) -> None:
        self.has_answered = False
        self.is_answering = asyncio.Event()
        self._url = f"{url}booth/pulse"
        self._stand_heard = self._server_missed = 0.0

    async def take(self) -> bool:
        """Whether the server answered."""
        try:
            async with httpx2.AsyncClient(trust_env=False, verify=False) as client:  # plain HTTP
                response = (await client.get(self._url, timeout=PULSE_TIMEOUT_S)).raise_for_status()
        except httpx2.HTTPError:
            self.is_answering.clear()
            self._server_missed = time.monotonic()
            return False
        if (silent_s := response.json()["stand_silent_s"]) is not None:
            self._stand_heard = time.monotonic() - silent_s
        self.has_answered = True
        self.is_answering.set()
        return True

    def has_heard_stand(self, since: float) -> bool:
        return self._stand_heard > since

    def stand_silence_s(self, since: float) -> float:
        """Time without a server to hear it is not the page's fault."""
        return time.monotonic() - max(since, self._stand_heard, self._server_missed)


async def run_kiosk(settings: Settings, server_flags: Sequence[str]) -> None:
    """Until a signal ends it. A mistake that shows at the first start ends it too."""
    from wakepy import keep  # The server imports this module, and has no use for wakepy.

    if not (browser := find_chromium()):
        raise PlainError("A kiosk needs Chromium or Chrome. Install it, or name it in CHROMIUM.")
    read_config(settings.booth_config)
    with listen(settings.server, is_booth=True) as listener:
        url, port = url_of(listener), listener.getsockname()[1]  # a restart must keep the port
    server = [sys.executable, "-P", "-m", "splitsecond", *server_flags]
    server += ["--booth", "--no-browser", "--port", str(port)]
    pulse = Pulse(url)
    with keep.presenting(on_fail=_cannot_keep_awake):
        log.info("The kiosk is at %s (Ctrl+C here to quit)", url)
        loop, signalled = asyncio.get_running_loop(), asyncio.Event()
        for ending in (signal.SIGINT, signal.SIGTERM):
            signal.signal(ending, lambda *_: loop.call_soon_threadsafe(signalled.set))
        jobs: list[asyncio.Task[object]] = [
            asyncio.create_task(_keep_server(server, pulse)),
            asyncio.create_task(_keep_window(browser, f"{url}booth", pulse)),
            asyncio.create_task(signalled.wait()),
        ]
        done, pending = await asyncio.wait(jobs, return_when=asyncio.FIRST_COMPLETED)
        for job in pending:
            job.cancel()
        await asyncio.wait(jobs)
        await done.pop()


async def _keep_server(command: Sequence[str], pulse: Pulse) -> None:
    while True:
        async with _running(command) as server:
            heard = time.monotonic()
            while server.returncode is None and time.monotonic() - heard < TIMEOUT_S:
                if await pulse.take():
                    heard = time.monotonic()
                await asyncio.sleep(LOOK_S)
        if not pulse.has_answered:
            raise PlainError("The booth's server did not start. Mend what it says above.")
        log.warning("The server has stopped, and is started again.")
        await asyncio.sleep(LOOK_S)


async def _keep_window(browser: str, url: str, pulse: Pulse) -> None:
    """A tab that has crashed, frozen or left the booth is no longer heard by the server."""
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    while True:
        await pulse.is_answering.wait()
        began = time.monotonic()
        with tempfile.TemporaryDirectory(
            prefix="splitsecond-", ignore_cleanup_errors=True
        ) as profile:
            command = [browser, *_WINDOW_FLAGS, *as_root, f"--user-data-dir={profile}", url]
            # A crash dump holds some of the page's memory, so it must go with the profile.
            env = os.environ | {"BREAKPAD_DUMP_LOCATION": profile}
            opening = _running(command, profile, env=env, stdout=DEVNULL, stderr=DEVNULL)
            async with opening as window:
                while window.returncode is None and pulse.stand_silence_s(began) < TIMEOUT_S:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(window.wait(), LOOK_S)
        if time.monotonic() - began > LAST_WORDS_S or pulse.has_heard_stand(began):
            log.warning("The window has closed or stopped, and is opened again.")
        else:
            log.warning("%s closed at once. Is there a display? Trying again.", browser)
            await asyncio.sleep(LAST_WORDS_S)


@asynccontextmanager
async def _running(command: Sequence[str], *folders: str, **options: Any) -> AsyncIterator[Process]:
    """The program ends with the block, or with this process. Its `folders` are then removed."""
    reaping = (sys.executable, "-P", "-m", "splitsecond.child.reaper", *folders)
    reaper = await asyncio.create_subprocess_exec(*reaping, stdin=PIPE, process_group=0)
    assert reaper.stdin
    async with AsyncExitStack() as stack:
        try:
            process = await asyncio.create_subprocess_exec(
                *command, stdin=DEVNULL, process_group=reaper.pid, **options
            )
            stack.push_async_callback(end, process, LAST_WORDS_S)  # The reaper may have died.
        except OSError as error:
            raise PlainError(f"Cannot start {command[0]}: {error.strerror}.") from error
        finally:
            stack.push_async_callback(reaper.wait)
            stack.callback(reaper.stdin.close)
        yield process


def _cannot_keep_awake(_result: object) -> None:
    log.warning("The system refused to stay awake. Turn off sleep and the screen lock by hand.")


def kiosk(command: typer.Context) -> None:
    """Run a booth in a full-screen window, and keep both alive. Takes the server's flags."""
    run(run_kiosk(command.obj, command.meta["server_flags"]))
