"""One party's shows, a visitor's or the attract loop's. A new one cuts the one before it short."""

import asyncio
import itertools
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from functools import partial

from splitsecond.booth import demo_prompts
from splitsecond.booth.demo import Demo
from splitsecond.booth.demo_prompts import Demonstration, DemoPrompt
from splitsecond.booth.responder import BoothResponder
from splitsecond.chat.turn import Turn
from splitsecond.protocol.events import Spent
from splitsecond.protocol.quantities import NS_PER_S
from splitsecond.protocol.request import new_id

MAX_TALK = 6  # turns; the next message starts afresh, so that no prompt grows for ever
TRACES_KEPT = 20

Script = Callable[[Demo], Awaitable[object]]


class DemoRunner:
    def __init__(
        self, responder: BoothResponder, on_reply: Callable[[Turn], None] | None = None
    ) -> None:
        self.show: Demo | None = None  # the one on screen
        self.turns: deque[Turn] = deque(maxlen=TRACES_KEPT)
        self._responder = responder
        self._on_reply = on_reply
        self._id = new_id()
        self._threads: set[str] = set()
        self._latest: tuple[Demo, asyncio.Task[None]] | None = None
        self._talk: Turn | None = None
        self._cold_page: Turn | None = None

    @property
    def is_working(self) -> bool:
        return self._latest is not None and self._latest[0].ends_ns is None

    def ask(self, message: str, t0_ns: int) -> None:
        self._begin(Demo(t0_ns, is_prepared=False), partial(self._follow_up, message))

    def demonstrate(self, name: Demonstration, t0_ns: int) -> None:
        scripts: dict[Demonstration, Script] = {
            "quick": self._quick,
            "long": self._long,
            "again": self._again,
            "race": self._race,
        }
        self._begin(Demo(t0_ns, is_prepared=True, is_race=name == "race"), scripts[name])

    def stop(self) -> None:
        if self._latest:
            self._latest[0].is_stopped = True
            for turn in self._latest[0].turns[-1:]:
                self._responder.engine.cancel(turn.id)

    def wipe(self) -> None:
        """It is not to be used afterwards."""
        self.stop()
        for conversation in self._threads:
            self._responder.engine.forget(conversation)

    async def until_idle(self) -> None:
        if self._latest:
            await asyncio.wait([self._latest[1]])

    def _begin(self, show: Demo, script: Script) -> None:
        self.stop()
        before = self._latest[1] if self._latest else None
        self._latest = show, asyncio.create_task(self._perform(show, script, before))

    async def _perform(self, show: Demo, script: Script, before: asyncio.Task[None] | None) -> None:
        if before and not before.done():
            waiting_ns = self._responder.clock()
            await asyncio.wait([before])
            show.waited_ns = self._responder.clock() - waiting_ns
        try:
            await script(show)
        finally:
            show.end(self._responder.clock())
            self._responder.changes.announce()

    async def _follow_up(self, message: str, show: Demo) -> None:
        parent = self._talk if self._talk and self._talk.depth + 1 < MAX_TALK else None
        turn = await self._reply(show, DemoPrompt("talk", message), parent)
        if parent and turn and (end := turn.timeline.finished) and end.refused:
            turn = await self._reply(show, DemoPrompt("talk", message))  # it may fit alone
        self._talk = turn or self._talk

    async def _quick(self, show: Demo) -> None:
        """Never after typed words: its answer could repeat them, and is shown on the stage."""
        self._talk = await self._reply(show, DemoPrompt("talk", self._responder.quick_question()))

    async def _long(self, show: Demo) -> None:
        await self._read_page(show, reuse=False)

    async def _again(self, show: Demo) -> None:
        """If the cache has not got the page, as after a crowd or a crash, that takes two goes."""
        await self._read_page(show, reuse=self._cold_page is not None)
        if self._cold_page in show.turns and not _has_failed(show):
            await self._read_page(show, reuse=True)

    async def _read_page(self, show: Demo, *, reuse: bool) -> None:
        show.first_time = self._cold_page.timeline if self._cold_page and reuse else None
        turn = await self._reply(show, demo_prompts.long_page(self._responder.prompts, reuse=reuse))
        if turn and turn.timeline.first.started and not turn.timeline.first.reused_tokens:
            self._cold_page = turn if turn.timeline.emissions else None

    async def _race(self, show: Demo) -> None:
        for cue in demo_prompts.racers(self._responder.prompts):
            if not _has_failed(show):
                await self._reply(show, cue)

    async def _reply(self, show: Demo, cue: DemoPrompt, parent: Turn | None = None) -> Turn | None:
        if show.is_stopped:
            return None
        responder, now_ns = self._responder, self._responder.clock()
        turn = responder.new_turn(cue, parent, now_ns if show.turns else show.began_ns)
        if not show.turns:
            turn.record(Spent(now_ns, "queue", show.waited_ns))
        show.turns.append(turn)
        self.show = show
        self.turns.append(turn)
        self._threads.add(conversation := f"booth-{self._id}-{cue.thread}")
        await responder.answer(turn, conversation)
        if self._on_reply:
            self._on_reply(turn)
        return turn


def _has_failed(show: Demo) -> bool:
    return any(turn.timeline.state == "failed" for turn in show.turns)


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
