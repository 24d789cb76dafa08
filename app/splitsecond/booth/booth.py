"""Who is at the booth, what they may ask, and when they are forgotten."""

import asyncio
from datetime import timedelta

from splitsecond.booth.attract import AttractLoop
from splitsecond.booth.daily_totals import Tally
from splitsecond.booth.demo import Show
from splitsecond.booth.demo_prompts import Demonstration
from splitsecond.booth.demo_runner import Performer
from splitsecond.booth.rate_limit import RateLimit
from splitsecond.booth.responder import Speaker
from splitsecond.booth.visit import Device, Visit
from splitsecond.errors import PlainError
from splitsecond.lab.runner import Laboratory
from splitsecond.protocol.quantities import NS_PER_S
from splitsecond.protocol.status import Ready, Replaying

TICK_S = 0.2
ASLEEP_AFTER = timedelta(seconds=20)
MOST_PHONE_VISITS = 200
MOST_VISITS_A_PHONE = 10


class Booth:
    def __init__(self, speaker: Speaker, tally: Tally, laboratory: Laboratory) -> None:
        self.config = speaker.config
        self.changes = speaker.changes
        self.tally = tally
        self.screens = 0  # visitors' and the stage's
        self.stand_heard_ns: int | None = None
        self._speaker = speaker
        self._laboratory = laboratory
        self._attract = AttractLoop(speaker)
        laboratory.before_run.add(self._stop_attracting)
        self._rate = RateLimit(self.config.limits.requests_per_minute)
        self._visits: dict[str, Visit] = {}
        self._idle_ns = round(self.config.idle_seconds * NS_PER_S)
        self._rest_ns = round(self.config.rest_seconds * NS_PER_S)
        self._attract.hold(speaker.clock() + self._rest_ns)  # a screen may beat the first tick

    async def run(self) -> None:
        """Until cancelled."""
        calendar = self._speaker.calendar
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
            is_full = (
                len(phones) >= MOST_PHONE_VISITS or phones.count(device) >= MOST_VISITS_A_PHONE
            )
            if is_full and not device.is_stand:
                raise PlainError("The booth is full just now.")
            visit = Visit(device, Performer(self._speaker, self.tally.count_reply))
            self._visits[visit.secret] = visit
        visit.screens += 1
        return visit

    def leave(self, visit: Visit) -> None:
        """One that was used is kept until it is idle, for a page that reloads or reconnects."""
        visit.screens -= 1
        if not visit.screens and visit.touched_ns is None:
            self.end(visit)

    def touch(self, visit: Visit) -> None:
        visit.touched_ns = self._speaker.clock()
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
        if self._speaker.blocklist.blocks(message):
            raise BlockedError("Please ask that in other words.")
        self._count(visit)
        visit.performer.ask(message, t0_ns)

    def demonstrate(self, visit: Visit, name: Demonstration, t0_ns: int) -> None:
        self._admit(visit, t0_ns)
        self._count(visit)
        visit.performer.demonstrate(name, t0_ns)

    def end(self, visit: Visit) -> None:
        if self._visits.pop(visit.secret, None):
            visit.is_over = True
            visit.performer.wipe()
            self.changes.announce()

    def show_for(self, visit: Visit) -> Show | None:
        return visit.performer.show or self._attract.performer.show

    @property
    def current_show(self) -> Show | None:
        """The one that the engine is at work on, or else the latest."""
        return max(self._shows, key=_precedence, default=None)

    @property
    def waiting(self) -> int:
        rounds = (show.turns[-1].timeline.current for show in self._shows)
        return sum(round_.state == "queued" and round_.queued is not None for round_ in rounds)

    @property
    def _shows(self) -> list[Show]:
        performers = [self._attract.performer, *(v.performer for v in self._visits.values())]
        return [performer.show for performer in performers if performer.show]

    def _admit(self, visit: Visit, now_ns: int) -> None:
        """The engine's line is first come, first served, so one place each makes it fair."""
        others = [v for v in self._visits.values() if v.performer.is_working and v is not visit]
        if not visit.device.is_stand:
            if any(other.device == visit.device for other in others):
                raise PlainError("You are in line already, on another page.")
            if len(others) >= self.config.limits.line:
                raise PlainError("The line is full. Try again in a moment.")
        self._rate.admit(visit.device.address, now_ns)

    def _count(self, visit: Visit) -> None:
        if not visit.has_asked:
            visit.has_asked = True
            self.tally.count_visitor()

    async def _stop_attracting(self) -> None:
        performer = self._attract.performer
        self._attract.give_way()
        await performer.until_idle()

    def _tick(self, *, has_slept: bool) -> None:
        now_ns = self._speaker.clock()
        for visit in list(self._visits.values()):
            if has_slept or visit.idle_ns(now_ns) >= self._idle_ns:
                self.end(visit)
        if has_slept:
            self._attract.give_way()
        if not self.screens or self._laboratory.progress:
            self._attract.hold(now_ns + self._rest_ns)
            return
        is_unattended = all(visit.touched_ns is None for visit in self._visits.values())
        if is_unattended and isinstance(self._speaker.engine.status, Ready | Replaying):
            self._attract.go_on(now_ns)


class BlockedError(PlainError):
    pass


def _precedence(show: Show) -> tuple[bool, bool, int]:
    state = show.turns[-1].timeline.state
    return state in ("prefill", "decoding"), state != "queued", show.began_ns
