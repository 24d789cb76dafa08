"""The generator of the booth's replies. They bypass the history, so they never reach the disk."""

import itertools
import logging
from contextlib import closing
from dataclasses import dataclass, replace

from splitsecond.booth.blocklist import Blocklist, ReplyFilter
from splitsecond.booth.config import BoothConfig, Prompts
from splitsecond.booth.demo import DemoPrompt
from splitsecond.changes import Changes
from splitsecond.chat.log_line import log_line
from splitsecond.chat.turn import Turn
from splitsecond.protocol.engine import Engine
from splitsecond.protocol.events import Generated, Prompted
from splitsecond.protocol.model import Hardware, chooses_prefill
from splitsecond.protocol.quantities import Calendar, Clock
from splitsecond.protocol.request import Request, new_id
from splitsecond.protocol.status import Ready, Replaying
from splitsecond.store.records import ChatSettings, TurnRecord, UserMessage

log = logging.getLogger(__name__)


@dataclass
class BoothResponder:
    engine: Engine
    config: BoothConfig
    hardware: Hardware
    clock: Clock
    calendar: Calendar

    def __post_init__(self) -> None:
        self.blocklist = Blocklist(self.config.blocked_words)
        self.changes = Changes()  # It announces any change to what a booth's screen shows.
        self._quick_counter = itertools.count()

    @property
    def prompts(self) -> Prompts:
        """Return the operator's prompts, or the defaults if only recordings can answer."""
        return Prompts() if isinstance(self.engine.status, Replaying) else self.config.prompts

    @property
    def can_race(self) -> bool:
        status = self.engine.status
        return not isinstance(status, Ready) or chooses_prefill(status.model)

    def quick_question(self) -> str:
        questions = self.prompts.quick
        return questions[next(self._quick_counter) % len(questions)]

    def new_turn(self, prompt: DemoPrompt, parent: Turn | None, t0_ns: int) -> Turn:
        limit = self.config.limits.reply_tokens
        max_tokens = min(limit, prompt.options.max_tokens or limit)
        options = replace(prompt.options, max_tokens=max_tokens)
        status = self.engine.status
        if isinstance(status, Ready) and status.abilities.reasons:
            # Reasoning could otherwise use the whole limit, and leave the visitor no answer.
            options = replace(options, reasoning_budget=max_tokens // 2)
        question = UserMessage(
            id=new_id(),
            parent=parent.id if parent else None,
            sent_at=self.calendar(),
            message=prompt.message,
            attachments=prompt.attachments,
            setup=ChatSettings(self.prompts.system, options),
            left_out=0,
            hardware=self.hardware,
        )
        turn = Turn(TurnRecord(question), parent, stored_events=list)
        turn.origin_ns = t0_ns
        return turn

    async def generate(self, turn: Turn, conversation: str) -> None:
        reply_filter = ReplyFilter(self.blocklist)
        request = Request(
            turn.id,
            conversation,
            turn.messages(0),
            turn.question.setup.options,
            is_from_page=True,
            cache_salt=conversation,
            t0_ns=turn.origin_ns,
        )
        events = self.engine.submit(request)
        self.changes.announce()
        with closing(events):
            async for event in events:
                if isinstance(event, Prompted):
                    turn.note_prompt(event.text, len(turn.timeline.rounds) - 1, 0)
                if isinstance(event, Prompted | Generated):
                    continue
                for released in reply_filter.add(event):
                    turn.record(released)
                self.changes.announce()
        log.info("%s", log_line(turn, is_refused=False))
