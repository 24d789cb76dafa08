"""One request inside the worker, and its line back to the web process."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from splitsecond.child.parent import Reporter
from splitsecond.child.wire import EventBatch
from splitsecond.protocol.events import EngineEvent, Finished, Phase, Spent
from splitsecond.protocol.quantities import Clock
from splitsecond.protocol.request import Request
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.worker.output.event_batcher import EventBatcher
from splitsecond.worker.output.reasoning_parser import ReasoningParser
from splitsecond.worker.prompt.images import RequestImages
from splitsecond.worker.structured.guided_decoder import GuidedDecoder


@dataclass(eq=False)
class WorkerRequest:
    body: Request
    report: Reporter
    clock: Clock
    sampling_params: SamplingParams = field(
        default_factory=SamplingParams
    )  # settled: no choice is left open
    has_fixed_chunks: bool = False  # someone chose their size, or a seed needs them to repeat
    is_unsent: bool = False  # a message that is still being typed, to be read ahead
    prompt: list[int] = field(default_factory=list)
    prompt_text: str = ""
    opens_reasoning: bool = False
    images: RequestImages | None = None  # if its prompt has pictures
    guided_decoder: GuidedDecoder | None = None  # if it has a constraint or tools
    reasoning_parser: ReasoningParser | None = None  # if its model marks reasoning with tokens
    cancelled: bool = False
    times_overtaken: int = 0  # in line
    is_sharing: bool = False  # it waits for another to read the start of its prompt
    last_event_ns: int = 0
    batcher: EventBatcher = field(default_factory=EventBatcher)
    has_ended: bool = False
    _under_way: tuple[Phase, int] | None = None  # a phase, and when it began
    # One thread may end it while another builds its prompt.
    _lock: threading.RLock = field(default_factory=threading.RLock)

    @property
    def is_seeded(self) -> bool:
        return self.body.options.seed is not None

    def emit(self, event: EngineEvent) -> None:
        with self._lock:
            if self.has_ended:
                return
            self.last_event_ns, self.has_ended = event.at_ns, event.kind == "finished"
            if events := self.batcher.add(event):
                self.report(EventBatch(self.body.id, events))

    def flush(self) -> None:
        """Before a pause, so that no text waits through it."""
        if events := self.batcher.release():
            self.report(EventBatch(self.body.id, events))

    def spent(self, phase: Phase, since_ns: int, until_ns: int | None = None) -> None:
        now = self.clock()
        self.emit(Spent(now, phase, (until_ns or now) - since_ns))

    def begin(self, phase: Phase) -> None:
        self._under_way = phase, self.clock()

    def book(self) -> None:
        """The phase that was begun ends now."""
        with self._lock:
            under_way, self._under_way = self._under_way, None
            if under_way:
                self.spent(*under_way)

    @contextmanager
    def timing(self, phase: Phase) -> Iterator[None]:
        self.begin(phase)
        yield
        self.book()

    def cancel_preprocessing(self) -> None:
        """Before the loop has taken it up."""
        with self._lock:
            self.book()
            self.emit(Finished(self.clock(), "cancelled"))
