"""Starting, running and stopping replies. A reply outlives whoever asked for it.

The engine gets a request before its message is stored, so the disk is never part of the wait.
"""

import asyncio
import dataclasses
import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress

from splitsecond.chat.conversation import Conversation
from splitsecond.chat.conversation_manager import ConversationManager
from splitsecond.chat.history_writer import HistoryWriter
from splitsecond.chat.log_line import log_line
from splitsecond.chat.message_text import title_of
from splitsecond.chat.reply_task import Refusal, ReplyTask
from splitsecond.chat.requests import SendParams, further_request, new_turns, requests_for
from splitsecond.chat.rounds import RoundWriter
from splitsecond.chat.tool_runner import ToolRunner
from splitsecond.chat.turn import Turn
from splitsecond.chat.unsent_message import UnsentMessage
from splitsecond.errors import PlainError
from splitsecond.limits import Capacity
from splitsecond.protocol.engine import Engine
from splitsecond.protocol.event_stream import EventStream
from splitsecond.protocol.events import Branched, Continued, Painted, Spent
from splitsecond.protocol.model import Hardware
from splitsecond.protocol.quantities import Clock
from splitsecond.protocol.request import Request
from splitsecond.store.failures import StorageError

_PARENT_LOST = "It follows a message that could not be saved either."

log = logging.getLogger(__name__)


