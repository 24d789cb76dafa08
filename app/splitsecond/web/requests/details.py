"""A logged request as a turn, so that the inspector can show it as it shows a chat's reply."""

from splitsecond.chat.turn import Turn
from splitsecond.metrics.diagnosis import Past
from splitsecond.metrics.hardware import this_machine
from splitsecond.protocol.events import Branched
from splitsecond.request_log.log import LoggedRequest
from splitsecond.store.records import ChatSettings, PromptRecord, TurnRecord, UserMessage


class RequestDetails:
    is_read_only = True

    def __init__(self, entry: LoggedRequest) -> None:
        self.entry = entry
        setup = ChatSettings(tools=entry.tools, must_call=entry.must_call)
        sent_at = entry.sent_at.astimezone()
        question = UserMessage(entry.key, None, sent_at, "", (), setup, 0, this_machine())
        self.turn = Turn(TurnRecord(question), None, stored_events=list)
        self.turn.origin_ns = entry.round.t0_ns
        self.turns = {entry.key: self.turn}
        self._recorded = 0
        if entry.assistant_prefix:
            self.turn.record(Branched(entry.round.t0_ns, entry.assistant_prefix))
        self.catch_up()

    def catch_up(self) -> None:
        events = self.entry.round.events
        for event in events[self._recorded :]:
            self.turn.record(event)
        self._recorded = len(events)
        if (prompt := self.entry.prompt) and prompt.is_exact and not self.turn.prompts:
            self.turn.prompts = (PromptRecord(0, 0, 0, prompt.text[: prompt.prompt_characters]),)

    def past_of(self, turn: Turn) -> Past:
        is_mostly_avoidable = 2 * (self.entry.avoidable_ms or 0) > (
            self.entry.round.computing_ms or 0
        )
        return "missed" if is_mostly_avoidable else "none"
