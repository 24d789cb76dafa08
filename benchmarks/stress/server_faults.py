"""Stress cases that kill the server, fill its disk, damage its cache or move its clock."""

import itertools
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
from huggingface_hub.constants import HF_HUB_CACHE
from websockets.exceptions import ConnectionClosed

from benchmarks.scripted import scripted_server
from benchmarks.stress.case import Finding, require, within
from benchmarks.stress.promises import require_next_works, require_sound, sound_end
from harness import MODEL
from harness.client import Chat, chatting, fetch_trace, get
from harness.server import COMMAND, Server, environment, has_ended, running, serving, wait_for
from splitsecond.protocol.state_files import state_folder, state_path
from splitsecond.store.opening import DATABASE_NAME

OLDEST_DATABASE = Path(__file__).parents[2] / "tests/formats/1" / DATABASE_NAME
KILLS = 6

# The system kills this program in the middle of whichever write takes a file past the size.
_OPEN_UNTIL_KILLED = """
import pathlib, resource, signal, sys
from splitsecond.store.opening import open_database
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]),) * 2)
with open_database(pathlib.Path(sys.argv[1])):
    pass
"""


# This library shifts the wall clock of one program and its children, and not the machine's.
_SHIM = """
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

extern "C" int clock_gettime(clockid_t clock, timespec *now) noexcept {
    struct stat file;
    int failed = syscall(SYS_clock_gettime, clock, now);
    if (clock == CLOCK_REALTIME && !stat(getenv("CLOCK_SHIFT_FILE"), &file))
        now->tv_sec += file.st_mtime;
    return failed;
}
"""


def _shifting_clock(folder: Path) -> tuple[dict[str, str], Callable[[int], None]]:
    """Return a program's environment, and a function that shifts its clock by some seconds."""
    library, shift_file = folder / "clock.so", folder / "shift"
    build = ["c++", "-shared", "-fPIC", "-x", "c++", "-", "-o", str(library)]
    subprocess.run(build, input=_SHIM, text=True, check=True)

    def shift(seconds: int) -> None:
        shift_file.touch()
        os.utime(shift_file, (seconds, seconds))

    return {"LD_PRELOAD": str(library), "CLOCK_SHIFT_FILE": str(shift_file)}, shift


def killed_while_writing(model: Path, folder: Path) -> Iterator[Finding]:
    rng = random.Random(0)
    accepted: dict[str, str] = {}
    for _ in range(KILLS):
        with scripted_server(folder) as server, ExitStack() as stack:
            chats = [stack.enter_context(chatting(server.url)) for _ in range(8)]
            for chat in chats:
                chat.send(f"prose {rng.randint(20, 2000)} 2000")
            chats[0].receipt("accepted")
            time.sleep(rng.choice([0, 0.002, 0.1, 0.4]))
            server.process.kill()
            accepted |= {chat.reply_id: chat.conversation for chat in chats if _was_accepted(chat)}
    with scripted_server(folder) as server:
        for reply, conversation in accepted.items():
            require_sound(fetch_trace(server.url, reply))
            require(reply in get(f"{server.url}/c/{conversation}").text, "a message is not shown")
    yield Finding(
        f"Killed {KILLS} times as it wrote", f"all {len(accepted)} accepted messages kept"
    )


def killed_while_migrating(model: Path, folder: Path) -> Iterator[Finding]:
    for what, before in (("A new history", None), ("The oldest format", OLDEST_DATABASE)):
        undisturbed = _export_from(_folder_with(before, folder / what))
        for kills in itertools.count():
            data = _folder_with(before, folder / f"{what} {kills}")
            if not open_until_killed(data, size=512 + 20_000 * kills):
                break
            require(_export_from(data) == undisturbed, "the history changed")
        require(kills, "it was never killed")
        yield Finding(f"{what}: killed in migration", f"opened whole after each of {kills} places")


def killed_while_pulling(model: Path, folder: Path) -> Iterator[Finding]:
    """Kill a pull that converts a model from the hub's cache, so that nothing is downloaded."""
    downloads = Path(HF_HUB_CACHE, f"models--{MODEL.replace('/', '--')}")
    source = next(downloads.glob("snapshots/*/model.safetensors")).parent
    command = [COMMAND, "--model", str(source), "--port", "0", "--no-browser"]
    models = folder / "models"
    command += ["--models-dir", str(models)]

    def files() -> list[Path]:
        return [
            path for path in models.rglob("*") if path.is_file() and path.stat().st_size > 2**20
        ]

    env = environment(SPLITSECOND_DATA_DIR=str(folder))
    with subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL) as first:
        try:
            wait_for(files)
            children = psutil.Process(first.pid).children()
        finally:
            first.kill()
    require(children, "the pull was over too soon")
    wait_for(lambda: all(map(has_ended, children)), 10)
    with running(command) as server:
        require_next_works(server.url)
    require(all(path.suffix == ".gguf" for path in files()), files())
    yield Finding("Killed in a pull", "its child ended, and the next start left nothing half made")