class ReplyManager:
    def __init__(
        self,
        chats: ConversationManager,
        engine: Engine,
        capacity: Capacity,
        tool_runner: ToolRunner,
        hardware: Hardware,
        clock: Clock,
    ) -> None:
        self.tool_runner = tool_runner
        self.history_writer = HistoryWriter(chats.history, chats.changes)
        self._chats = chats
        self._engine = engine
        self._capacity = capacity
        self._rounds = RoundWriter(engine, tool_runner, self.history_writer, clock)
        self._hardware = hardware
        self._clock = clock
        self._runs: dict[str, ReplyTask] = {}  # under the id of each of its turns
        self._tasks: set[asyncio.Task[None]] = set()

    def send(
        self, conversation: Conversation, draft: UnsentMessage, terms: SendParams
    ) -> ReplyTask:
        """A draft that was sent before, as after a reconnect, gives the run that it started."""
        if draft.id and (repeated := self._earlier_run(draft.id)):
            return repeated
        saving_ns = self._clock()
        conversation.require_idle()
        draft.check()
        before, sent_at = conversation.record, self._chats.calendar()
        tools = self.tool_runner.tools_of(before.setup)
        turns = new_turns(conversation, draft, terms, sent_at, self._hardware, self._engine.status)
        requests = requests_for(conversation, turns, tools, terms, draft.assistant_prefix)
        self._capacity.require_room(requests)
        for turn in turns:
            conversation.add(turn)
        title = before.title or title_of(draft.message, draft.attachments)
        conversation.change(
            title=title, leaf=turns[0].id, side_by_side=len(turns), active_at=sent_at
        )

        def undo() -> None:
            is_still_shown = turns[0] in conversation.branch
            removed = []
            for turn in turns:
                self.history_writer.drop(turn)
                removed += conversation.remove(turn)
            if is_still_shown:
                conversation.change(
                    leaf=before.leaf, side_by_side=before.side_by_side, active_at=before.active_at
                )
            if conversation.turns or conversation.record.title != title:
                conversation.change()
            else:
                conversation.change(title=before.title)
            self._spawn(self._unstore(conversation, removed))

        saved_ns = self._clock()
        for turn in turns:
            turn.record(Spent(saved_ns, "save", saved_ns - saving_ns))
            if draft.assistant_prefix:
                turn.record(Branched(saved_ns, draft.assistant_prefix))
        run = self._start(
            ReplyTask(conversation, turns), requests, turns[0].question.left_out, undo
        )
        self._spawn(self._store(run))
        return run

    def preview_request(self, conversation: Conversation, draft: UnsentMessage) -> Request:
        """The request that sending the draft would make, even an empty one. Nothing is kept."""
        conversation.require_idle()
        draft.check_size()
        terms, now = SendParams(self._clock()), self._chats.calendar()
        turns = new_turns(conversation, draft, terms, now, self._hardware, self._engine.status)
        tools = self.tool_runner.tools_of(conversation.record.setup)
        [request] = requests_for(conversation, turns, tools, terms)
        # A new chat may never reach the history, and then no deletion would remove its state.
        return dataclasses.replace(request, may_persist=conversation.is_stored)

    def resume(self, conversation: Conversation, turn: Turn, terms: SendParams) -> ReplyTask:
        conversation.require_idle()
        if not turn.can_continue or turn not in conversation.branch:
            raise PlainError("Only the last reply can be continued, and only if it was cut short.")
        if len(conversation.shown_with(turn)) > 1:
            raise PlainError("Keep one of the answers first.")
        left_out = min(turn.depth, turn.left_out if terms.leave_out is None else terms.leave_out)
        options = terms.options.over(conversation.record.setup.options)
        tools = self.tool_runner.tools_of(turn.question.setup)
        settled = dataclasses.replace(terms, options=options, leave_out=left_out)
        request = further_request(conversation, turn, tools, settled)
        self._capacity.require_room([request])
        events_before = len(turn.timeline.events)

        def undo() -> None:
            turn.rewind(events_before)
            self.history_writer.note(conversation, turn)
            conversation.change()

        turn.origin_ns = terms.t0_ns - turn.timeline.last_ns
        turn.record(Continued(terms.t0_ns))
        conversation.change()
        run = self._start(ReplyTask(conversation, [turn]), [request], left_out, undo)
        run.is_stored.set()
        return run

    def stop(self, reply_id: str) -> None:
        """With any that are being written beside it."""
        if run := self._runs.get(reply_id):
            run.halt()
        for turn_id in [turn.id for turn in run.turns] if run else [reply_id]:
            self._engine.cancel(turn_id)

    def painted(self, conversation: Conversation, reply_id: str, on_screen_ms: float) -> None:
        turn = conversation.turns.get(reply_id)
        if turn and turn.awaits_paint:
            self.history_writer.record(conversation, turn, Painted(self._clock(), on_screen_ms))

    async def close(self) -> None:
        """Once the engine has ended its requests."""
        for run in list(self._runs.values()):
            run.halt("interrupted")
            self.stop(run.id)
        while self._tasks:
            await asyncio.wait(self._tasks)
        await self.history_writer.close()

    def _earlier_run(self, turn_id: str) -> ReplyTask | None:
        if turn_id in self._runs:
            return self._runs[turn_id]
        if not (conversation := self._chats.holding(turn_id)):
            return None
        run = ReplyTask(conversation, [conversation.turn(turn_id)])
        run.is_stored.set()
        run.is_over.set()
        return run

    def _start(
        self, run: ReplyTask, requests: list[Request], left_out: int, undo: Callable[[], None]
    ) -> ReplyTask:
        run.conversation.writing = list(run.turns)
        for turn, request in zip(run.turns, requests, strict=True):
            self._runs[turn.id] = run
            events = self._engine.submit(request)
            self._spawn(self._write(run, turn, request, events, left_out, undo))
        return run

    async def _write(
        self,
        run: ReplyTask,
        turn: Turn,
        request: Request,
        events: EventStream,
        left_out: int,
        undo: Callable[[], None],
    ) -> None:
        conversation = run.conversation
        await self._rounds.write(run, turn, request, events, left_out)
        conversation.writing.remove(turn)
        if not conversation.writing:
            await self._end(run, undo)
        elif run.refusal:
            self.stop(run.id)

    async def _end(self, run: ReplyTask, undo: Callable[[], None]) -> None:
        await run.is_stored.wait()
        for turn in run.turns:
            log.info("%s", log_line(turn, is_refused=run.refusal is not None))
            if self._runs.get(turn.id) is run:
                del self._runs[turn.id]
        if run.refusal:
            undo()
        run.is_over.set()

    async def _store(self, run: ReplyTask) -> None:
        try:
            await self._chats.save(run.conversation, [turn.question for turn in run.turns])
        except PlainError as error:
            reason = _PARENT_LOST if self._has_lost_parent(run) else error
            run.refusal = Refusal(f"This message could not be saved. {reason}")
            self.stop(run.id)
        run.is_stored.set()

    def _has_lost_parent(self, run: ReplyTask) -> bool:
        if not (parent := run.turns[0].parent):
            return False
        parents_run = self._runs.get(parent.id)
        return parent.id not in run.conversation.turns or bool(parents_run and parents_run.refusal)

    async def _unstore(self, conversation: Conversation, turn_ids: list[str]) -> None:
        # If this fails, the turn comes back after a restart, as an interrupted one.
        with suppress(StorageError):
            if conversation.is_stored and conversation.is_kept:
                record = conversation.record
                await self._chats.history.take_back(record, turn_ids)
                conversation.saved_record = record
        self._chats.changes.announce()

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        """Tasks start in order, and so before any page is drawn."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
