"""What a large history costs to open and search, and what storing costs a reply."""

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

from benchmarks import texts
from benchmarks.bench import Bench
from benchmarks.results import REST_S, Result, interleave
from benchmarks.scripted import MODEL, scripted_server
from harness.client import chatting, get
from harness.server import Server
from splitsecond.metrics.hardware import this_machine
from splitsecond.protocol.events import Emission, Event, Finished, Started
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.store.history import History, Restored
from splitsecond.store.opening import open_database
from splitsecond.store.records import ChatSettings, ConversationRecord, ReplyDelta, UserMessage

CHATS, TURNS, LONG_TURNS = 2_500, 20, 500  # a turn is two messages
ANSWER_TOKENS = 200

_QUERIES = {
    "a rare word": f"{texts.WORDS[20_000]} ",
    "the commonest word": f"{texts.WORDS[0]} ",
    "three common words": " ".join(texts.WORDS[:3]) + " ",
    "a common phrase": f'"{texts.WORDS[0]} {texts.WORDS[1]}"',
    "the commonest word's start": texts.WORDS[0][:3],
}

# From the navigation's start until the socket's snapshot, which follows the page, is painted.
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
    """When each token reached the client, less when it was due. Each has a frame to itself."""
    count, gap_ms = 41, 50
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
    """Another chat each time, so that none is in the server's memory."""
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

    with ThreadPoolExecutor() as thread:  # Playwright has an event loop running on this one
        thread.submit(asyncio.run, restore()).result()


def _chat(name: str, turns: int, tokens_an_emission: int) -> Restored:
    dice, hardware = random.Random(name), this_machine()
    at = datetime.now(UTC) - timedelta(days=dice.uniform(0, 900))
    stored, parent = [], None
    for number in range(turns):
        asked = " ".join(texts.words(dice, 20))
        question = UserMessage(
            f"{name}-{number}", parent, at, asked, (), ChatSettings(), 0, hardware
        )
        tokens = texts.tokens(
            "prose" if number % 4 else "code", ANSWER_TOKENS, dice.getrandbits(32)
        )
        events: list[Event] = [Started(0, 1, 0, MODEL, SamplingParams())]
        for n in range(0, ANSWER_TOKENS, tokens_an_emission):
            text = "".join(tokens[n : n + tokens_an_emission])
            events.append(Emission((n + 1) * 10**7, text, tokens_an_emission))
        events.append(Finished(events[-1].at_ns, "stop"))
        stored.append((question, ReplyDelta(question.id, 0, events, (), "".join(tokens))))
        parent = question.id
    return ConversationRecord(name, name, at, ChatSettings(), parent), stored
