"""One request's part of a reply. Adding an event and reading a live figure take constant time."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, get_args

from splitsecond.metrics.forecast import PrefillForecast
from splitsecond.protocol import (
    Emission,
    Event,
    Finish,
    Finished,
    Phase,
    Prefilled,
    Queued,
    Spent,
    Started,
)

State = Literal["queued", "prefill", "decoding", "done", "stopped", "failed"]

NS_PER_MS = 1_000_000
NS_PER_S = 1_000_000_000

_FINAL_STATES: dict[Finish, State] = {
    "stop": "done",
    "length": "done",
    "context": "done",
    "cancelled": "stopped",
    "interrupted": "failed",
    "error": "failed",
}


class Round:
    def __init__(self, t0_ns: int, events: Iterable[Event] = ()) -> None:
        self.t0_ns = t0_ns
        self.events: list[Event] = []
        self.queued: Queued | None = None
        self.started: Started | None = None
        self.emissions: list[Emission] = []
        self.finished: Finished | None = None
        self.tokens = 0
        self.computed_tokens = 0
        self._computing_ns = 0
        self._spent_ns: Counter[Phase] = Counter()
        self._forecast = PrefillForecast()
        for event in events:
            self.add(event)

    def add(self, event: Event) -> None:
        self.events.append(event)
        match event:
            case Emission():
                self.emissions.append(event)
                self.tokens += event.tokens
            case Spent():
                self._spent_ns[event.phase] += event.took_ns
            case Prefilled():
                self._forecast.add(event.tokens, event.took_ns)
                self.computed_tokens += event.tokens
                self._computing_ns += event.took_ns
                self._spent_ns["prefill"] += event.took_ns
            case Queued():
                self.queued = event
            case Started():
                self.started = event
            case Finished():
                self.finished = event

    @property
    def state(self) -> State:
        if self.finished:
            return _FINAL_STATES[self.finished.finish]
        if self.emissions:
            return "decoding"
        return "prefill" if self.started else "queued"

    @property
    def is_waiting(self) -> bool:
        return not self.emissions and not self.finished

    @property
    def last_ns(self) -> int:
        return max((event.at_ns for event in self.events), default=self.t0_ns)

    @property
    def text(self) -> str:
        return "".join(emission.text for emission in self.emissions)

    def waited_ms(self, now_ns: int) -> float:
        return (now_ns - self.t0_ns) / NS_PER_MS

    @property
    def ttft_ms(self) -> float | None:
        return self.waited_ms(self.emissions[0].at_ns) if self.emissions else None

    @property
    def decode_ms(self) -> float | None:
        if not self.emissions:
            return None
        return (self.emissions[-1].at_ns - self.emissions[0].at_ns) / NS_PER_MS

    @property
    def total_ms(self) -> float | None:
        last = self.emissions[-1] if self.emissions else self._seen_end
        return self.waited_ms(last.at_ns) if last else None

    @property
    def _seen_end(self) -> Finished | None:
        """After a crash, all that is known is that the round lasted until its last event."""
        return None if self.finished and self.finished.finish == "interrupted" else self.finished

    @property
    def timed_tokens(self) -> int:
        """The first emission's tokens were made before the decoding clock started."""
        return self.tokens - self.emissions[0].tokens if self.emissions else 0

    @property
    def tokens_per_second(self) -> float | None:
        return self.timed_tokens * 1000 / decode_ms if (decode_ms := self.decode_ms) else None

    @property
    def after_ms(self) -> dict[str, float]:
        """After its last text, the model still has to make the token or string that ends it."""
        if not (self.emissions and self.finished and self.finished.finish == "stop"):
            return {}
        return {"end_of_turn": (self.finished.at_ns - self.emissions[-1].at_ns) / NS_PER_MS}

    @property
    def new_tokens(self) -> int | None:
        """The part of the prompt that needs computing."""
        return self.started.prompt_tokens - self.started.reused_tokens if self.started else None

    @property
    def computing_ms(self) -> float:
        return self._computing_ns / NS_PER_MS

    @property
    def prefill_tokens_per_second(self) -> float | None:
        return self.computed_tokens * NS_PER_S / self._computing_ns if self._computing_ns else None

    @property
    def prefill_left_ms(self) -> float | None:
        """An estimate, as of the last finished chunk."""
        left_ns = self._forecast.time_to_reach(self.new_tokens or 0)
        return None if left_ns is None else left_ns / NS_PER_MS

    @property
    def phases_ms(self) -> dict[str, float] | None:
        """The parts of the wait, once it is over: by the first output, or by the end."""
        over = self.emissions[0] if self.emissions else self._seen_end
        return self.phases_ms_until(over.at_ns) if over else None

    def phases_ms_until(self, at_ns: int) -> dict[str, float]:
        parts_ns = {phase: self._spent_ns[phase] for phase in get_args(Phase)}
        parts_ns["other"] = at_ns - self.t0_ns - sum(parts_ns.values())
        return {phase: ns / NS_PER_MS for phase, ns in parts_ns.items()}
