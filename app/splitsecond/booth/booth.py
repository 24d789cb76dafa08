"""Who is at the booth, what they may ask, and when they are forgotten."""

import asyncio
import math
import secrets
from collections import deque
from dataclasses import dataclass, field
from datetime import timedelta

from splitsecond.booth.daily_totals import DailyTotals
from splitsecond.booth.demo import Demo
from splitsecond.booth.demo_prompts import Demonstration
from splitsecond.booth.demo_runner import AttractLoop, DemoRunner
from splitsecond.booth.responder import BoothResponder
from splitsecond.errors import PlainError
from splitsecond.lab.runner import LabRunner
from splitsecond.protocol.quantities import NS_PER_S
from splitsecond.protocol.status import Ready, Replaying


@dataclass(frozen=True)
class Device:
    address: str
    is_stand: bool  # the laptop's own screen


@dataclass(eq=False)
class Visit:
    device: Device
    demo_runner: DemoRunner
    secret: str = field(default_factory=secrets.token_urlsafe, repr=False)
    screens: int = 0
    touched_ns: int | None = None  # until then, its screen shows the attract loop
    has_asked: bool = False
    is_over: bool = False

    def idle_ns(self, now_ns: int) -> int:
        """Watching a reply is not idleness."""
        if self.touched_ns is None or self.demo_runner.is_working:
            return 0
        show = self.demo_runner.show
        return now_ns - max(self.touched_ns, (show and show.ends_ns) or 0)


MINUTE_NS = 60 * NS_PER_S


class RateLimit:
    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._asked: deque[tuple[int, str]] = deque()

    def admit(self, address: str, now_ns: int) -> None:
        while self._asked and self._asked[0][0] <= now_ns - MINUTE_NS:
            self._asked.popleft()
        own = [at_ns for at_ns, asker in self._asked if asker == address]
        if len(own) >= self._per_minute:
            wait_s = math.ceil((own[0] + MINUTE_NS - now_ns) / NS_PER_S)
            raise PlainError(f"That is a lot of questions. Try again in {wait_s} s.")
        self._asked.append((now_ns, address))


TICK_S = 0.2
ASLEEP_AFTER = timedelta(seconds=20)
MAX_PHONE_VISITS = 200
MAX_VISITS_A_PHONE = 10


