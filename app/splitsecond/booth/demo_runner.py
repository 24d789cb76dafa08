"""The runner of one visitor's demos, and the attract loop that runs demos while nobody is there."""

import asyncio
import itertools
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Literal

from splitsecond.booth.demo import Demo, DemoPrompt, long_page, racers
from splitsecond.booth.responder import BoothResponder
from splitsecond.chat.turn import Turn
from splitsecond.protocol.events import Spent
from splitsecond.protocol.quantities import NS_PER_S
from splitsecond.protocol.request import new_id

DemoName = Literal["quick", "long", "again", "race"]
Script = Callable[[Demo], Awaitable[object]]

MAX_CHAT_TURNS = 6  # A chat starts afresh after this many turns, so that no prompt grows for ever.
MAX_TRACES = 20
ATTRACT_DEMOS: tuple[DemoName, ...] = ("quick", "long", "again", "quick", "race")
IDLE_PER_WORK = 2  # The attract loop keeps the laptop busy for a third of the time at most.


class DemoRunner:
    """A runner of one demo at a time. Starting a demo stops the one before it."""

    def __init__(
        self, responder: BoothResponder, on_reply: Callable[[Turn], None] | None = None
    ) -> None:
        self.demo: Demo | None = None  # A demo goes on screen once it has a turn.
        self.turns: deque[Turn] = deque(maxlen=MAX_TRACES)
        self._responder = responder
        self._on_reply = on_reply
        self._id = new_id()
        self._conversations: set[str] = set()
        self._latest: Demo | None = None
        self._task: asyncio.Task[None] | None = None
        self._chat_turn: Turn | None = None
        self._uncached_turn: Turn | None = None

    @property
    def is_working(self) -> bool:
        return self._latest is not None and self._latest.ends_ns is None

    def ask(self, message: str, t0_ns: int) -> None:
        self._start(Demo(t0_ns, is_prepared=False), partial(self._chat, message))

    def demonstrate(self, name: DemoName, t0_ns: int) -> None:
        scripts: dict[DemoName, Script] = {
            "quick": self._quick,
            "long": partial(self._long, reuse=False),
            "again": self._again,
            "race": self._race,
        }
        self._start(Demo(t0_ns, is_prepared=True, is_race=name == "race"), scripts[name])

    def stop(self) -> None:
        if self._latest:
            self._latest.is_stopped = True
            if self._latest.turns:
                self._responder.engine.cancel(self._latest.turns[-1].id)

    def close(self) -> None:
        """Stop, and drop the conversations from the cache. The runner must not be used again."""
        self.stop()
        for conversation in self._conversations:
            self._responder.engine.forget(conversation)

    async def until_idle(self) -> None:
        if self._task:
            await asyncio.wait([self._task])

    def _start(self, demo: Demo, script: Script) -> None:
        self.stop()
        self._latest = demo
        self._task = asyncio.create_task(self._run(demo, script, self._task))

    async def _run(self, demo: Demo, script: Script, previous: asyncio.Task[None] | None) -> None:
        if previous and not previous.done():
            since_ns = self._responder.clock()
            await asyncio.wait([previous])
            demo.waited_ns = self._responder.clock() - since_ns
        try:
            await script(demo)
        finally:
            demo.end(self._responder.clock())
            self._responder.changes.announce()

    async def _chat(self, message: str, demo: Demo) -> None:
        prompt = DemoPrompt("talk", message)
        last = self._chat_turn
        parent = last if last and last.depth + 1 < MAX_CHAT_TURNS else None
        turn = await self._reply(demo, prompt, parent)
        finished = turn and turn.timeline.finished
        if parent and finished and finished.refused:
            turn = await self._reply(demo, prompt)  # The message may fit without the history.
        self._chat_turn = turn or last

    async def _quick(self, demo: Demo) -> None:
        """Start a new chat, since this reply is public and must not repeat a visitor's words."""
        prompt = DemoPrompt("talk", self._responder.quick_question())
        self._chat_turn = await self._reply(demo, prompt)

    async def _long(self, demo: Demo, *, reuse: bool) -> None:
        demo.uncached = self._uncached_turn.timeline if self._uncached_turn and reuse else None
        turn = await self._reply(demo, long_page(self._responder.prompts, reuse=reuse))
        if turn and turn.timeline.first.started and not turn.timeline.first.reused_tokens:
            self._uncached_turn = turn if turn.timeline.emissions else None

    async def _again(self, demo: Demo) -> None:
        """Show a cache hit. That takes two replies if the page is not cached, as after a crash."""
        await self._long(demo, reuse=self._uncached_turn is not None)
        if self._uncached_turn in demo.turns and not demo.has_failed:
            await self._long(demo, reuse=True)

    async def _race(self, demo: Demo) -> None:
        for prompt in racers(self._responder.prompts):
            if not demo.has_failed:
                await self._reply(demo, prompt)

    async def _reply(
        self, demo: Demo, prompt: DemoPrompt, parent: Turn | None = None
    ) -> Turn | None:
        if demo.is_stopped:
            return None
        now_ns = self._responder.clock()
        turn = self._responder.new_turn(prompt, parent, now_ns if demo.turns else demo.began_ns)
        if not demo.turns:
            turn.record(Spent(now_ns, "queue", demo.waited_ns))
        demo.turns.append(turn)
        self.demo = demo
        self.turns.append(turn)
        conversation = f"booth-{self._id}-{prompt.topic}"
        self._conversations.add(conversation)
        await self._responder.generate(turn, conversation)
        if self._on_reply:
            self._on_reply(turn)
        return turn


class AttractLoop:
    def __init__(self, responder: BoothResponder) -> None:
        self.runner = DemoRunner(responder)
        self._responder = responder
        self._names = itertools.cycle(ATTRACT_DEMOS)
        self._pause_ns = round(responder.config.rest_seconds * NS_PER_S)
        self._held_until_ns = 0

    def hold(self, until_ns: int) -> None:
        self._held_until_ns = max(self._held_until_ns, until_ns)

    def postpone(self, now_ns: int) -> None:
        self.hold(now_ns + self._pause_ns)

    def stop(self) -> None:
        if self.runner.demo or self.runner.is_working:
            self.runner.close()
            self.runner = DemoRunner(self._responder)
            self._responder.changes.announce()

    async def drain(self) -> None:
        """Stop the current demo, and wait until the engine has finished with it."""
        runner = self.runner
        self.stop()
        await runner.until_idle()

    def start_if_due(self, now_ns: int) -> None:
        due_ns = self._held_until_ns
        demo = self.runner.demo
        if demo and demo.ends_ns is not None:
            worked_ns = sum(turn.timeline.last_ns for turn in demo.turns)
            due_ns = max(due_ns, demo.ends_ns + max(self._pause_ns, IDLE_PER_WORK * worked_ns))
        if not self.runner.is_working and now_ns >= due_ns:
            name = next(n for n in self._names if n != "race" or self._responder.can_race)
            self.runner.demonstrate(name, now_ns)
