"""Between two rounds: getting a call approved, running its tool, and recording both."""

import asyncio
import logging
from collections.abc import Callable, Collection
from typing import Literal, NamedTuple

from splitsecond.chat.conversation_manager import ConversationManager
from splitsecond.chat.turn import Turn
from splitsecond.errors import PlainError
from splitsecond.protocol.events import Event, ToolAnswered, ToolStarted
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


class PendingCall(NamedTuple):
    call: ToolCall
    tool: RegisteredTool | None  # It is None if the chat has no such tool.
    needs_approval: bool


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

    def pending_call(self, turn: Turn) -> PendingCall:
        """Look up the call that ended the turn's round."""
        call = turn.timeline.current.call
        assert call
        # A remote model can name any tool at all.
        is_switched_on = call.name in turn.question.setup.tools
        tool = self.tool_registry.offers.get(call.name) if is_switched_on else None
        has_server = tool is not None and tool.server is not None
        return PendingCall(call, tool, has_server and call.name not in self.trusted())

    async def run(self, turn: Turn, pending: PendingCall, record: Callable[[Event], None]) -> None:
        """Wait for any approval, run the tool, and record its start and its answer."""
        call, offer, needs_approval = pending
        if offer and needs_approval and not await self._is_approved(turn, offer):
            record(ToolAnswered(self._clock(), DENIED, "denied"))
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
