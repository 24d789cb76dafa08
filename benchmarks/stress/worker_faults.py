"""Stress cases that kill, freeze or starve the worker in each phase of a request."""

import re
import signal
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil

from benchmarks.stress.case import Case, Finding, require
from benchmarks.stress.promises import require_next_works, sound_end
from harness.client import Chat, chatting, get
from harness.server import Server, serving, wait_for
from splitsecond.engines.local.restart_policy import ATTENDED

SHORT = {"max_tokens": 40, "ignore_eos": True}

# A phase brings a chat's reply to that point, yields while the fault is injected, and goes on.
Phase = Callable[[Server, Chat], AbstractContextManager[None]]
Fault = Callable[[psutil.Process], AbstractContextManager[None]]


@contextmanager
def _idle(server: Server, chat: Chat) -> Iterator[None]:
    yield
    chat.send("Hi", **SHORT)


@contextmanager
def _loading(server: Server, chat: Chat) -> Iterator[None]:
    old = server.worker
    old.kill()
    wait_for(lambda: server.process.children() not in ([], [old]))
    chat.send("Hi", **SHORT)
    chat.until("queued")
    yield


@contextmanager
def _tokenizing(server: Server, chat: Chat) -> Iterator[None]:
    chat.send("a few words " * 80_000)
    chat.until("queued")
    time.sleep(0.1)
    yield


@contextmanager
def _in_line(server: Server, chat: Chat) -> Iterator[None]:
    """Queue behind a seeded reply with no limit, which takes all the room for seeded replies."""
    with chatting(server.url) as ahead:
        ahead.send("Hi", seed=1, ignore_eos=True)
        ahead.until("decoding")
        chat.send("Hi", seed=1, **SHORT)
        while "number 1 in line" not in chat.receive().html:
            pass
        yield
        ahead.stop()
        sound_end(ahead)


@contextmanager
def _prefill(server: Server, chat: Chat) -> Iterator[None]:
    chat.send("a few words " * 150, reuse=False, **SHORT)
    chat.until("prefill")
    yield


@contextmanager
def _decoding(server: Server, chat: Chat) -> Iterator[None]:
    chat.send("Hi", max_tokens=100, ignore_eos=True, speculation=False)
    chat.until("decoding")
    yield


@contextmanager
def _kill(worker: psutil.Process) -> Iterator[None]:
    worker.kill()
    yield


@contextmanager
def _freeze(worker: psutil.Process) -> Iterator[None]:
    worker.suspend()
    yield


@contextmanager
def _starve_of_time(worker: psutil.Process, for_s: float = 1) -> Iterator[None]:
    """Let the worker run for only a twentieth of the time."""
    for _ in range(round(5 * for_s)):
        worker.suspend()
        time.sleep(0.19)
        worker.resume()
        time.sleep(0.01)
    yield


@contextmanager
def _starve_of_memory(worker: psutil.Process) -> Iterator[None]:
    usual = worker.rlimit(psutil.RLIMIT_AS)
    worker.rlimit(psutil.RLIMIT_AS, (worker.memory_info().vms, usual[1]))
    yield
    with suppress(psutil.NoSuchProcess):
        worker.rlimit(psutil.RLIMIT_AS, usual)


PHASES: dict[str, Phase] = {
    "idle": _idle,
    "loading": _loading,
    "tokenising": _tokenizing,
    "in line": _in_line,
    "prefill": _prefill,
    "decoding": _decoding,
}


def _inject(server: Server, phase: Phase, fault: Fault) -> str:
    with chatting(server.url) as chat, ExitStack() as lasting:
        with phase(server, chat):
            lasting.enter_context(fault(server.worker))
        end = sound_end(chat)
    require_next_works(server.url)
    return end


def _in_each_phase(verb: str, fault: Fault, unharmed: Collection[str]) -> Case:
    """Build a case that injects a fault in each phase. Replies must survive `unharmed` phases."""

    def case(model: Path, folder: Path) -> Iterator[Finding]:
        with serving(model) as server:
            for name, phase in PHASES.items():
                end = _inject(server, phase, fault)
                require(end == "done" or name not in unharmed, f"{name}: {end}")
                yield Finding(f"{verb}: {name}", end)

    return case


killed_worker = _in_each_phase("Killed", _kill, ["idle", "in line"])
frozen_worker = _in_each_phase("Frozen", _freeze, PHASES.keys() - {"tokenising"})
slowed_worker = _in_each_phase("Short of time", _starve_of_time, PHASES.keys() - {"tokenising"})
cramped_worker = _in_each_phase("Short of memory", _starve_of_memory, [])


def crawling_worker(model: Path, folder: Path) -> Iterator[Finding]:
    """Check that a very slow worker is not taken for a frozen one."""
    for_s = ATTENDED.frozen_after_s + 3
    with serving(model) as server:
        end = _inject(server, _prefill, partial(_starve_of_time, for_s=for_s))
    require(end == "done", end)
    yield Finding(f"Short of time for {for_s:g} s", end)


def crash_loop(model: Path, folder: Path) -> Iterator[Finding]:
    with serving(model) as server:
        for _ in range(4):
            wait_for(lambda: get(f"{server.url}/health").is_success)
            server.worker.send_signal(signal.SIGSEGV)
            wait_for(lambda: not get(f"{server.url}/health").is_success)
        page, log = get(server.url).text, server.log.read_text()
        require_next_works(server.url)
    pauses = re.findall(r"Trying again in (\d+) s", log)
    require(pauses == ["1", "2", "4"], log)
    require("Segmentation fault" in page and "4 in a row" in page, "the page does not say why")
    yield Finding("Four crashes in a row", f"paused {', '.join(pauses)} s, and the page says why")
