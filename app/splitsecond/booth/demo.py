"""What one tap or message puts on the screen: a reply, or two that then race."""

from dataclasses import dataclass
from typing import NamedTuple

from splitsecond.chat.playback import Playback, recording_of
from splitsecond.chat.turn import Turn
from splitsecond.protocol.quantities import NS_PER_S
from splitsecond.timeline.timeline import Timeline

PAUSE_BEFORE_RACE_NS = 2 * NS_PER_S


class Lane(NamedTuple):
    turn: Turn
    now_ns: int  # since its t0


@dataclass(frozen=True)
class DemoFrame:
    """All that a booth's screen draws of a show at one instant."""

    lanes: tuple[Lane, ...] = ()
    is_race: bool = False
    is_prepared: bool = True  # otherwise it holds a visitor's words
    first_time: Timeline | None = None  # of the same prompt, before it was cached


class Demo:
    def __init__(self, began_ns: int, *, is_prepared: bool, is_race: bool = False) -> None:
        self.began_ns = began_ns
        self.waited_ns = 0  # for the show before it to end
        self.ends_ns: int | None = None  # once the engine has done its part
        self.is_stopped = False
        self.turns: list[Turn] = []
        self.first_time: Timeline | None = None
        self._is_prepared = is_prepared
        self._is_race = is_race
        self._racers: list[Playback] = []
        self._race_ns = 0

    def end(self, now_ns: int) -> None:
        self.ends_ns = now_ns
        if self._is_race and [turn.timeline.state for turn in self.turns] == ["done", "done"]:
            self._racers = [Playback(recording_of(turn, "none")) for turn in self.turns]
            self._race_ns = now_ns + PAUSE_BEFORE_RACE_NS
            lengths_ns = (r.recording.length_ns - _head_start_ns(r) for r in self._racers)
            self.ends_ns = self._race_ns + max(lengths_ns)

    def is_moving(self, now_ns: int) -> bool:
        """Whether time alone changes its scene."""
        if self.ends_ns is not None:
            return now_ns < self.ends_ns
        return any(turn.timeline.current.is_waiting for turn in self.turns)

    def scene(self, now_ns: int) -> DemoFrame:
        if self._racers and now_ns >= self._race_ns:
            lanes = [lane_at(r, now_ns - self._race_ns + _head_start_ns(r)) for r in self._racers]
        else:
            turns = self.turns if self._is_race else self.turns[-1:]
            lanes = [Lane(turn, now_ns - turn.origin_ns) for turn in turns]
        return DemoFrame(tuple(lanes), self._is_race, self._is_prepared, self.first_time)


def lane_at(playback: Playback, at_ns: int) -> Lane:
    playback.seek(at_ns)
    return Lane(playback.played, at_ns)


def _head_start_ns(racer: Playback) -> int:
    """Both begin to read together, however long either had to wait in line."""
    started = racer.recording.timeline.first.started
    return started.at_ns if started else 0
