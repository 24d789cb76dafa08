"""splitsecond from a Python script. The names in `__all__` are the package's only public ones."""

import queue
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from anyio.from_thread import BlockingPortal, start_blocking_portal
from pydantic import BaseModel, Field, TypeAdapter

from splitsecond.errors import PlainError
from splitsecond.launcher import model_engine, running
from splitsecond.metrics.figures import Figures, figures_of
from splitsecond.protocol.engine import Engine
from splitsecond.protocol.events import Emission, Event, Finished, Prefilled, Started
from splitsecond.protocol.quantities import system_clock
from splitsecond.protocol.request import Message, Request, new_id
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.settings import (
    EngineOverrides,
    Remote,
    Settings,
)
from splitsecond.timeline.following import follow, once_ready
from splitsecond.timeline.timeline import Timeline
from splitsecond.validation import checked

__all__ = ["Figures", "OpenEngine", "PlainError", "Reply", "open_engine"]

OnPrefill = Callable[[int, int], object]


class _Said(BaseModel, extra="forbid"):
    role: Literal["system", "user", "assistant"]
    content: str = Field(min_length=0)  # any rule makes it refuse half of a surrogate pair


class _Asked(BaseModel):
    messages: list[_Said] = Field(min_length=1)
    options: SamplingParams


@dataclass
class _Line:
    """To the thread whose event loop runs the engine."""

    portal: BlockingPortal
    engine: Engine
    is_open: bool = True


class Reply:
    """Iterating gives its text as it comes. The model does not wait for a slow loop."""

    def __init__(self, line: _Line, request: Request, on_progress: OnPrefill | None) -> None:
        self._line, self._request, self._on_progress = line, request, on_progress
        self._timeline = Timeline()
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        line.portal.start_task_soon(self._follow, system_clock())

    def __iter__(self) -> Iterator[str]:
        while not (end := self._timeline.finished):
            self._timeline.add(event := self._events.get())
            round_ = self._timeline.first
            match event:
                case Emission():
                    yield event.text
                case Started() | Prefilled() if self._on_progress and round_.new_tokens:
                    self._on_progress(round_.computed_tokens or 0, round_.new_tokens)
        if end.error:
            raise PlainError(end.error)

    @property
    def text(self) -> str:
        """All of it, which this waits for."""
        return self._whole().text

    @property
    def figures(self) -> Figures:
        """Waits for the reply's end."""
        return figures_of(self._whole())

    def stop(self) -> None:
        if self._line.is_open:
            self._line.portal.call(self._line.engine.cancel, self._request.id)

    def _whole(self) -> Timeline:
        for _ in self:
            pass
        return self._timeline

    async def _follow(self, t0_ns: int) -> None:
        try:
            async for event in follow(self._line.engine, self._request, Timeline(), t0_ns):
                self._events.put(event)
        except Exception as error:  # the script's thread is waiting for an end
            self._events.put(Finished(system_clock() - t0_ns, "error", str(error)))


class OpenEngine:
    def __init__(self, line: _Line) -> None:
        self._line = line

    def reply(
        self,
        messages: str | Sequence[Mapping[str, str]],
        *,
        on_progress: OnPrefill | None = None,
        **options: Any,
    ) -> Reply:
        """`on_progress` gets how many of the prompt's new tokens are read, and their number."""
        if not self._line.is_open:
            raise PlainError("This engine was closed at the end of its block.")
        chat = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        if isinstance(options.get("stop"), str):
            options["stop"] = [options["stop"]]
        asked = checked(TypeAdapter(_Asked), {"messages": chat, "options": options})
        said = tuple(Message(said.role, said.content) for said in asked.messages)
        return Reply(self._line, Request(new_id(), None, said, asked.options), on_progress)


@contextmanager
def open_engine(
    model: str | Path | None = None,
    *,
    quant: str | None = None,
    context: int | None = None,
    threads: int | None = None,
    remote: str | None = None,
) -> Iterator[OpenEngine]:
    """Waits until the model is ready. The arguments mean what the flags of their names do."""
    chosen = {"model": model and str(model), "quant": quant, "context": context, "threads": threads}
    usual = Settings(remote=Remote(remote) if remote else None)
    settings = checked(TypeAdapter(EngineOverrides), chosen).apply(usual)
    opening = running(model_engine(settings, settings.data_dir / "script.log"))
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(opening) as engine:
        portal.call(once_ready, engine)
        line = _Line(portal, engine)
        try:
            yield OpenEngine(line)
        finally:
            line.is_open = False
