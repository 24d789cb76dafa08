"""Demos and their prompts. One tap or message starts a demo: a reply, or two that then race."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from splitsecond.booth.config import Prompts
from splitsecond.chat.playback import Playback, recording_of
from splitsecond.chat.turn import Turn
from splitsecond.protocol.quantities import NS_PER_S
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.store.records import Attachment
from splitsecond.timeline.timeline import Timeline

PAUSE_BEFORE_RACE_NS = 2 * NS_PER_S
RACE_REPLY_TOKENS = 24  # The race compares prefill, so its replies can be short.


@dataclass(frozen=True)
class DemoPrompt:
    topic: Literal["talk", "page", "race"]  # Each topic is a separate conversation in the cache.
    message: str
    attachments: tuple[Attachment, ...] = ()
    options: SamplingParams = SamplingParams()


def long_page(prompts: Prompts, *, reuse: bool) -> DemoPrompt:
    page = Attachment("Page", prompts.long.page)
    options = SamplingParams(temperature=0, prefill="batched", reuse=reuse)
    return DemoPrompt("page", prompts.long.question, (page,), options)


def racers(prompts: Prompts) -> list[DemoPrompt]:
    page = Attachment("Page", prompts.race.page)
    uncached = SamplingParams(temperature=0, max_tokens=RACE_REPLY_TOKENS, reuse=False)
    lanes = (replace(uncached, prefill="batched"), replace(uncached, prefill="autoregressive"))
    return [DemoPrompt("race", prompts.race.question, (page,), options) for options in lanes]


class Lane(NamedTuple):
    turn: Turn
    now_ns: int  # This counts from the turn's t0.


@dataclass(frozen=True)
class DemoFrame:
    """Everything that a screen draws of a demo at one instant."""

    lanes: tuple[Lane, ...] = ()
    is_race: bool = False
    is_prepared: bool = True  # A demo that is not prepared holds a visitor's own words.
    uncached: Timeline | None = None  # This is the same prompt's reply before it was cached.


@dataclass(eq=False)
class Demo:
    began_ns: int
    is_prepared: bool
    is_race: bool = False
    waited_ns: int = 0  # The demo waited this long for the previous one to end.
    ends_ns: int | None = None  # This is set when the engine finishes. A race ends later.
    is_stopped: bool = False
    turns: list[Turn] = field(default_factory=list)
    uncached: Timeline | None = None
    _racers: list[Playback] = field(default_factory=list)
    _race_starts_ns: int = 0

    @property
    def has_failed(self) -> bool:
        return any(turn.timeline.state == "failed" for turn in self.turns)

    def end(self, now_ns: int) -> None:
        self.ends_ns = now_ns
        if self.is_race and [turn.timeline.state for turn in self.turns] == ["done", "done"]:
            self._racers = [Playback(recording_of(turn, "none")) for turn in self.turns]
            self._race_starts_ns = now_ns + PAUSE_BEFORE_RACE_NS
            lengths_ns = (r.recording.length_ns - _prefill_start_ns(r) for r in self._racers)
            self.ends_ns = self._race_starts_ns + max(lengths_ns)

    def is_animating(self, now_ns: int) -> bool:
        """Return whether the frame changes with time alone, without any new event."""
        if self.ends_ns is not None:
            return now_ns < self.ends_ns
        return any(turn.timeline.current.is_waiting for turn in self.turns)

    def frame(self, now_ns: int) -> DemoFrame:
        raced_ns = now_ns - self._race_starts_ns
        if self._racers and raced_ns >= 0:
            lanes = [lane_at(racer, _prefill_start_ns(racer) + raced_ns) for racer in self._racers]
        else:
            turns = self.turns if self.is_race else self.turns[-1:]
            lanes = [Lane(turn, now_ns - turn.origin_ns) for turn in turns]
        return DemoFrame(tuple(lanes), self.is_race, self.is_prepared, self.uncached)


def lane_at(playback: Playback, at_ns: int) -> Lane:
    playback.seek(at_ns)
    return Lane(playback.played, at_ns)


def _prefill_start_ns(racer: Playback) -> int:
    """Return the instant from which a racer plays, so that time in the queue does not count."""
    started = racer.recording.timeline.first.started
    return started.at_ns if started else 0
