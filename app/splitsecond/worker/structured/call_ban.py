"""The ban on calls, for a reply whose prompt has tools that it may not use."""

import numpy as np

from splitsecond.worker.backend import Logits, Sampler, TokenMask, Vocabulary
from splitsecond.worker.formats.reasoning_format import ReasoningFormat
from splitsecond.worker.formats.triggers import Triggers
from splitsecond.worker.output.reply_parser import ReplyParser


class CallBan:
    """It samples again after a token that would begin a call, so other tokens cost no mask."""

    def __init__(
        self,
        triggers: Triggers,
        reasoning: ReasoningFormat,
        parser: ReplyParser,
        vocabulary: Vocabulary,
    ) -> None:
        self._parser = parser
        self._vocabulary = vocabulary
        self._triggers = [text.encode() for text in triggers.at_start]
        self._in_reasoning = [text.encode() for text in triggers.in_reasoning]
        self._closing = reasoning.closing.strip().encode()
        headers = (reasoning.opening, *reasoning.answer_starts) if reasoning.answer_starts else ()
        self._headers = [text.encode() for text in headers]

    def pick(self, sampler: Sampler, logits: Logits) -> int:
        allowed: TokenMask | None = None
        while self._begins_call(token := sampler.pick(logits, allowed)):
            if allowed is None:
                allowed = np.ones(self._vocabulary.size, bool)
            allowed[token] = False
        return token

    def _begins_call(self, token: int) -> bool:
        parser = self._parser
        text = parser.pending + self._vocabulary.spelling(token)
        if parser.is_reasoning:
            return any(trigger in text for trigger in self._in_reasoning)
        if any(trigger in text for trigger in self._triggers):
            return True
        # A header is never text, so a call's is ruled out as soon as it differs from the others.
        text = text.removeprefix(self._closing)
        if not self._headers or parser.stage == "answer" or _begins_any(text, self._headers):
            return False
        return _begins_any(text, self._triggers)


def _begins_any(start: bytes, texts: list[bytes]) -> bool:
    return any(text.startswith(start) for text in texts)
