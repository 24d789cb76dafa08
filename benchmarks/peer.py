"""Comparisons with llama-server that `lab versus` cannot make: a busy core, a restart, memory."""

import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

import httpx2
import orjson
import typer

from benchmarks.results import interleave
from harness import MODEL
from harness.client import chatting, get
from harness.server import COMMAND, environment, free_port, pull, serving, wait_for
from splitsecond.lab.experiments.workloads import REPLY_TOKENS
from splitsecond.lab.report import estimate, shown, times
from splitsecond.lab.texts import Texts
from splitsecond.metrics.intervals import paired_ratio, typical
from splitsecond.worker.tuning.cpus import usable_cores

CHAT_WORDS = 460  # This is about 550 tokens.
RETURNING = "What happened next?"
NOTICED_AFTER_S = 2


@dataclass(frozen=True)
class PeerSetup:
    binary: Path
    model: Path
    pairs: int

    @contextmanager
    def theirs(self) -> Iterator[tuple[str, int]]:
        """Run llama-server, and yield its URL and its process id."""
        port = free_port()
        url = f"http://127.0.0.1:{port}"
        flags = ["-m", self.model, "-t", usable_cores(), "-c", 8192, "--port", port]

        def is_ready() -> bool:
            with suppress(httpx2.TransportError):
                return get(f"{url}/health").is_success
            return False

        with _child(self.binary, *flags) as process:
            wait_for(is_ready)
            yield url, process


def busy(setup: PeerSetup) -> str:
    def rate(url: str, texts: Texts, **ours: object) -> float:
        arrivals = _arrivals(url, [texts.story_request()], REPLY_TOKENS, **ours)
        return (REPLY_TOKENS - 1) / (arrivals[-1] - arrivals[0])

    with (
        serving(setup.model) as server,
        setup.theirs() as (url, _),
        _child(sys.executable, "-c", "while True: pass"),
    ):
        time.sleep(NOTICED_AFTER_S)
        ours = partial(rate, server.url, Texts(random.Random(0)), speculation=False)
        return _ratio("tok/s", ours, partial(rate, url, Texts(random.Random(0))), setup.pairs)


def restart(setup: PeerSetup) -> str:
    """Time a return after a restart. Ours uses the page's socket: only saved chats reach disk."""
    texts = Texts(random.Random(0))
    chats: dict[str, list[str]] = {}

    def ours(folder: str) -> float:
        conversation = next(our_chats)
        with (
            serving(setup.model, "--data-dir", folder) as server,
            chatting(server.url, conversation) as chat,
        ):
            sent_s = time.perf_counter()
            chat.send(RETURNING, temperature=0, max_tokens=8, ignore_eos=True)
            return 1000 * (chat.until("decoding", "done").arrived_s - sent_s)

    def theirs() -> float:
        with setup.theirs() as (url, _):
            return 1000 * _arrivals(url, [*next(their_chats), RETURNING], 8)[0]

    with tempfile.TemporaryDirectory() as folder:
        with serving(setup.model, "--data-dir", folder) as server:
            for _ in range(setup.pairs):
                with chatting(server.url) as chat:
                    opening = texts.prompt(texts.words(CHAT_WORDS))
                    answer = chat.ask(opening, temperature=0, max_tokens=8)["text"]
                    chats[chat.conversation] = [opening, answer]
        our_chats, their_chats = iter(chats), iter(chats.values())
        return _ratio("ms", partial(ours, folder), theirs, setup.pairs)


def memory(setup: PeerSetup) -> str:
    """Compare the summed peak memory of each side's processes as the caches fill, on Linux."""
    with (
        serving(setup.model) as server,
        setup.theirs() as (url, process),
        tempfile.TemporaryDirectory() as folder,
    ):
        versus = [COMMAND, "lab", "versus", url, "--remote", server.url, "--data-dir", folder]
        lines = [""]
        for pairs in range(0, setup.pairs + 1, 2):
            if pairs:
                subprocess.run(
                    [*versus, "--pairs", "2"], env=environment(), check=True, capture_output=True
                )
            web, worker, theirs = map(_peak_mb, (server.process.pid, server.worker.pid, process))
            lines.append(
                f"after {pairs} pairs of every workload: ours {web:,.0f} + {worker:,.0f} MB, "
                f"theirs {theirs:,.0f} MB: {times((web + worker) / theirs)}"
            )
    return "\n  ".join(lines)


MEASURES = {measure.__name__: measure for measure in (busy, restart, memory)}


def main(
    llama_server: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    measures: Annotated[list[str] | None, typer.Argument(help=f"Of: {', '.join(MEASURES)}")] = None,
    pairs: Annotated[int, typer.Option(min=2)] = 16,
    model: str = MODEL,
) -> None:
    if unknown := set(measures or ()) - set(MEASURES):
        raise typer.BadParameter(f"no such measure: {', '.join(unknown)}")
    setup = PeerSetup(llama_server, pull(model, "q8_0"), pairs)
    for name in measures or MEASURES:
        typer.echo(f"{name}: {MEASURES[name](setup)}")


@contextmanager
def _child(*command: object) -> Iterator[int]:
    quiet = subprocess.DEVNULL
    with subprocess.Popen(list(map(str, command)), stdout=quiet, stderr=quiet) as process:
        try:
            yield process.pid
        finally:
            process.terminate()


def _arrivals(url: str, contents: list[str], tokens: int, **more: object) -> list[float]:
    """Return when each piece of text arrived, in seconds since the request was sent."""
    roles = ("user", "assistant")
    messages = [{"role": roles[n % 2], "content": text} for n, text in enumerate(contents)]
    body = {"messages": messages, "temperature": 0, "max_tokens": tokens, "ignore_eos": True}
    body |= more | {"stream": True}
    with httpx2.Client(base_url=url, trust_env=False, verify=False, timeout=120) as client:
        sent_s = time.perf_counter()
        with client.stream("POST", "/v1/chat/completions", json=body) as response:
            lines = response.raise_for_status().iter_lines()
            return [time.perf_counter() - sent_s for line in lines if _has_text(line)]


def _has_text(line: str) -> bool:
    choices = orjson.loads(line[5:])["choices"] if line.startswith("data: {") else []
    return any(choice["delta"].get("content") for choice in choices)


def _ratio(unit: str, ours: Callable[[], float], theirs: Callable[[], float], pairs: int) -> str:
    samples = interleave({"ours": ours, "theirs": theirs}, pairs)
    sides = [f"{side} {estimate(typical(own))} {unit}" for side, own in samples.items()]
    ratio = paired_ratio(list(zip(samples["ours"], samples["theirs"], strict=True)))
    return f"{', '.join(sides)}: {shown(ratio, times)}, in {pairs} pairs"


def _peak_mb(process: int) -> float:
    [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(kilobytes) * 1024 / 1e6


if __name__ == "__main__":
    typer.run(main)
