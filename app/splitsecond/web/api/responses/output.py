"""Each type of output item as JSON, and the events that stream what is inside it."""

import secrets
from abc import ABC, abstractmethod
from typing import ClassVar

import orjson

from splitsecond.web.api.generation import JsonObject
from splitsecond.web.api.output_items import OutputItem
from splitsecond.web.api.responses.input_items import PLAIN_REASONING
from splitsecond.web.api.responses.request import ResponsesRequest
from splitsecond.web.api.responses.tools import FlatTool

# The keys are the events' types without "response.", in the order in which they are sent.
ItemEvents = dict[str, JsonObject]


class ItemWriter(ABC):
    type: ClassVar[str]
    id_prefix: ClassVar[str]

    def __init__(self, item: OutputItem, tool: FlatTool | None) -> None:
        self.item = item
        self.tool = tool
        self.id = self.id_prefix + secrets.token_hex(12)

    def json(self, status: str, *, is_empty: bool = False) -> JsonObject:
        text = "" if is_empty else self.item.text
        return {"id": self.id, "type": self.type, "status": status} | self._fields(text)

    def start(self) -> ItemEvents:
        return {}

    def delta(self, text: str) -> ItemEvents:
        return {}

    def end(self) -> ItemEvents:
        return {}

    @abstractmethod
    def _fields(self, text: str) -> JsonObject: ...


class _Message(ItemWriter):
    type = "message"
    id_prefix = "msg_"

    def start(self) -> ItemEvents:
        return {"content_part.added": {"content_index": 0, "part": self._part("")}}

    def delta(self, text: str) -> ItemEvents:
        return {"output_text.delta": {"content_index": 0, "delta": text, "logprobs": []}}

    def end(self) -> ItemEvents:
        text = self.item.text
        return {
            "output_text.done": {"content_index": 0, "text": text, "logprobs": []},
            "content_part.done": {"content_index": 0, "part": self._part(text)},
        }

    def _fields(self, text: str) -> JsonObject:
        return {"role": "assistant", "content": [self._part(text)] if text else []}

    def _part(self, text: str) -> JsonObject:
        return {"type": "output_text", "text": text, "annotations": []}


class _Reasoning(ItemWriter):
    type = "reasoning"
    id_prefix = "rs_"
    part_event = "content_part"
    text_event = "reasoning_text"
    part_type = "reasoning_text"
    index = "content_index"

    def start(self) -> ItemEvents:
        return {f"{self.part_event}.added": {self.index: 0, "part": self._part("")}}

    def delta(self, text: str) -> ItemEvents:
        return {f"{self.text_event}.delta": {self.index: 0, "delta": text}}

    def end(self) -> ItemEvents:
        text = self.item.text
        return {
            f"{self.text_event}.done": {self.index: 0, "text": text},
            f"{self.part_event}.done": {self.index: 0, "part": self._part(text)},
        }

    def _fields(self, text: str) -> JsonObject:
        return {
            "summary": [],
            "content": [{"type": "reasoning_text", "text": text}] if text else [],
            "encrypted_content": PLAIN_REASONING + text if text else None,
        }

    def _part(self, text: str) -> JsonObject:
        return {"type": self.part_type, "text": text}


class _SummarisedReasoning(_Reasoning):
    """A client that asks for a summary shows only that, so it gets the whole reasoning there."""

    part_event = "reasoning_summary_part"
    text_event = "reasoning_summary_text"
    part_type = "summary_text"
    index = "summary_index"

    def _fields(self, text: str) -> JsonObject:
        return super()._fields(text) | {"summary": [self._part(text)] if text else []}


class _Call(ItemWriter):
    def _names(self) -> JsonObject:
        tool = self.tool
        names = {"call_id": self.item.call_id, "name": tool.name if tool else self.item.name}
        return names | {"namespace": tool.namespace} if tool and tool.namespace else names


class _FunctionCall(_Call):
    type = "function_call"
    id_prefix = "fc_"

    def delta(self, text: str) -> ItemEvents:
        return {"function_call_arguments.delta": {"delta": text}}

    def end(self) -> ItemEvents:
        name = self._names()["name"]
        return {"function_call_arguments.done": {"name": name, "arguments": self.item.text}}

    def _fields(self, text: str) -> JsonObject:
        return self._names() | {"arguments": text}


class _CustomCall(_Call):
    """The input is sent only when it is whole, because a client would run half of a script."""

    type = "custom_tool_call"
    id_prefix = "ctc_"

    def end(self) -> ItemEvents:
        text = self._fields(self.item.text)["input"]
        return {
            "custom_tool_call_input.delta": {"delta": text},
            "custom_tool_call_input.done": {"input": text},
        }

    def _fields(self, text: str) -> JsonObject:
        given = _object_in(text).get("input")
        return self._names() | {"input": given if isinstance(given, str) else ""}


class _ToolSearchCall(_Call):
    type = "tool_search_call"
    id_prefix = "tsc_"

    def _fields(self, text: str) -> JsonObject:
        return {"call_id": self.item.call_id, "execution": "client", "arguments": _object_in(text)}


_CALLS: dict[str, type[_Call]] = {
    "function": _FunctionCall,
    "custom": _CustomCall,
    "tool_search": _ToolSearchCall,
}


def writer_for(item: OutputItem, body: ResponsesRequest) -> ItemWriter:
    if item.kind == "text":
        return _Message(item, None)
    if item.kind == "reasoning":
        return (_SummarisedReasoning if body.reasoning.summary else _Reasoning)(item, None)
    tool = body.tool_named(item.name)  # A remote model may call a tool that was not offered.
    return _CALLS[tool.type if tool else "function"](item, tool)


def _object_in(arguments: str) -> JsonObject:
    try:
        value = orjson.loads(arguments)
    except orjson.JSONDecodeError:
        return {}
    return value if isinstance(value, dict) else {}
