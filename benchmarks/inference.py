"""Benchmarks that need the real model. Each public function is a group of them."""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial

from playwright.sync_api import Page

from benchmarks.bench import Bench, ask_on_page
from benchmarks.results import REST_S, Result, interleave, rate_ratio
from harness.client import chatting
from harness.server import serving
from splitsecond.worker.tuning.cpus import usable_cores

STORY = "Write a long story about a lighthouse keeper."
STORY_PROMPT_TOKENS = 39
REPLY = {"max_tokens": 128, "ignore_eos": True, "speculation": False}
PROMPT_OF_512 = "Count these:" + " word" * 479
ENGINE_PHASES = ("queue", "cache", "prefill", "sample")


def decode(bench: Bench) -> Iterator[Result]:
    def through_socket() -> float:
        with chatting(bench.server.url) as chat:
            chat.send(STORY, **REPLY)
            first = chat.until("decoding")
            tokens: int = chat.finish()["metrics"]["tokens"]
            last = next(frame for frame in chat.frames if frame.shows("done"))
            return (tokens - 1) / (last.arrived_s - first.arrived_s)

    def in_chromium() -> float:
        with _open_chat(bench, REPLY) as page:
            return float(ask_on_page(bench.server, page, STORY)["metrics"]["tokens_per_second"])

    steps = REPLY["max_tokens"] - 1
    bare = _best_threads(partial(bench.bare.decode_rate, STORY_PROMPT_TOKENS, steps))
    arms: dict[str, Callable[[], float]] = {
        "socket": through_socket,
        "bare": bare,
        "Chromium": in_chromium,
    }
    samples = interleave(arms, bench.rounds)
    yield rate_ratio("Decode rate through the socket", 0.95, samples, "socket", "bare")
    yield rate_ratio("Decode rate while Chromium renders", 0.85, samples, "Chromium", "bare")


def prefill(bench: Bench) -> Iterator[Result]:
    def rate(strategy: str) -> float:
        """Time from the first chunk's start to the last chunk's end, to count progress reports."""
        with chatting(bench.server.url) as chat:
            events = chat.ask(PROMPT_OF_512, max_tokens=1, prefill=strategy, reuse=False)["events"]
        chunks = [event for event in events if event["kind"] == "prefilled"]
        tokens = sum(chunk["tokens"] for chunk in chunks)
        if tokens != 512:
            raise RuntimeError(f"the prompt has {tokens} tokens, not 512")
        return float(512e9 / (chunks[-1]["at_ns"] - chunks[0]["at_ns"] + chunks[0]["took_ns"]))

    batched, single = partial(rate, "batched"), partial(rate, "autoregressive")
    bare = _best_threads(partial(bench.bare.prefill_rate, 512))
    arms: dict[str, Callable[[], float]] = {"batched": batched, "bare": bare}
    samples = interleave(arms, bench.rounds)
    yield rate_ratio("Prefill rate with progress", 0.9, samples, "batched", "bare")
    samples = interleave({"batched": batched, "single": single}, max(3, bench.rounds // 2))
    yield rate_ratio("Batched against autoregressive prefill", 4, samples, "batched", "single")


def latency(bench: Bench) -> Iterator[Result]:
    with _open_chat(bench, {"max_tokens": 12}) as page:
        questions = [f"Name a fruit, for the time number {n}." for n in range(bench.rounds + 1)]
        warm = [ask_on_page(bench.server, page, question)["metrics"] for question in questions][1:]
    own = [m["ttft_ms"] - sum(m["phases_ms"][phase] for phase in ENGINE_PHASES) for m in warm]
    yield Result("TTFT that is neither queue nor engine", "ms", "≤", 5, own)
    yield Result("TTFT that no phase names", "ms", "≤", 2, [m["phases_ms"]["other"] for m in warm])
    painting = [m["on_screen_ms"] - m["ttft_ms"] for m in warm]
    yield Result("Enter to painted text, less TTFT", "ms", "≤", 50, painting)

    def on_a_new_page() -> float:
        with _open_chat(bench, {"max_tokens": 12}) as page:
            metrics = ask_on_page(bench.server, page, STORY)["metrics"]
        return float(metrics["on_screen_ms"] - metrics["ttft_ms"])

    painting = [on_a_new_page() for _ in range(bench.rounds)]
    yield Result("The same for a new page's first message", "ms", "≤", 50, painting)


def warmth(bench: Bench) -> Iterator[Result]:
    def first_over_tenth() -> float:
        ttfts = []
        with serving(bench.model) as server:
            for _ in range(10):
                with chatting(server.url) as chat:
                    ttfts.append(chat.ask(STORY, max_tokens=1, reuse=False)["metrics"]["ttft_ms"])
        return float(ttfts[0] / ttfts[-1])

    ratios = [first_over_tenth() for _ in range(max(3, bench.rounds // 3))]
    yield Result("TTFT of the first reply against the tenth", "×", "≤", 1.2, ratios)


def stop(bench: Bench) -> Iterator[Result]:
    def milliseconds(state: str, message: str) -> float:
        with chatting(bench.server.url) as chat:
            chat.send(message, prefill_chunk=2048, ignore_eos=True, reuse=False)
            chat.until(state)
            time.sleep(REST_S)
            asked_s = time.perf_counter()
            chat.stop()
            return 1000 * (chat.until("stopped").arrived_s - asked_s)

    for state, message in [("prefill", PROMPT_OF_512 * 4), ("decoding", STORY)]:
        samples = [milliseconds(state, message) for _ in range(bench.rounds)]
        yield Result(
            f"Stop during {state}", "ms", "≤", 500, [max(samples)], f"the worst of {len(samples)}"
        )


def weight(bench: Bench) -> Iterator[Result]:
    with bench.browser.new_page() as page:
        page.goto(bench.server.url)
        page.evaluate(
            """Promise.all([...document.fonts]
                .filter((font) => !font.family.includes("Math")).map((font) => font.load()))"""
        )
        sizes = page.evaluate("performance.getEntries().map((entry) => entry.transferSize ?? 0)")
    yield Result(
        "Page weight with every font but that for maths", "KB", "≤", 300, [sum(sizes) / 1e3]
    )
    yield Result(
        "Web process's memory", "MB", "≤", 120, [bench.server.process.memory_info().rss / 1e6]
    )


def _best_threads(rate: Callable[[int], float]) -> Callable[[], float]:
    cores = usable_cores()
    arms = {str(n): partial(rate, n) for n in {1, max(1, cores // 2), max(1, cores - 1), cores}}
    trials = interleave(arms, rounds=3)
    return arms[max(trials, key=lambda threads: statistics.median(trials[threads]))]


def _open_chat(bench: Bench, options: dict[str, int]) -> Page:
    with chatting(bench.server.url) as chat:
        chat.change(action="configure", options=options)
    page = bench.browser.new_page()
    page.goto(f"{bench.server.url}/c/{chat.conversation}", wait_until="networkidle")
    return page
