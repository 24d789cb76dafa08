"""Our server against llama-server, beside the targets: the lab, and what it cannot measure."""

import random
import shlex
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Annotated, Any

import httpx2
import orjson
import psutil
import typer

from benchmarks.results import REST_S, interleave
from harness import MODEL
from harness.client import chatting, get
from harness.server import COMMAND, Server, environment, free_port, pull, serving, wait_for
from splitsecond.lab.experiments.workloads import REPLY_TOKENS, WORKLOADS
from splitsecond.lab.report import number, shown, times
from splitsecond.lab.texts import Texts
from splitsecond.metrics.intervals import Interval, paired_ratio
from splitsecond.worker.tuning.cpus import usable_cores

CHAT_WORDS = 460  # This is about 550 tokens.
RETURNING = "What happened next?"
NOTICED_AFTER_S = 2
MEMORY_REPLY_TOKENS = 32

# These are targets for ours ÷ theirs, with llama-server at its defaults.
AT_LEAST = {
    "lone": 1,
    "copy": 1.5,
    "four": 1,
    "busy": 1.4,
    "json": 2.2,
    "deep": 1.3,
    "deep-idle": 1,
}
AT_MOST = {"stall": 0.1, "stop": 0.2, "restart": 0.2, "deep-edit": 0.7, "memory": 1.15}
AT_MOST |= dict.fromkeys(("fresh", "fresh-long", "follow-up", "return"), 1.05)


@dataclass(frozen=True)
class PeerSetup:
    binary: Path
    model: Path
    pairs: int
    our_flags: Sequence[str] = ()
    their_flags: Sequence[str] = ()

    def ours(self, *flags: str) -> AbstractContextManager[Server]:
        return serving(self.model, *self.our_flags, *flags)

    @contextmanager
    def theirs(self) -> Iterator[tuple[str, int]]:
        """Run llama-server, and yield its URL and its process id."""
        port = free_port()
        url = f"http://127.0.0.1:{port}"
        flags = ["-m", self.model, "-t", usable_cores(), "-c", 8192, *self.their_flags]

        def is_ready() -> bool:
            if process.poll() is not None:
                raise TimeoutError(f"llama-server never became ready:\n{log.read_text('utf-8')}")
            with suppress(httpx2.TransportError):
                return get(f"{url}/health").is_success
            return False

        with _child(self.binary, *flags, "--port", port) as (process, log):
            wait_for(is_ready, 600)
            yield url, process.pid


def versus(setup: PeerSetup, counts: dict[str, int], data_dir: Path) -> Iterator[str]:
    """Start both servers once, and run `lab versus` for each number of pairs."""
    groups = defaultdict(list)
    for name, pairs in counts.items():
        groups[pairs].append(name)
    with setup.theirs() as (url, _), setup.ours() as ours:
        for pairs, names in groups.items():
            choices = ["--pairs", pairs, "--workloads", ",".join(names)]
            run = _lab(data_dir, "versus", url, "--remote", ours.url, *choices)
            for key, found in run["workloads"].items():
                sides = found["ours"], found["theirs"]
                yield _line(key, found["unit"], sides, _ratio_in(found), found["pairs"])
            yield _summary(run)


def agent(setup: PeerSetup, data_dir: Path) -> Iterator[str]:
    with setup.theirs() as (url, _), setup.ours() as ours:
        run = _lab(data_dir, "agent", url, "--remote", ours.url, "--sessions", setup.pairs)
    for protocol, found in run["protocols"].items():
        if found.get("ratio"):
            sides = found["ours"], found["theirs"]
            waits = sides[0]["wait_ms"], sides[1]["wait_ms"]
            yield _line(f"agent {protocol}", "ms", waits, _ratio_in(found), setup.pairs)
            for key in ("reused", "worst_round", "read_tokens"):
                yield f"  {key}: {' against '.join(number(side[key]) for side in sides)}"
    yield _summary(run)


def _lab(data_dir: Path, *arguments: object) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "run.json")
        command = map(str, (COMMAND, "lab", *arguments, "--data-dir", data_dir, "--json", results))
        lab = subprocess.run(
            list(command), env=environment(), capture_output=True, text=True, check=False
        )
        if lab.returncode:
            raise RuntimeError(lab.stderr)
        return orjson.loads(results.read_bytes())


def _ratio_in(found: Any) -> Interval | None:
    return Interval(found["ratio"], found["ratio_interval"]) if found["ratio"] else None


def _summary(run: Any) -> str:
    return f"  Run {run['id']} took {run['took_s']:.0f} s. {' '.join(run['findings'])}"


def busy(setup: PeerSetup) -> str:
    def rate(url: str, texts: Texts, **ours: object) -> float:
        arrivals = _arrivals(url, [texts.story_request()], REPLY_TOKENS, **ours)
        return (REPLY_TOKENS - 1) / (arrivals[-1] - arrivals[0])

    with (
        setup.ours() as server,
        setup.theirs() as (url, _),
        _child(sys.executable, "-c", "while True: pass"),
    ):
        time.sleep(NOTICED_AFTER_S)
        ours = partial(rate, server.url, Texts(random.Random(0)), speculation=False)
        theirs = partial(rate, url, Texts(random.Random(0)))
        return _compare("busy", "tok/s", ours, theirs, setup.pairs)


