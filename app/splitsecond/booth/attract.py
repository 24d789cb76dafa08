"""The loop of prepared prompts that runs while nobody is there."""

import itertools
from collections.abc import Iterator

from splitsecond.booth.demo_prompts import Demonstration
from splitsecond.booth.demo_runner import Performer
from splitsecond.booth.responder import Speaker
from splitsecond.protocol.quantities import NS_PER_S

PROGRAMME: tuple[Demonstration, ...] = ("quick", "long", "again", "quick", "race")
REST_PER_WORK = 2  # the laptop then works for a third of the time at most


class AttractLoop:
    def __init__(self, speaker: Speaker) -> None:
        self.performer = Performer(speaker)
        self._speaker = speaker
        self._programme: Iterator[Demonstration] = itertools.cycle(PROGRAMME)
        self._held_until_ns = 0

    def hold(self, until_ns: int) -> None:
        self._held_until_ns = max(self._held_until_ns, until_ns)

    def give_way(self) -> None:
        if self.performer.show or self.performer.is_working:
            self.performer.wipe()
            self.performer = Performer(self._speaker)
            self._speaker.changes.announce()

    def go_on(self, now_ns: int) -> None:
        """Begin the next show, if it is time."""
        if not self.performer.is_working and now_ns >= max(self._held_until_ns, self._rested_ns):
            name = next(n for n in self._programme if n != "race" or self._speaker.can_race)
            self.performer.demonstrate(name, now_ns)

    @property
    def _rested_ns(self) -> float:
        if not (show := self.performer.show) or show.ends_ns is None:
            return 0
        worked_ns = sum(turn.timeline.last_ns for turn in show.turns)
        rest_ns = self._speaker.config.rest_seconds * NS_PER_S
        return show.ends_ns + max(rest_ns, REST_PER_WORK * worked_ns)
