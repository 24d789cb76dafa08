"""One choice of a response, whole or as deltas: its text, its tool calls and its logprobs."""

import secrets
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

from splitsecond.protocol.events import CallPart, Emission
from splitsecond.protocol.request import Request
from splitsecond.protocol.tokens import Logprob, TokenLogprobs
from splitsecond.timeline.picks import bytes_of, spelling_of
from splitsecond.timeline.timeline import Timeline
from splitsecond.web.api.generation import JsonObject
from splitsecond.web.api.message_fields import InlineReasoning, SeparateReasoning, whole_fields


class TextChoice:
    def __init__(self, timeline: Timeline, request: Request) -> None:
        self._timeline = timeline
        self._has_logprobs = request.options.alternatives is not None
        self._text_offset = 0

    def full(self) -> JsonObject:
        return self.delta(*self._timeline.emissions)

    def delta(self, *emissions: Emission) -> JsonObject:
        text = "".join(emission.text for emission in emissions)
        return {"text": text, "logprobs": self._logprobs(emissions) if self._has_logprobs else None}

    def last_delta(self) -> JsonObject:
        return {"text": "", "logprobs": None}

    def _logprobs(self, emissions: Sequence[Emission]) -> JsonObject:
        picks = _picks_in(emissions)
        lengths = (_character_count(pick.token) for pick in picks)
        *offsets, self._text_offset = accumulate(lengths, initial=self._text_offset)
        return {
            "tokens": [spelling_of(pick.token) for pick in picks],
            "token_logprobs": [pick.token.logprob for pick in picks],
            "top_logprobs": [
                {spelling_of(token): token.logprob for token in (*pick.alternatives, pick.token)}
                for pick in picks
            ],
            "text_offset": offsets,
        }


class ChatChoice:
    def __init__(self, timeline: Timeline, request: Request, *, separates_reasoning: bool) -> None:
        self._timeline = timeline
        self._prefix = request.assistant_prefix
        self._separates_reasoning = separates_reasoning
        self._has_logprobs = request.options.alternatives is not None

    def full(self) -> JsonObject:
        timeline = self._timeline
        calls = [
            _tool_call(call.name, call.arguments) for call in timeline.first.calls if call.name
        ]
        message: JsonObject = {
            "role": "assistant",
            "content": None if calls else "",
            "refusal": None,
        }
        # Only a whole reply can show that a remote server left out the reasoning's opening tag.
        if timeline.split.reclassified_parts and self._separates_reasoning and not self._prefix:
            message |= whole_fields(*timeline.split.whole())
        else:
            message |= self._fields.add(timeline.first.text, is_last=True)
        if calls:
            message["tool_calls"] = calls
        return {"message": message, "logprobs": self._logprobs(timeline.emissions)}

    def delta(self, emission: Emission) -> JsonObject:
        delta: JsonObject = {"role": "assistant"} if len(self._timeline.emissions) == 1 else {}
        fields = self._fields.add(emission.text)
        delta |= fields if fields or emission.calls else {"content": ""}
        if calls := [_call_delta(part) for part in emission.calls if part.name or part.arguments]:
            delta["tool_calls"] = calls
        return {"delta": delta, "logprobs": self._logprobs([emission])}

    def last_delta(self) -> JsonObject:
        delta: JsonObject = {} if self._timeline.emissions else {"role": "assistant", "content": ""}
        return {"delta": delta | self._fields.add("", is_last=True), "logprobs": None}

    @cached_property
    def _fields(self) -> SeparateReasoning | InlineReasoning:
        """Wait until it is needed, since only a started reply tells whether a block is open."""
        started = self._timeline.first.started
        kind = SeparateReasoning if self._separates_reasoning else InlineReasoning
        return kind(self._prefix, is_open=bool(started and started.opens_reasoning))

    def _logprobs(self, emissions: Sequence[Emission]) -> JsonObject | None:
        if not self._has_logprobs:
            return None
        content = [
            _chat_logprob(pick.token)
            | {"top_logprobs": list(map(_chat_logprob, pick.alternatives))}
            for pick in _picks_in(emissions)
        ]
        return {"content": content, "refusal": None}


def _tool_call(name: str, arguments: str) -> JsonObject:
    function = {"name": name, "arguments": arguments}
    return {"id": f"call_{secrets.token_hex(12)}", "type": "function", "function": function}


def _call_delta(part: CallPart) -> JsonObject:
    if part.name:
        return {"index": part.index} | _tool_call(part.name, part.arguments)
    return {"index": part.index, "function": {"arguments": part.arguments}}


def _picks_in(emissions: Sequence[Emission]) -> list[TokenLogprobs]:
    return [pick for emission in emissions for pick in emission.picks or ()]


def _chat_logprob(token: Logprob) -> JsonObject:
    data = [] if token.is_control else list(bytes_of(token))
    return {"token": spelling_of(token), "logprob": token.logprob, "bytes": data}


def _character_count(token: Logprob) -> int:
    """Count the characters that start in a token, by skipping UTF-8's continuation bytes."""
    return 0 if token.is_control else sum(byte >> 6 != 0b10 for byte in bytes_of(token))