def restart(setup: PeerSetup) -> str:
    """Time a return after a restart. Ours uses the page's socket: only saved chats reach disk."""
    texts = Texts(random.Random(0))
    chats: dict[str, list[str]] = {}

    def ours(folder: str) -> float:
        conversation = next(our_chats)
        with setup.ours("--data-dir", folder) as server, chatting(server.url, conversation) as chat:
            sent_s = time.perf_counter()
            chat.send(RETURNING, temperature=0, max_tokens=8, ignore_eos=True)
            return 1000 * (chat.until("decoding", "done").arrived_s - sent_s)

    def theirs() -> float:
        with setup.theirs() as (url, _):
            return 1000 * _arrivals(url, [*next(their_chats), RETURNING], 8)[0]

    with tempfile.TemporaryDirectory() as folder:
        with setup.ours("--data-dir", folder) as server:
            for _ in range(setup.pairs):
                with chatting(server.url) as chat:
                    opening = texts.prompt(texts.words(CHAT_WORDS))
                    answer = chat.ask(opening, temperature=0, max_tokens=8)["text"]
                    chats[chat.conversation] = [opening, answer]
        our_chats, their_chats = iter(chats), iter(chats.values())
        return _compare("restart", "ms", partial(ours, folder), theirs, setup.pairs)


def memory(setup: PeerSetup) -> str:
    """Compare the proportional set size of all processes after a first reply, on Linux.

    Only one server runs at a time, or the two would divide the pages of a mapped model.
    """
    prompt = Texts(random.Random(0)).story_request()
    our_sizes: list[list[float]] = []

    def sizes_mb(url: str, pid: int) -> list[float]:
        _arrivals(url, [prompt], MEMORY_REPLY_TOKENS)
        time.sleep(REST_S)
        parent = psutil.Process(pid)
        processes = (parent, *parent.children(recursive=True))
        return [process.memory_full_info().pss / 1e6 for process in processes]

    def ours() -> float:
        with setup.ours() as server:
            our_sizes.append(sizes_mb(server.url, server.process.pid))
        return sum(our_sizes[-1])

    def theirs() -> float:
        with setup.theirs() as (url, pid):
            return sum(sizes_mb(url, pid))

    line = _compare("memory", "MB", ours, theirs, setup.pairs)
    return f"{line}\n  Our processes, web first: {' + '.join(map(number, our_sizes[-1]))} MB."


MEASURES = {measure.__name__: measure for measure in (memory, busy, restart)}
NAMES = (*WORKLOADS, "agent", *MEASURES)


def main(
    llama_server: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    measures: Annotated[
        list[str] | None, typer.Argument(help=f"NAME or NAME=PAIRS, of: {', '.join(NAMES)}.")
    ] = None,
    pairs: Annotated[int, typer.Option(help="An even number.")] = 16,
    model: str = MODEL,
    quant: str = "q8_0",
    our_flags: Annotated[str, typer.Option(help="More flags for our server.")] = "",
    their_flags: Annotated[str, typer.Option(help="More flags for llama-server.")] = "",
    data_dir: Annotated[Path | None, typer.Option(help="Keep the lab's runs there.")] = None,
) -> None:
    counts = dict(_parse_measure(text, pairs) for text in measures or NAMES)
    setup = PeerSetup(
        llama_server, pull(model, quant), pairs, shlex.split(our_flags), shlex.split(their_flags)
    )
    flags = f"ours with {our_flags or 'defaults'} ÷ llama-server with {their_flags or 'defaults'}"
    typer.echo(f"{setup.model.name}: {flags}")
    with tempfile.TemporaryDirectory() as folder:
        data_dir = data_dir or Path(folder)
        if workloads := {name: count for name, count in counts.items() if name in WORKLOADS}:
            for line in versus(setup, workloads, data_dir):
                typer.echo(line)
        if "agent" in counts:
            for line in agent(replace(setup, pairs=counts["agent"]), data_dir):
                typer.echo(line)
    for name, measure in MEASURES.items():
        if name in counts:
            typer.echo(measure(replace(setup, pairs=counts[name])))


def _parse_measure(text: str, default_pairs: int) -> tuple[str, int]:
    name, _, count = text.partition("=")
    count = count or str(default_pairs)
    if name not in NAMES:
        raise typer.BadParameter(f"no such measure: {name}")
    if not count.isdecimal() or int(count) < 2 or int(count) % 2:
        raise typer.BadParameter(f"{name} needs an even number of pairs, not {count}")
    return name, int(count)


@contextmanager
def _child(*command: object) -> Iterator[tuple[subprocess.Popen[bytes], Path]]:
    """Run a program until the block ends. Yield it and the path of its log."""
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(list(map(str, command)), stdout=log, stderr=log) as process,
    ):
        try:
            yield process, Path(log.name)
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


def _compare(
    key: str, unit: str, ours: Callable[[], float], theirs: Callable[[], float], pairs: int
) -> str:
    samples = interleave({"ours": ours, "theirs": theirs}, pairs)
    sides = geometric_mean(samples["ours"]), geometric_mean(samples["theirs"])
    ratio = paired_ratio(list(zip(samples["ours"], samples["theirs"], strict=True)))
    return _line(key, unit, sides, ratio, pairs)


def _line(
    key: str, unit: str, sides: tuple[float, float], ratio: Interval | None, pairs: int
) -> str:
    ours, theirs = map(number, sides)
    detail = f"{ours} against {theirs} {unit} in {pairs} pairs"
    return f"{key:<17}{shown(ratio, times):<25}{_against_target(key, ratio):<36}{detail}"


def _against_target(key: str, ratio: Interval | None) -> str:
    target = AT_LEAST.get(key) or AT_MOST.get(key)
    if not (target and ratio):
        return ""
    bound, holds = ("≥", ratio.value >= target) if key in AT_LEAST else ("≤", ratio.value <= target)
    doubt = "" if ratio.excludes(target) else ", within noise"
    return f"target {bound} {target}: {'met' if holds else 'missed'}{doubt}"


if __name__ == "__main__":
    typer.run(main)