def full_disk(model: Path, folder: Path) -> Iterator[Finding]:
    flags = ("--data-dir", str(folder), "--cache-memory", "0")
    with serving(model, *flags) as server, chatting(server.url) as chat:
        chat.send("Hi", max_tokens=60, ignore_eos=True)
        chat.receipt("accepted")
        _limit_files(server, 0)
        end = sound_end(chat)
        require(end == "done", end)
        kept = chat.reply_id
        chat.send("And now?", max_tokens=2)
        refusal = sound_end(chat)
        require("full" in refusal, refusal)
        _limit_files(server, psutil.RLIM_INFINITY)
        require_next_works(server.url)
    with serving(model, *flags) as server:
        require(require_sound(fetch_trace(server.url, kept)) == "done", "the reply was not saved")
    yield Finding("A full disk", f"the running reply was saved later. The next was {refusal}")


def damaged_state(model: Path, folder: Path) -> Iterator[Finding]:
    rng = random.Random(0)
    flags = ("--data-dir", str(folder))
    damages: dict[str, Callable[[bytes], bytes]] = {
        "none": lambda data: data,
        "emptied": lambda data: b"",
        "cut short": lambda data: data[: len(data) // 2],
        "overwritten": lambda data: data[:9000] + rng.randbytes(100) + data[9100:],
    }
    with serving(model, *flags) as server:
        for index, name in enumerate(damages):
            with chatting(server.url, f"chat{index}") as chat:
                chat.ask(f"{name}: " + "a few words " * 30, max_tokens=4, ignore_eos=True)
    for index, damage in enumerate(damages.values()):
        [path] = state_folder(folder).glob(state_path(folder, f"chat{index}", "*").name)
        path.write_bytes(damage(path.read_bytes()))
    with serving(model, *flags) as server:
        for index, name in enumerate(damages):
            with chatting(server.url, f"chat{index}") as chat:
                trace = chat.ask("Go on.", max_tokens=4)
            require(require_sound(trace) == "done", trace["state"])
            reused = trace["metrics"]["reused_tokens"]
            require((reused > 90) == (name == "none"), f"{name}: {reused} tokens were reused")
            yield Finding(f"Parked state, damage: {name}", f"done, reusing {reused} tokens")


def changed_clock(model: Path, folder: Path) -> Iterator[Finding]:
    command = [COMMAND, "--model", str(model), "--port", "0", "--no-browser"]
    env, shift = _shifting_clock(folder)
    with running(command, env) as server, chatting(server.url) as chat:
        for days in (-400, 400):
            started_s = time.perf_counter()
            chat.send("Hi", max_tokens=40, ignore_eos=True, speculation=False)
            chat.until("decoding")
            shift(days * 86_400)
            end = sound_end(chat)
            require(end == "done", end)
            total_ms = fetch_trace(server.url, chat.reply_id)["metrics"]["total_ms"]
            require(total_ms <= 1000 * (time.perf_counter() - started_s), total_ms)
            created = get(f"{server.url}/v1/models").json()["data"][0]["created"]
            require(round((created - time.time()) / 86_400) == days, "the clock did not move")
            require_next_works(server.url)
            yield Finding(f"The clock moves {days:+} days", "no figure moves with it")


def terminated(model: Path, folder: Path) -> Iterator[Finding]:
    flags = ("--data-dir", str(folder))
    for is_frozen in (False, True):
        with serving(model, *flags) as server, ExitStack() as stack:
            decoding, prefilling = (stack.enter_context(chatting(server.url)) for _ in range(2))
            decoding.send("Hi", ignore_eos=True)
            decoding.until("decoding")
            prefilling.send("a few words " * 1500)
            prefilling.receipt("accepted")
            uploading = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            uploading.sendall(
                b"POST /import HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n"
            )
            worker = server.worker
            if is_frozen:
                worker.suspend()
            started_s = time.perf_counter()
            server.process.terminate()
            status = server.process.wait(30)
            took_s = time.perf_counter() - started_s
            log = server.log.read_text()
        require(status == 0 and "Traceback" not in log and has_ended(worker), (status, log))
        with scripted_server(folder) as server:
            for chat in (decoding, prefilling):
                end = require_sound(fetch_trace(server.url, chat.reply_id))
                require("shut down" in end, end)
        yield within(f"SIGTERM, {'frozen' if is_frozen else 'busy'} worker", took_s, 5, "s")


def open_until_killed(folder: Path, size: int) -> bool:
    """Open the history in a child whose files may not pass `size`. Return whether it was killed."""
    command = [sys.executable, "-c", _OPEN_UNTIL_KILLED, str(folder), str(size)]
    return subprocess.run(command, check=False).returncode == -signal.SIGXFSZ


def _folder_with(database: Path | None, folder: Path) -> Path:
    folder.mkdir()
    if database:
        shutil.copy(database, folder)
    return folder


def _export_from(folder: Path) -> bytes:
    with scripted_server(folder) as server:
        return get(f"{server.url}/export.json").raise_for_status().content


def _was_accepted(chat: Chat) -> bool:
    with suppress(ConnectionClosed):
        while True:
            chat.receive()
    return any("accepted" in frame.fields for frame in chat.frames)


def _limit_files(server: Server, size: int) -> None:
    """Make every write past `size` fail, as on a full disk. Unlike a mount, this needs no root."""
    for process in (server.process, server.worker):
        process.rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))
