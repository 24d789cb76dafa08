"""Writing one reply: a round from the engine, and another after each call that is answered."""

import logging

from splitsecond.chat.history_writer import HistoryWriter
from splitsecond.chat.reply_task import Refusal, ReplyTask, Trim
from splitsecond.chat.requests import SendParams, further_request
from splitsecond.chat.tool_runner import MAX_CALLS, ToolRunner
from splitsecond.chat.turn import Turn
from splitsecond.protocol.engine import Engine
from splitsecond.protocol.event_stream import EventStream
from splitsecond.protocol.events import Continued, Event, Finished, Prompted, ToolAsked
from splitsecond.protocol.model import NO_PICTURES
from splitsecond.protocol.quantities import Clock
from splitsecond.protocol.request import Request

UNEXPECTED = "This reply failed unexpectedly. The server's log has the details."

log = logging.getLogger(__name__)


class RoundWriter:
    def __init__(
        self, engine: Engine, tool_runner: ToolRunner, history_writer: HistoryWriter, clock: Clock
    ) -> None:
        self._engine, self._tool_runner, self._clock = engine, tool_runner, clock
        self._record = history_writer.record

    async def write(
        self, run: ReplyTask, turn: Turn, request: Request, events: EventStream, left_out: int
    ) -> None:
        try:
            await self._write_rounds(run, turn, request, events, left_out)
        except Exception:  # or the chat would be busy for ever
            log.exception("Writing the reply %s failed.", turn.id)
            self._engine.cancel(turn.id)
            if not turn.timeline.finished:
                self._record(run.conversation, turn, Finished(self._clock(), "error", UNEXPECTED))

    async def _write_rounds(
        self, run: ReplyTask, turn: Turn, request: Request, events: EventStream, left_out: int
    ) -> None:
        conversation = run.conversation

        def record(event: Event) -> None:
            self._record(conversation, turn, event)
            if isinstance(event, ToolAsked) and event.needs_approval:
                self._engine.cancel(turn.id)  # a change of model must not wait for a person

        for calls in range(MAX_CALLS + 1):
            await self._write_round(run, turn, events, left_out, is_first=not calls)
            is_answerable = _has_called(turn) and calls < MAX_CALLS and not run.refusal
            if not (is_answerable and await self._tool_runner.answer(run, turn, record)):
                break
            terms = SendParams(
                self._clock(),
                request.options,
                left_out,
                client=request.client,
                without_pictures=not request.has_pictures,
            )
            record(Continued(terms.t0_ns))
            request = further_request(conversation, turn, request.tools, terms, request.group)
            events = self._engine.submit(request)
        if turn.timeline.calling_rounds:
            self._engine.cancel(turn.id)  # no further round needs the model

    async def _write_round(
        self, run: ReplyTask, turn: Turn, events: EventStream, left_out: int, *, is_first: bool
    ) -> None:
        """Once a tool has run, nothing is taken back."""
        async for event in events:
            is_refusal = isinstance(event, Finished) and event.refused and is_first
            if isinstance(event, Prompted):
                turn.note_prompt(event.text, len(turn.timeline.rounds) - 1, left_out)
            elif isinstance(event, Finished) and is_refusal and await _can_take_back(run):
                trim = _trim(turn, left_out, event.leave_out)
                run.refusal = Refusal(event.error or "", trim, event.error == NO_PICTURES)
            else:
                self._record(run.conversation, turn, event)


def _has_called(turn: Turn) -> bool:
    """A recording's calls were answered when it was made."""
    timeline = turn.timeline
    is_called = timeline.finished is not None and timeline.finished.finish == "tool_calls"
    return is_called and not timeline.replayed


async def _can_take_back(run: ReplyTask) -> bool:
    """Once its sender has left, the stored message is the only copy. It stays, as a failed turn."""
    await run.is_stored.wait()
    return bool(run.followers or run.refusal or len(run.turns[0].timeline.rounds) > 1)


def _trim(turn: Turn, left_out: int, surplus: int | None) -> Trim | None:
    """The engine counts the turns that it was given, which are those with an answer."""
    if not surplus:
        return None
    leave_out = turn.remembered(left_out)[surplus - 1].depth + 1
    return Trim(leave_out, leave_out - left_out)
