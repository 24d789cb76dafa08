"""Benchmarks of what a long or fast reply costs the server and the page, on a scripted engine."""

import statistics
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import pairwise

from benchmarks.bench import Bench, ask_on_page
from benchmarks.results import Result
from benchmarks.scripted import scripted_server
from harness import texts
from harness.fakes.paced_engine import MODEL, PacedEngine
from harness.server import Server
from splitsecond.chat.conversation import Conversation
from splitsecond.chat.turn import Turn
from splitsecond.metrics.hardware import this_machine
from splitsecond.protocol.events import Emission, Started
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.store.records import ChatSettings, ConversationRecord, TurnRecord, UserMessage
from splitsecond.web.chat.conversation_view import ConversationView
from splitsecond.web.templating import Templates

EARLY, LATE, WINDOW = 100, 10_000, 100

# After each paint, this records the milliseconds since sending and the number of tokens shown.
_RECORD_PAINTS = """() => {
    window.paints = [];
    let sentAt = null;
    document.addEventListener("keydown", (event) => { sentAt = event.timeStamp; });
    document.addEventListener("htmx:ws:after:message:incoming", () => requestAnimationFrame(() => {
        const tokens = document.getElementById("turns").querySelector("[data-metric=tokens]");
        const shown = Number(tokens?.dataset.value ?? 0);
        setTimeout(() => paints.push([performance.now() - sentAt, shown]));
    }));
}"""


def frames(bench: Bench) -> Iterator[Result]:
    templates = Templates(is_starter_model=False)
    for kind in texts.KINDS:
        rounds = [
            _frame_costs(texts.tokens(kind, LATE + WINDOW, n), templates)
            for n in range(bench.rounds)
        ]
        for index, (what, unit) in enumerate([("Server time", "ms"), ("Bytes", "bytes")]):
            early, late = ([costs[place][index] for costs in rounds] for place in (0, 1))
            ratios = [b / a for a, b in zip(early, late, strict=True)]
            detail = f"{statistics.median(late):.4g} against {statistics.median(early):.4g} {unit}"
            yield Result(
                f"{what} per frame of {kind}, late against early", "×", "≤", 2, ratios, detail
            )


def lag(bench: Bench) -> Iterator[Result]:
    with scripted_server() as server:
        for kind in texts.KINDS:
            replies = [_lags_ms(bench, server, kind) for _ in range(max(3, bench.rounds // 3))]
            worst = [max(lags) for lags in replies]
            usual = statistics.median(lag for lags in replies for lag in lags)
            detail = f"usually {usual:.0f} ms; the worst of all {max(worst):.0f} ms"
            yield Result(
                f"A page's worst lag at 1,000 tok/s of {kind}", "ms", "≤", 100, worst, detail
            )


class _Stream:
    """One page's view of one reply."""

    def __init__(self, tokens: Sequence[str], templates: Templates) -> None:
        now = datetime.now(UTC)
        record = TurnRecord(
            UserMessage("r", None, now, "Hi", (), ChatSettings(), 0, this_machine())
        )
        self._tokens = tokens
        self._turn = Turn(record, None, lambda: [Started(0, 1, 0, MODEL, SamplingParams())])
        chat = Conversation(ConversationRecord("c", "Hi", now, ChatSettings(), "r"), is_stored=True)
        chat.add(self._turn)
        self._view = ConversationView(chat, templates, PacedEngine())
        self._view.snapshot(0)

    def frame(self, tokens: int) -> tuple[float, int]:
        """Add tokens and render one frame. Return its milliseconds and its bytes."""
        first = len(self._turn.timeline.emissions)
        started_s = time.perf_counter()
        for number in range(first, first + tokens):
            self._turn.record(Emission(number * 10**6, self._tokens[number], 1))
        size = len(self._view.frame(0).encode())
        return 1000 * (time.perf_counter() - started_s), size


def _frame_costs(tokens: Sequence[str], templates: Templates) -> list[list[float]]:
    """Return the mean time and size of a one-token frame, early and then late in a reply."""
    streams = [_Stream(tokens, templates), _Stream(tokens, templates)]
    for stream, place in zip(streams, (EARLY, LATE), strict=True):
        for _ in range((place - WINDOW // 2) // 25):
            stream.frame(25)
    in_turns = [[stream.frame(1) for stream in streams] for _ in range(WINDOW)]
    return [
        [statistics.fmean(pair[n][cost] for pair in in_turns) for cost in (0, 1)] for n in (0, 1)
    ]


def _lags_ms(bench: Bench, server: Server, kind: str) -> list[float]:
    """Return, for each paint, the age of the oldest token that it newly shows."""
    with bench.browser.new_page() as page:
        page.goto(server.url, wait_until="networkidle")
        page.evaluate(_RECORD_PAINTS)
        events = ask_on_page(server, page, f"{kind} {LATE} 1000")["events"]
        paints = page.evaluate("paints")
    made_ms = [event["at_ns"] / 1e6 for event in events if event["kind"] == "emission"]
    if paints[-1][1] != LATE:
        raise RuntimeError("the page did not show every token")
    steps = pairwise([(0, 0), *paints])
    return [ms - made_ms[before] for (_, before), (ms, shown) in steps if shown > before]
