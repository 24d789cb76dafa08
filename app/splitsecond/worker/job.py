"""One request inside the worker, and its line back to the web process."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from splitsecond.child.inside import Reporter
from splitsecond.child.wire import Happened
from splitsecond.protocol.events import EngineEvent, Phase, Spent
from splitsecond.protocol.options import Options
from splitsecond.protocol.quantities import Clock
from splitsecond.protocol.request import Request
from splitsecond.worker.guide import Guide
from splitsecond.worker.pacing import Pacer
from splitsecond.worker.pictures import Album
from splitsecond.worker.thoughts.translators import Translator


@dataclass(eq=False)
class Job:
    request: Request
    report: Reporter
    clock: Clock
    options: Options = field(default_factory=Options)  # settled: no choice is left open
    has_fixed_chunks: bool = False  # someone chose their size, or a seed needs them to repeat
    is_unsent: bool = False  # a message that is still being typed, to be read ahead
    prompt: list[int] = field(default_factory=list)
    prompt_text: str = ""
    opens_reasoning: bool = False
    album: Album | None = None  # if its prompt has pictures
    guide: Guide | None = None  # if it has a constraint or tools
    translator: Translator | None = None  # if its model marks reasoning with tokens
    cancelled: bool = False
    overtaken: int = 0  # in line
    is_sharing: bool = False  # it waits for another to read the start of its prompt
    last_event_ns: int = 0
    pacer: Pacer = field(default_factory=Pacer)

    @property
    def is_seeded(self) -> bool:
        return self.request.options.seed is not None

    def emit(self, event: EngineEvent) -> None:
        self.last_event_ns = event.at_ns
        if events := self.pacer.add(event):
            self.report(Happened(self.request.id, events))

    def flush(self) -> None:
        """Before a pause, so that no text waits through it."""
        if events := self.pacer.release():
            self.report(Happened(self.request.id, events))

    def spent(self, phase: Phase, since_ns: int, until_ns: int | None = None) -> None:
        now = self.clock()
        self.emit(Spent(now, phase, (until_ns or now) - since_ns))

    @contextmanager
    def timing(self, phase: Phase) -> Iterator[None]:
        started_ns = self.clock()
        yield
        self.spent(phase, started_ns)
