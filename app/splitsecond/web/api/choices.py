"""What one choice says, whole or piece by piece: its text, reasoning, call and probabilities."""

import secrets
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from splitsecond.protocol.events import Emission
from splitsecond.protocol.request import Request
from splitsecond.protocol.tokens import Logprob, TokenLogprobs
from splitsecond.timeline.picks import bytes_of, spelling_of
from splitsecond.timeline.timeline import Timeline

Document = dict[str, Any]


class RawChoice:
    def __init__(self, timeline: Timeline, request: Request) -> None:
        self.timeline = timeline
        self._has_logprobs = request.options.alternatives is not None
        self._offset = 0

    def whole(self) -> Document:
        return self._of(self.timeline.emissions)

    def piece(self, emission: Emission) -> Document:
        return self._of([emission])

    def ending(self) -> Document:
        return {"text": "", "logprobs": None}

    def _of(self, emissions: Sequence[Emission]) -> Document:
        text = "".join(emission.text for emission in emissions)
        return {"text": text, "logprobs": self._logprobs(emissions) if self._has_logprobs else None}

    def _logprobs(self, emissions: Sequence[Emission]) -> Document:
        picks = _picks_in(emissions)
        lengths = (_characters_begun(pick.token) for pick in picks)
        *offsets, self._offset = accumulate(lengths, initial=self._offset)
        return {
            "tokens": [spelling_of(pick.token) for pick in picks],
            "token_logprobs": [pick.token.logprob for pick in picks],
            "top_logprobs": [
                {spelling_of(one): one.logprob for one in (*pick.alternatives, pick.token)}
                for pick in picks
            ],
            "text_offset": offsets,
        }


class ChatChoice:
    """With tools, its reasoning is apart from its content."""

    def __init__(self, timeline: Timeline, request: Request) -> None:
        self.timeline = timeline
        self._has_tools = bool(request.tools)
        self._has_logprobs = request.options.alternatives is not None
        self._call_id = f"call_{secrets.token_hex(12)}"
        self._sent = {"reasoning_content": 0, "content": 0}  # in characters

    def whole(self) -> Document:
        timeline = self.timeline
        said: Document = {"role": "assistant", "content": timeline.text, "refusal": None}
        if self._has_tools:
            call = timeline.first.call
            said |= {"content": None if call else ""} | self._unsent(*timeline.split.whole())
            if call and call.name:
                said["tool_calls"] = [self._call(call.name, call.arguments)]
        return {"message": said, "logprobs": self._logprobs(timeline.emissions)}

    def piece(self, emission: Emission) -> Document:
        delta: Document = {"role": "assistant"} if len(self.timeline.emissions) == 1 else {}
        if not self._has_tools:
            delta["content"] = emission.text
        else:
            split = self.timeline.split
            delta |= self._unsent("".join(split.reasoning), "".join(split.answer))
        if (call := emission.call) and call.name:
            delta["tool_calls"] = [{"index": 0} | self._call(call.name, call.arguments)]
        elif call and call.arguments:
            delta["tool_calls"] = [{"index": 0, "function": {"arguments": call.arguments}}]
        return {"delta": delta, "logprobs": self._logprobs([emission])}

    def ending(self) -> Document:
        timeline = self.timeline
        delta: Document = {} if timeline.emissions else {"role": "assistant", "content": ""}
        if self._has_tools:
            delta |= self._unsent(*timeline.split.whole())
        return {"delta": delta, "logprobs": None}

    def _unsent(self, reasoning: str, answer: str) -> Document:
        texts = {"reasoning_content": reasoning, "content": answer}
        sent, self._sent = self._sent, {field: len(text) for field, text in texts.items()}
        return {field: text[sent[field] :] for field, text in texts.items() if text[sent[field] :]}

    def _call(self, name: str, arguments: str) -> Document:
        function = {"name": name, "arguments": arguments}
        return {"id": self._call_id, "type": "function", "function": function}

    def _logprobs(self, emissions: Sequence[Emission]) -> Document | None:
        if not self._has_logprobs:
            return None
        content = [
            _entry(pick.token) | {"top_logprobs": list(map(_entry, pick.alternatives))}
            for pick in _picks_in(emissions)
        ]
        return {"content": content, "refusal": None}


def _picks_in(emissions: Sequence[Emission]) -> list[TokenLogprobs]:
    return [pick for emission in emissions for pick in emission.picks or ()]


def _entry(candidate: Logprob) -> Document:
    data = [] if candidate.is_control else list(bytes_of(candidate))
    return {"token": spelling_of(candidate), "logprob": candidate.logprob, "bytes": data}


def _characters_begun(token: Logprob) -> int:
    return 0 if token.is_control else sum(byte >> 6 != 0b10 for byte in bytes_of(token))
