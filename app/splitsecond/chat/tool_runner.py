"""Between two rounds: getting a call approved, running its tool, and recording both."""

import asyncio
import logging
from collections.abc import Callable, Collection, Coroutine
from typing import Literal, NamedTuple

from splitsecond.chat.conversation_manager import ConversationManager
from splitsecond.chat.reply_task import ReplyTask
from splitsecond.chat.turn import Turn
from splitsecond.errors import PlainError
from splitsecond.protocol.events import Event, Finished, ToolAnswered, ToolAsked, ToolStarted
from splitsecond.protocol.quantities import Clock
from splitsecond.protocol.request import Tool, ToolCall
from splitsecond.store.failures import StorageError
from splitsecond.store.records import ChatSettings
from splitsecond.tools.registered_tool import RegisteredTool, ToolContext
from splitsecond.tools.registry import ToolRegistry

MAX_CALLS = 8  # for each message, and each Continue
DENIED = "The user did not allow this call. Answer without it."

Decision = Literal["once", "always", "deny"]

log = logging.getLogger(__name__)


class _Approval(NamedTuple):
    fingerprint: str
    decision: asyncio.Future[Decision]


class ToolRunner:
    def __init__(
        self, tool_registry: ToolRegistry, chats: ConversationManager, clock: Clock
    ) -> None:
        self.tool_registry = tool_registry
        self._chats, self._clock = chats, clock
        self._awaited: dict[tuple[str, int], _Approval] = {}  # by turn and round

    def tools_of(self, setup: ChatSettings) -> tuple[Tool, ...]:
        offers = self.tool_registry.offers if setup.tools else {}
        if missing := [name for name in setup.tools if name not in offers]:
            raise PlainError(
                f"The tool {missing[0]} is switched on, but its server is not connected. "
                "See Settings."
            )
        return tuple(offer.tool for name, offer in offers.items() if name in setup.tools)

    def trusted(self) -> set[str]:
        """The names of those that have a server, and yet need no approval."""
        try:
            fingerprints = self._chats.history.trusted_tools()
        except StorageError as error:  # then every call asks
            log.warning("The trusted tools could not be read. %s", error)
            return set()
        return {
            name for name, o in self.tool_registry.offers.items() if o.fingerprint in fingerprints
        }

    async def distrust(self, names: Collection[str]) -> None:
        offers = self.tool_registry.offers
        if trust := {offers[name].fingerprint: False for name in names if name in offers}:
            await self._chats.history.save_trust(trust)

    def decide(self, turn: Turn, round_: int, decision: Decision) -> None:
        """It names its round, so that a late or double click cannot approve the next call."""
        if not (awaited := self._awaited.get((turn.id, round_))) or awaited.decision.done():
            raise PlainError("That call is not waiting for approval.")
        for other in self._awaited.values():
            is_covered = decision == "always" and other.fingerprint == awaited.fingerprint
            if (other is awaited or is_covered) and not other.decision.done():
                other.decision.set_result(decision)

    async def answer(self, run: ReplyTask, turn: Turn, record: Callable[[Event], None]) -> bool:
        """The call that ended the turn's round. Gives whether the reply goes on, or has ended."""
        call, ended = turn.timeline.current.call, turn.timeline.finished
        assert call
        assert ended
        # A remote model can name any tool at all.
        offer = (
            self.tool_registry.offers.get(call.name)
            if call.name in turn.question.setup.tools
            else None
        )
        server = offer.server if offer else None
        needs_approval = server is not None and call.name not in self.trusted()
        # At the very instant of the round's end, so that the reply is never seen to have ended.
        record(ToolAsked(turn.origin_ns + ended.at_ns, server, needs_approval))
        if not run.is_halted.is_set():
            await _unless_halted(self._use(run, turn, call, offer, needs_approval, record), run)
        if run.is_halted.is_set():
            record(Finished(self._clock(), run.halted_as))
        return not run.is_halted.is_set()

    async def _use(
        self,
        run: ReplyTask,
        turn: Turn,
        call: ToolCall,
        offer: RegisteredTool | None,
        needs_approval: bool,
        record: Callable[[Event], None],
    ) -> None:
        if offer and needs_approval and not await self._is_approved(turn, offer):
            record(ToolAnswered(self._clock(), DENIED, "denied"))
            return
        if run.is_halted.is_set():  # this task is cancelled only a moment later
            return
        record(ToolStarted(self._clock()))
        # It may have changed since it was approved.
        now_offered = self.tool_registry.offers.get(call.name)
        if not (offer and now_offered and now_offered.fingerprint == offer.fingerprint):
            record(ToolAnswered(self._clock(), f'There is no tool "{call.name}".', "failed"))
            return
        attachments = [one for earlier in turn.branch for one in earlier.question.attachments]
        surroundings = ToolContext(attachments, self._chats.calendar())
        result = await self.tool_registry.use(call.name, call.arguments, surroundings)
        record(ToolAnswered(self._clock(), result.text, "failed" if result.is_error else "done"))

    async def _is_approved(self, turn: Turn, offer: RegisteredTool) -> bool:
        key = (turn.id, len(turn.timeline.rounds) - 1)
        self._awaited[key] = _Approval(offer.fingerprint, asyncio.Future())
        try:
            decision = await self._awaited[key].decision
        finally:
            del self._awaited[key]
        if decision == "always":
            try:
                await self._chats.history.save_trust({offer.fingerprint: True})
            except StorageError as error:  # then the next call asks again
                log.warning("The trust in %s was not saved. %s", offer.tool.name, error)
        return decision != "deny"


async def _unless_halted(work: Coroutine[None, None, None], run: ReplyTask) -> None:
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(work), group.create_task(run.is_halted.wait())]
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
