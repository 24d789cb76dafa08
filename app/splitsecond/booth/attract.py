"""The loop of prepared prompts that runs while nobody is there."""

import itertools
from collections.abc import Iterator

from splitsecond.booth.demo_prompts import Demonstration
from splitsecond.booth.demo_runner import DemoRunner
from splitsecond.booth.responder import BoothResponder
from splitsecond.protocol.quantities import NS_PER_S

PROGRAMME: tuple[Demonstration, ...] = ("quick", "long", "again", "quick", "race")
REST_PER_WORK = 2  # the laptop then works for a third of the time at most


class AttractLoop:
    def __init__(self, responder: BoothResponder) -> None:
        self.demo_runner = DemoRunner(responder)
        self._responder = responder
        self._programme: Iterator[Demonstration] = itertools.cycle(PROGRAMME)
        self._held_until_ns = 0

    def hold(self, until_ns: int) -> None:
        self._held_until_ns = max(self._held_until_ns, until_ns)

    def give_way(self) -> None:
        if self.demo_runner.show or self.demo_runner.is_working:
            self.demo_runner.wipe()
            self.demo_runner = DemoRunner(self._responder)
            self._responder.changes.announce()

    def go_on(self, now_ns: int) -> None:
        """Begin the next show, if it is time."""
        if not self.demo_runner.is_working and now_ns >= max(self._held_until_ns, self._rested_ns):
            name = next(n for n in self._programme if n != "race" or self._responder.can_race)
            self.demo_runner.demonstrate(name, now_ns)

    @property
    def _rested_ns(self) -> float:
        if not (show := self.demo_runner.show) or show.ends_ns is None:
            return 0
        worked_ns = sum(turn.timeline.last_ns for turn in show.turns)
        rest_ns = self._responder.config.rest_seconds * NS_PER_S
        return show.ends_ns + max(rest_ns, REST_PER_WORK * worked_ns)
