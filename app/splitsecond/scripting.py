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
from splitsecond.settings import EngineOverrides, Remote, Settings
from splitsecond.timeline.following import once_ready, run_request
from splitsecond.timeline.timeline import Timeline
from splitsecond.validation import checked

__all__ = ["Figures", "OpenEngine", "PlainError", "Reply", "open_engine"]

OnPrefill = Callable[[int, int], object]


class _MessageArgument(BaseModel, extra="forbid"):
    role: Literal["system", "user", "assistant"]
    content: str = Field(min_length=0)  # With any rule, pydantic refuses a lone surrogate.


class _ReplyArguments(BaseModel):
    messages: list[_MessageArgument] = Field(min_length=1)
    options: SamplingParams


@dataclass
class _Connection:
    """An engine, and the portal to the thread whose event loop runs it."""

    portal: BlockingPortal
    engine: Engine
    is_open: bool = True


class Reply:
    """Iterate over a reply to get its text as it comes. The model does not wait for a slow loop."""

    def __init__(
        self, connection: _Connection, request: Request, on_progress: OnPrefill | None
    ) -> None:
        self._connection = connection
        self._request = request
        self._on_progress = on_progress
        self._timeline = Timeline()
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        connection.portal.start_task_soon(self._follow, system_clock())

    def __iter__(self) -> Iterator[str]:
        while not (end := self._timeline.finished):
            event = self._events.get()
            self._timeline.add(event)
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
        """Wait for the reply to end, and return all of its text."""
        return self._wait().text

    @property
    def figures(self) -> Figures:
        """Wait for the reply to end, and return its figures."""
        return figures_of(self._wait())

    def stop(self) -> None:
        if self._connection.is_open:
            self._connection.portal.call(self._connection.engine.cancel, self._request.id)

    def _wait(self) -> Timeline:
        for _ in self:
            pass
        return self._timeline

    async def _follow(self, t0_ns: int) -> None:
        engine = self._connection.engine
        try:
            async for event in run_request(engine, self._request, Timeline(), t0_ns):
                self._events.put(event)
        except Exception as error:  # The script's thread is waiting for a final event.
            self._events.put(Finished(system_clock() - t0_ns, "error", str(error)))


class OpenEngine:
    def __init__(self, connection: _Connection) -> None:
        self._connection = connection

    def reply(
        self,
        messages: str | Sequence[Mapping[str, str]],
        *,
        on_progress: OnPrefill | None = None,
        **options: Any,
    ) -> Reply:
        """Start a reply. `on_progress` gets the prompt's new tokens: those read, and the total."""
        if not self._connection.is_open:
            raise PlainError("This engine was closed at the end of its block.")
        chat = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        if isinstance(options.get("stop"), str):
            options["stop"] = [options["stop"]]
        arguments = checked(TypeAdapter(_ReplyArguments), {"messages": chat, "options": options})
        prompt = tuple(Message(message.role, message.content) for message in arguments.messages)
        request = Request(new_id(), None, prompt, arguments.options)
        return Reply(self._connection, request, on_progress)


@contextmanager
def open_engine(
    model: str | Path | None = None,
    *,
    quant: str | None = None,
    context: int | None = None,
    threads: int | None = None,
    remote: str | None = None,
) -> Iterator[OpenEngine]:
    """Start an engine and wait until it is ready. Each argument means what its flag does."""
    chosen = {"model": model and str(model), "quant": quant, "context": context, "threads": threads}
    defaults = Settings(remote=Remote(remote) if remote else None)
    settings = checked(TypeAdapter(EngineOverrides), chosen).apply(defaults)
    opening = running(model_engine(settings, settings.data_dir / "script.log"))
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(opening) as engine:
        portal.call(once_ready, engine)
        connection = _Connection(portal, engine)
        try:
            yield OpenEngine(connection)
        finally:
            connection.is_open = False