class Booth:
    def __init__(
        self, responder: BoothResponder, daily_totals: DailyTotals, lab_runner: LabRunner
    ) -> None:
        self.config = responder.config
        self.changes = responder.changes
        self.daily_totals = daily_totals
        self.screens = 0  # visitors' and the stage's
        self.stand_heard_ns: int | None = None
        self._responder = responder
        self._lab_runner = lab_runner
        self._attract = AttractLoop(responder)
        lab_runner.before_run.add(self._stop_attracting)
        self._rate = RateLimit(self.config.limits.requests_per_minute)
        self._visits: dict[str, Visit] = {}
        self._idle_ns = round(self.config.idle_seconds * NS_PER_S)
        self._rest_ns = round(self.config.rest_seconds * NS_PER_S)
        self._attract.hold(responder.clock() + self._rest_ns)  # a screen may beat the first tick

    async def run(self) -> None:
        """Until cancelled."""
        calendar = self._responder.calendar
        while True:
            before = calendar()
            await asyncio.sleep(TICK_S)
            # The monotonic clock stands still while a laptop sleeps, and the time of day does not.
            self._tick(has_slept=calendar() - before > ASLEEP_AFTER)

    def find(self, secret: str | None) -> Visit | None:
        return self._visits.get(secret or "")

    def enter(self, secret: str | None, device: Device) -> Visit:
        """The visit that the secret belongs to, or else a new one."""
        if not (visit := self.find(secret)):
            phones = [v.device for v in self._visits.values() if not v.device.is_stand]
            is_full = len(phones) >= MAX_PHONE_VISITS or phones.count(device) >= MAX_VISITS_A_PHONE
            if is_full and not device.is_stand:
                raise PlainError("The booth is full just now.")
            visit = Visit(device, DemoRunner(self._responder, self.daily_totals.count_reply))
            self._visits[visit.secret] = visit
        visit.screens += 1
        return visit

    def leave(self, visit: Visit) -> None:
        """One that was used is kept until it is idle, for a page that reloads or reconnects."""
        visit.screens -= 1
        if not visit.screens and visit.touched_ns is None:
            self.end(visit)

    def touch(self, visit: Visit) -> None:
        visit.touched_ns = self._responder.clock()
        self._attract.hold(visit.touched_ns + self._idle_ns)
        self._attract.give_way()

    def ask(self, visit: Visit, message: str, t0_ns: int) -> None:
        message, limit = message.strip(), self.config.limits.prompt_characters
        if not self.config.typing:
            raise PlainError("Typing is turned off. Tap one of the buttons.")
        if not message:
            raise PlainError("Type a question first.")
        if len(message) > limit:
            raise PlainError(f"That is too long. Keep it to {limit:,} characters.")
        self._admit(visit, t0_ns)
        if self._responder.blocklist.blocks(message):
            raise BlockedError("Please ask that in other words.")
        self._count(visit)
        visit.demo_runner.ask(message, t0_ns)

    def demonstrate(self, visit: Visit, name: Demonstration, t0_ns: int) -> None:
        self._admit(visit, t0_ns)
        self._count(visit)
        visit.demo_runner.demonstrate(name, t0_ns)

    def end(self, visit: Visit) -> None:
        if self._visits.pop(visit.secret, None):
            visit.is_over = True
            visit.demo_runner.wipe()
            self.changes.announce()

    def show_for(self, visit: Visit) -> Demo | None:
        return visit.demo_runner.show or self._attract.demo_runner.show

    @property
    def current_show(self) -> Demo | None:
        """The one that the engine is at work on, or else the latest."""
        return max(self._shows, key=_precedence, default=None)

    @property
    def waiting(self) -> int:
        rounds = (show.turns[-1].timeline.current for show in self._shows)
        return sum(round_.state == "queued" and round_.queued is not None for round_ in rounds)

    @property
    def _shows(self) -> list[Demo]:
        performers = [self._attract.demo_runner, *(v.demo_runner for v in self._visits.values())]
        return [demo_runner.show for demo_runner in performers if demo_runner.show]

    def _admit(self, visit: Visit, now_ns: int) -> None:
        """The engine's line is first come, first served, so one place each makes it fair."""
        others = [v for v in self._visits.values() if v.demo_runner.is_working and v is not visit]
        if not visit.device.is_stand:
            if any(other.device == visit.device for other in others):
                raise PlainError("You are in line already, on another page.")
            if len(others) >= self.config.limits.line:
                raise PlainError("The line is full. Try again in a moment.")
        self._rate.admit(visit.device.address, now_ns)

    def _count(self, visit: Visit) -> None:
        if not visit.has_asked:
            visit.has_asked = True
            self.daily_totals.count_visitor()

    async def _stop_attracting(self) -> None:
        demo_runner = self._attract.demo_runner
        self._attract.give_way()
        await demo_runner.until_idle()

    def _tick(self, *, has_slept: bool) -> None:
        now_ns = self._responder.clock()
        for visit in list(self._visits.values()):
            if has_slept or visit.idle_ns(now_ns) >= self._idle_ns:
                self.end(visit)
        if has_slept:
            self._attract.give_way()
        if not self.screens or self._lab_runner.progress:
            self._attract.hold(now_ns + self._rest_ns)
            return
        is_unattended = all(visit.touched_ns is None for visit in self._visits.values())
        if is_unattended and isinstance(self._responder.engine.status, Ready | Replaying):
            self._attract.go_on(now_ns)


class BlockedError(PlainError):
    pass


def _precedence(show: Demo) -> tuple[bool, bool, int]:
    state = show.turns[-1].timeline.state
    return state in ("prefill", "decoding"), state != "queued", show.began_ns
