"""Benchmarks of read-ahead, speculative decoding and the cache, against a server without each."""

import os
import random
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO
from unittest.mock import patch

import llama_cpp

from benchmarks.bench import Bench, ask_on_page
from benchmarks.results import Result, interleave
from harness.client import chatting
from splitsecond.child.wire import ChildMessage, Launch, Submit, encode
from splitsecond.lab.texts import Texts
from splitsecond.protocol.quantities import system_clock
from splitsecond.protocol.request import Message, Request
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.settings import EngineSettings
from splitsecond.worker.builder import WorkerBuilder
from splitsecond.worker.prompt.preprocess_pool import at_once

CHAT_WORDS, TYPED_WORDS, RESTED_S = 880, 60, 1.5
CHATS_TO_FILL = 140  # This is more than the cache keeps track of.


def read_ahead(bench: Bench) -> Iterator[Result]:
    texts = Texts(random.Random(0))
    opening, sizes = texts.prompt(texts.words(CHAT_WORDS)), []

    def on_screen_ms(rest_s: float) -> float:
        with chatting(bench.server.url) as chat:
            chat.change(action="configure", options={"max_tokens": 8})
            sizes.append(chat.ask(opening)["metrics"]["prompt_tokens"])
        with bench.browser.new_page() as page:
            page.goto(f"{bench.server.url}/c/{chat.conversation}", wait_until="networkidle")
            typed = " ".join(texts.words(TYPED_WORDS))
            return float(ask_on_page(bench.server, page, typed, rest_s)["metrics"]["on_screen_ms"])

    arms = {"rested": partial(on_screen_ms, RESTED_S), "at once": partial(on_screen_ms, 0)}
    samples = interleave(arms, bench.rounds)
    ratios = [rested / sent for rested, sent in zip(*samples.values(), strict=True)]
    times = ", ".join(f"{name} {statistics.median(ms):.0f}" for name, ms in samples.items())
    detail = f"{times} ms, after {sizes[0]} tokens"
    yield Result(
        "Enter to painted text, rested against sent at once", "×", "≤", 0.25, ratios, detail
    )


def drafts(bench: Bench) -> Iterator[Result]:
    texts, replies = Texts(random.Random(0)), []
    for _ in range(bench.rounds):
        with chatting(bench.server.url) as chat:
            replies.append(chat.ask(texts.story_request(), max_tokens=192)["metrics"])
    tried = [reply["speculation"] for reply in replies]
    wasted = [drafted["wasted_ms"] if drafted else 0 for drafted in tried]
    share = 100 * sum(wasted) / sum(reply["decode_ms"] for reply in replies)
    worst = max(100 * ms / reply["decode_ms"] for ms, reply in zip(wasted, replies, strict=True))
    detail = f"{sum(map(bool, tried))} of {len(replies)} stories had drafts; the worst {worst:.1f}%"
    yield Result("Decoding time spent on rejected drafts", "%", "≤", 3, [share], detail)


def miss(bench: Bench) -> Iterator[Result]:
    texts = Texts(random.Random(1))

    def fresh(words: int) -> dict[str, Any]:
        with chatting(bench.server.url) as chat:
            return dict(chat.ask(texts.prompt(texts.words(words)), max_tokens=1)["metrics"])

    for _ in range(CHATS_TO_FILL):
        fresh(0)
    misses = [fresh(TYPED_WORDS) for _ in range(bench.rounds)]
    parking_ms = statistics.median(figures["after_ms"]["parking"] for figures in misses)
    costs = [figures["phases_ms"]["cache"] for figures in misses]
    detail = f"and {parking_ms:.1f} ms of parking after the answer"
    yield Result("A full cache's cost to a miss", "ms", "≤", 2, costs, detail)


def python(bench: Bench) -> Iterator[Result]:
    """Measure in this process, so that the calls into the engine can be timed."""
    launch = Launch(bench.model, EngineSettings())
    worker = WorkerBuilder(launch, lambda _report: None, at_once, system_clock).open()
    backend, native_ns = worker.loop.kv_cache.backend, {"decoding": 0, "sampling": 0}

    def timed(name: str, call: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: object) -> Any:
            started_ns, result = system_clock(), call(*arguments)
            native_ns[name] += system_clock() - started_ns
            return result

        return run

    def timed_sampler(make: Callable[..., Any], *arguments: object) -> Any:
        sampler = make(*arguments)
        sampler.pick = timed("sampling", sampler.pick)
        return sampler

    def shares(sink: BinaryIO) -> tuple[float, float]:
        message = Message("user", Texts(random.Random(0)).story_request())
        request = Request(
            "", None, (message,), SamplingParams(max_tokens=66, ignore_eos=True), True
        )
        submit = Submit(request, system_clock())
        worker.input_processor.handle(submit, partial(_write, sink))
        worker.loop.step()
        native_ns.update(decoding=0, sampling=0)
        started_ns = system_clock()
        while worker.loop.scheduler.running and worker.loop.scheduler.running[0].tokens_left > 32:
            worker.loop.step()
        took_ns, (decoding_ns, sampling_ns) = system_clock() - started_ns, native_ns.values()
        while worker.loop.step():
            pass
        return 100 * (1 - (decoding_ns + sampling_ns) / took_ns), 100 * sampling_ns / took_ns

    with (
        patch.object(llama_cpp, "llama_decode", timed("decoding", llama_cpp.llama_decode)),
        patch.object(backend, "sampler", partial(timed_sampler, backend.sampler)),
        Path(os.devnull).open("wb", buffering=0) as sink,
    ):
        own, sampling = zip(*(shares(sink) for _ in range(bench.rounds)), strict=True)
    detail = f"and {statistics.median(sampling):.1f}% in the engine's sampler"
    yield Result("Python's share of a decode step", "%", "≤", 3, list(own), detail)


def _write(sink: BinaryIO, report: ChildMessage) -> None:
    sink.write(encode(report))
