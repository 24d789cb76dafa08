"""Replies in Anthropic's JSON, whole or as events, with the same figures as a chat completion."""

import orjson
from pydantic_core import from_json, to_json

from splitsecond.protocol.events import Emission, Event, Finished, Started
from splitsecond.protocol.request import Request
from splitsecond.timeline.timeline import Timeline
from splitsecond.web.api.anthropic.request import MessagesRequest
from splitsecond.web.api.errors import ApiError
from splitsecond.web.api.generation import JsonObject, ResponseBuilder, server_sent_event
from splitsecond.web.api.output_items import ItemSplitter, ItemStep, OutputItem
from splitsecond.web.api.timings import cached_tokens, figure_fields

SIGNATURE = "unsigned"  # Some clients do not send back reasoning that has no signature.

_STOP_REASONS = {
    "stop": "end_turn",
    "tool_calls": "tool_use",
    "length": "max_tokens",
    "context": "model_context_window_exceeded",
}
_DELTAS = {
    "reasoning": ("thinking_delta", "thinking"),
    "text": ("text_delta", "text"),
    "call": ("input_json_delta", "partial_json"),
}


class MessagesBuilder(ResponseBuilder[MessagesRequest]):
    def __init__(
        self, body: MessagesRequest, request: Request, timelines: list[Timeline], created: int
    ) -> None:
        super().__init__(body, request, timelines, created)
        [self._timeline] = timelines
        self._splitter = ItemSplitter(self._timeline, request.assistant_prefix, "toolu_")
        self._has_started = False

    def full_response(self) -> JsonObject:
        items = self._splitter.whole() if self.body.max_tokens else []
        content = [_block(item, item.text, SIGNATURE) for item in items]
        return self._message(content) | self._stop() | figure_fields(self._timeline)

    def stream_events(self, index: int, event: Event) -> bytes:
        match event:
            case Started():
                return self._start()
            case Emission():
                return self._start() + self._block_events(self._splitter.add(event))
            case Finished():
                return self._start() + self._block_events(self._splitter.finish())
        return b""

    def keep_alive(self) -> bytes:
        return _event("ping")

    def stream_end(self, error: ApiError | None) -> bytes:
        if error:
            last_block = self._last_block() if error.is_stop else b""
            return last_block + server_sent_event(error.anthropic_body, "error")
        figures = figure_fields(self._timeline)
        delta = _event("message_delta", delta=self._stop(), usage=self._usage(), **figures)
        return delta + _event("message_stop")

    def _start(self) -> bytes:
        if self._has_started:
            return b""
        self._has_started = True
        return _event("message_start", message=self._message([]))

    def _last_block(self) -> bytes:
        """End a block, since Claude Code sends a failed request again unless one has ended.

        A call stays open, or it would be run. Without text or reasoning, an empty text serves.
        """
        items = self._splitter.items
        if items and items[-1].kind != "call":
            return self._block_events([ItemStep("end", items[-1])])
        empty = OutputItem("text", len(items))
        steps = [ItemStep("start", empty), ItemStep("end", empty)]
        return self._start() + self._block_events(steps)

    def _block_events(self, steps: list[ItemStep]) -> bytes:
        return b"".join(map(_step_events, steps)) if self.body.max_tokens else b""

    def _message(self, content: list[JsonObject]) -> JsonObject:
        return {
            "id": self.request.id,
            "type": "message",
            "role": "assistant",
            "model": self.model_name,
            "content": content,
            "stop_reason": None,
            "stop_sequence": None,
            "usage": self._usage(),
        }

    def _stop(self) -> JsonObject:
        finished = self._timeline.finished
        assert finished
        reason = "stop_sequence" if finished.stop_string else _STOP_REASONS[finished.finish]
        return {"stop_reason": reason, "stop_sequence": finished.stop_string}

    def _usage(self) -> JsonObject:
        """Return the counts so far. One that a remote server has not reported is None."""
        round_ = self._timeline.first
        prompt = round_.prompt_tokens
        cached = cached_tokens(round_)
        reasoning = self._timeline.reasoning_tokens
        return {
            "input_tokens": None if prompt is None else prompt - (cached or 0),
            "cache_read_input_tokens": cached,
            "cache_creation_input_tokens": 0,  # Clients add all three to get the prompt's size.
            "output_tokens": round_.tokens,
            "output_tokens_details": None if reasoning is None else {"thinking_tokens": reasoning},
        }


def _step_events(step: ItemStep) -> bytes:
    item = step.item
    if step.kind == "start":
        return _event("content_block_start", index=item.index, content_block=_block(item, "", ""))
    if step.kind == "delta":
        kind, field = _DELTAS[item.kind]
        return _delta(item, {"type": kind, field: step.text})
    stop = _event("content_block_stop", index=item.index)
    if item.kind == "reasoning":
        return _delta(item, {"type": "signature_delta", "signature": SIGNATURE}) + stop
    return stop


def _block(item: OutputItem, text: str, signature: str) -> JsonObject:
    if item.kind == "reasoning":
        return {"type": "thinking", "thinking": text, "signature": signature}
    if item.kind == "text":
        return {"type": "text", "text": text}
    return {"type": "tool_use", "id": item.call_id, "name": item.name, "input": _input(text)}


def _input(arguments: str) -> orjson.Fragment:
    """Return the object that the SDK would read from a stream, even if the call was cut off."""
    try:
        value = from_json(arguments, allow_partial=True)
    except ValueError:
        value = None
    # orjson itself would refuse an integer of more than 64 bits.
    return orjson.Fragment(to_json(value if isinstance(value, dict) else {}, inf_nan_mode="null"))


def _delta(item: OutputItem, delta: JsonObject) -> bytes:
    return _event("content_block_delta", index=item.index, delta=delta)


def _event(name: str, **fields: object) -> bytes:
    return server_sent_event({"type": name, **fields}, name)
