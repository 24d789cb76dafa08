"""One request inside the worker, and its line back to the web process."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from splitsecond.child.inside import Reporter
from splitsecond.child.wire import Happened
from splitsecond.protocol import Clock, EngineEvent, Phase, Request, Spent
from splitsecond.worker.pacing import Pacer


@dataclass(eq=False)
class Job:
    request: Request
    report: Reporter
    clock: Clock
    prompt: list[int] = field(default_factory=list)
    prompt_text: str = ""
    opens_reasoning: bool = False
    cancelled: bool = False
    is_over: bool = False
    pacer: Pacer = field(default_factory=Pacer)

    def emit(self, event: EngineEvent) -> None:
        self.is_over = event.kind == "finished"
        if events := self.pacer.add(event):
            self.report(Happened(self.request.id, events))

    def spent(self, phase: Phase, since_ns: int) -> None:
        now = self.clock()
        self.emit(Spent(now, phase, now - since_ns))

    @contextmanager
    def timing(self, phase: Phase) -> Iterator[None]:
        started_ns = self.clock()
        yield
        self.spent(phase, started_ns)
