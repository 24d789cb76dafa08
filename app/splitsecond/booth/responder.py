"""One reply for the booth. It passes through no history, and so never reaches the disk."""

import dataclasses
import itertools
import logging
from collections.abc import Iterator

from splitsecond.booth.blocklist import Blocklist, ReplyFilter
from splitsecond.booth.config import BoothConfig, Prompts
from splitsecond.booth.demo_prompts import DemoPrompt
from splitsecond.changes import Changes
from splitsecond.chat.log_line import log_line
from splitsecond.chat.turn import Turn
from splitsecond.protocol.engine import Engine
from splitsecond.protocol.events import Prompted
from splitsecond.protocol.model import Hardware, chooses_prefill
from splitsecond.protocol.quantities import Calendar, Clock
from splitsecond.protocol.request import Request, new_id
from splitsecond.protocol.status import Ready, Replaying
from splitsecond.store.records import ChatSettings, TurnRecord, UserMessage

log = logging.getLogger(__name__)


class BoothResponder:
    def __init__(
        self,
        engine: Engine,
        config: BoothConfig,
        hardware: Hardware,
        clock: Clock,
        calendar: Calendar,
    ) -> None:
        self.engine = engine
        self.config = config
        self.clock = clock
        self.calendar = calendar
        self.blocklist = Blocklist(config.blocked_words)
        self.changes = Changes()  # to anything that a booth's screen shows
        self._hardware = hardware
        self._quick_questions: Iterator[int] = itertools.count()

    @property
    def prompts(self) -> Prompts:
        """Recordings cannot answer the operator's own."""
        return Prompts() if isinstance(self.engine.status, Replaying) else self.config.prompts

    @property
    def can_race(self) -> bool:
        return not isinstance(status := self.engine.status, Ready) or chooses_prefill(status.model)

    def quick_question(self) -> str:
        questions = self.prompts.quick
        return questions[next(self._quick_questions) % len(questions)]

    def new_turn(self, cue: DemoPrompt, parent: Turn | None, t0_ns: int) -> Turn:
        limit = self.config.limits.reply_tokens
        most = min(limit, cue.options.max_tokens or limit)
        question = UserMessage(
            id=new_id(),
            parent=parent.id if parent else None,
            sent_at=self.calendar(),
            message=cue.message,
            attachments=cue.attachments,
            setup=ChatSettings(
                self.prompts.system, dataclasses.replace(cue.options, max_tokens=most)
            ),
            left_out=0,
            hardware=self._hardware,
        )
        turn = Turn(TurnRecord(question), parent, stored_events=list)
        turn.origin_ns = t0_ns
        return turn

    async def answer(self, turn: Turn, conversation: str) -> None:
        options, words = turn.question.setup.options, ReplyFilter(self.blocklist)
        request = Request(
            turn.id,
            conversation,
            turn.messages(0),
            options,
            is_from_page=True,
            cache_salt=conversation,
            t0_ns=turn.origin_ns,
        )
        events = self.engine.submit(request)
        self.changes.announce()
        async for event in events:
            if isinstance(event, Prompted):
                turn.note_prompt(event.text, len(turn.timeline.rounds) - 1, 0)
                continue
            for passed in words.add(event):
                turn.record(passed)
            self.changes.announce()
        log.info("%s", log_line(turn, is_refused=False))
