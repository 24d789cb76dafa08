"""Benchmarks of opening and searching a large history, and of what storing costs a reply."""

import asyncio
import random
import re
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

from benchmarks.bench import Bench
from benchmarks.results import REST_S, Result, interleave
from benchmarks.scripted import scripted_server
from harness import texts
from harness.client import chatting, get
from harness.fakes.paced_engine import MODEL
from harness.server import Server
from splitsecond.metrics.hardware import this_machine
from splitsecond.protocol.events import Emission, Event, Finished, Started
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.store.history import History, Restored
from splitsecond.store.opening import open_database
from splitsecond.store.records import ChatSettings, ConversationRecord, ReplyDelta, UserMessage

CHATS, TURNS, LONG_TURNS = 2_500, 20, 500  # A turn is two messages.
ANSWER_TOKENS = 200

_QUERIES = {
    "a rare word": f"{texts.WORDS[20_000]} ",
    "the commonest word": f"{texts.WORDS[0]} ",
    "three common words": " ".join(texts.WORDS[:3]) + " ",
    "a common phrase": f'"{texts.WORDS[0]} {texts.WORDS[1]}"',
    "the commonest word's start": texts.WORDS[0][:3],
}

# This times from the navigation's start until the socket's first snapshot is painted.
_TIME_OPENING = """window.opened = new Promise((resolve) => document.addEventListener(
    "htmx:ws:after:message:incoming",
    () => requestAnimationFrame(() => setTimeout(() => resolve(performance.now()))),
))"""


def history(bench: Bench) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        _fill(Path(folder), long_chats=bench.rounds)
        with scripted_server(folder) as server:
            yield Result(
                "Opening a chat of 1,000 messages", "ms", "≤", 300, _openings(bench, server)
            )
            arms = {name: partial(_search_ms, server, typed) for name, typed in _QUERIES.items()}
            samples = interleave(arms, bench.rounds, rest_s=0)
    medians = {name: statistics.median(times) for name, times in samples.items()}
    slowest = max(medians, key=lambda name: medians[name])
    detail = "; ".join(f"{name} {ms:.0f}" for name, ms in medians.items())
    yield Result("The slowest search of 100,000 messages", "ms", "≤", 100, samples[slowest], detail)


def storing(bench: Bench) -> Iterator[Result]:
    with scripted_server() as storing, scripted_server(stores=False) as control:
        arms = {"storing": partial(_delays_ms, storing), "control": partial(_delays_ms, control)}
        samples = interleave(arms, bench.rounds)
    pairs = list(zip(samples["storing"], samples["control"], strict=True))
    first = [ours[0] - theirs[0] for ours, theirs in pairs]
    later = [statistics.fmean(ours[1:]) - statistics.fmean(theirs[1:]) for ours, theirs in pairs]
    yield Result("Time that storing adds to the first token", "ms", "≤", 2, first)
    yield Result("The same for a later token", "ms", "≤", 0.1, later, "0.1 is the method's noise")


def _delays_ms(server: Server) -> list[float]:
    """Return how late each token reached the client. Each token has a frame to itself."""
    count = 41
    gap_ms = 50
    with chatting(server.url) as chat:
        time.sleep(REST_S)
        sent_s = time.perf_counter()
        chat.send(f"prose {count} {1000 // gap_ms}")
        start_ms = chat.finish()["metrics"]["ttft_ms"]
    shown = [(re.search(r'"tokens" data-value="(\d+)', f.html), f.arrived_s) for f in chat.frames]
    arrived_ms = [
        next(1000 * (at_s - sent_s) for found, at_s in shown if found and int(found[1]) > number)
        for number in range(count - 1)
    ]
    return [arrived_ms[0], *(ms - start_ms - n * gap_ms for n, ms in enumerate(arrived_ms) if n)]


def _openings(bench: Bench, server: Server) -> list[float]:
    """Time the opening of a different chat in each round, so that none is in memory."""
    with bench.browser.new_page() as page:
        page.add_init_script(_TIME_OPENING)
        page.goto(server.url, wait_until="networkidle")
        times = []
        for number in range(bench.rounds):
            time.sleep(REST_S)
            page.goto(f"{server.url}/c/long{number}", wait_until="commit")
            time.sleep(REST_S)
            times.append(page.evaluate("opened"))
            page.locator(f"#turn-long{number}-{LONG_TURNS - 1}").wait_for()
    return times


def _search_ms(server: Server, typed: str) -> float:
    response = get(f"{server.url}/parts/search?{urlencode({'q': typed})}").raise_for_status()
    if "<mark>" not in response.text:
        raise RuntimeError(f"nothing was found for {typed}")
    return 1000 * response.elapsed.total_seconds()


def _fill(folder: Path, long_chats: int) -> None:
    async def restore() -> None:
        with open_database(folder) as database:
            for number in range(CHATS):
                await History(database).restore(_chat(f"chat{number}", TURNS, ANSWER_TOKENS))
            for number in range(long_chats):
                await History(database).restore(_chat(f"long{number}", LONG_TURNS, 1))

    with ThreadPoolExecutor() as thread:  # Playwright's event loop occupies the main thread.
        thread.submit(asyncio.run, restore()).result()


def _chat(name: str, turns: int, tokens_per_emission: int) -> Restored:
    rng = random.Random(name)
    hardware = this_machine()
    at = datetime.now(UTC) - timedelta(days=rng.uniform(0, 900))
    stored = []
    parent = None
    for number in range(turns):
        asked = " ".join(texts.words(rng, 20))
        question = UserMessage(
            f"{name}-{number}", parent, at, asked, (), ChatSettings(), 0, hardware
        )
        tokens = texts.tokens("prose" if number % 4 else "code", ANSWER_TOKENS, rng.getrandbits(32))
        events: list[Event] = [Started(0, 1, 0, MODEL, SamplingParams())]
        for n in range(0, ANSWER_TOKENS, tokens_per_emission):
            text = "".join(tokens[n : n + tokens_per_emission])
            events.append(Emission((n + 1) * 10**7, text, tokens_per_emission))
        events.append(Finished(events[-1].at_ns, "stop"))
        stored.append((question, ReplyDelta(question.id, 0, events, (), "".join(tokens))))
        parent = question.id
    return ConversationRecord(name, name, at, ChatSettings(), parent), stored
