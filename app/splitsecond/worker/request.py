"""A request inside the worker, and the events that it sends back to the web process."""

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
from splitsecond.worker.prompt.images import RequestImages
from splitsecond.worker.structured.guided_decoder import GuidedDecoder


@dataclass(eq=False)
class WorkerRequest:
    body: Request
    report: Reporter
    clock: Clock
    is_unsent: bool = False  # An unsent message is still being typed, and is only read ahead.

    # The preprocessor fills these in. It leaves no sampling parameter open.
    sampling_params: SamplingParams = field(default_factory=SamplingParams)
    has_fixed_chunks: bool = False  # The chunk size was chosen, or a seed needs it to repeat.
    prompt: list[int] = field(default_factory=list)
    prompt_text: str = ""
    opens_reasoning: bool = False
    images: RequestImages | None = None
    guided_decoder: GuidedDecoder | None = None  # An unsent message has none.

    cancelled: bool = False
    times_overtaken: int = 0
    is_sharing: bool = False  # The request waits for another to prefill a shared prefix.
    last_event_ns: int = 0
    batcher: EventBatcher = field(default_factory=EventBatcher)
    has_ended: bool = False
    _open_phase: tuple[Phase, int] | None = None
    # One thread may end the request while another builds its prompt.
    _lock: threading.RLock = field(default_factory=threading.RLock)

    @property
    def is_seeded(self) -> bool:
        return self.body.options.seed is not None

    def emit(self, event: EngineEvent) -> None:
        with self._lock:
            if self.has_ended:
                return
            self.last_event_ns = event.at_ns
            self.has_ended = event.kind == "finished"
            if events := self.batcher.add(event):
                self.report(EventBatch(self.body.id, events))

    def flush(self) -> None:
        """Send the events that are being held for batching."""
        if events := self.batcher.release():
            self.report(EventBatch(self.body.id, events))

    def spent(self, phase: Phase, since_ns: int, until_ns: int | None = None) -> None:
        now = self.clock()
        self.emit(Spent(now, phase, (until_ns or now) - since_ns))

    def begin_phase(self, phase: Phase) -> None:
        self._open_phase = phase, self.clock()

    def end_phase(self) -> None:
        with self._lock:
            if self._open_phase:
                self.spent(*self._open_phase)
                self._open_phase = None

    @contextmanager
    def timing(self, phase: Phase) -> Iterator[None]:
        self.begin_phase(phase)
        yield
        self.end_phase()

    def cancel_preprocessing(self) -> None:
        with self._lock:
            self.end_phase()
            self.emit(Finished(self.clock(), "cancelled"))
