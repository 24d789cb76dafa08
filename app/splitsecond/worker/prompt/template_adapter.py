"""The template adapter, which probes a chat template and reshapes messages to suit it.

Reshaping a chat for a template that is strict about roles never loses any text.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from itertools import product, starmap, takewhile
from typing import Any, NamedTuple, Protocol

from splitsecond.errors import PlainError
from splitsecond.protocol.request import Message, Tool, ToolCall
from splitsecond.worker.output.tool_call_formats import HERMES, ToolCallFormat, format_in
from splitsecond.worker.prompt.sandboxed_template import Objects, TemplateLimitError
from splitsecond.worker.prompt.tool_prompt import in_plain_turns

_PROBE = "probe_text"
_PROBE_TOOL = Tool(
    "probe_tool",
    "probe_description",
    {"type": "object", "properties": {"key": {"type": "string", "description": "A key"}}},
)
_PROBE_CALL = ToolCall(_PROBE_TOOL.name, '{"key": "value"}', "probe0001")

_BLANK = " "  # Some templates refuse an empty turn.


class Template(Protocol):
    @property
    def source(self) -> str: ...

    def render(self, turns: Objects, tools: Objects | None = None) -> str: ...


class _Quirks(NamedTuple):
    wants_parts: bool = False  # Some vision models' templates skip content that is a string.
    wants_tool_list: bool = False  # Some templates need a list even when there are no tools.


class TemplateAdapter:
    def __init__(self, template: Template) -> None:
        self._template = template
        self._probed: dict[str, bool] = {}

    @property
    def call_format(self) -> ToolCallFormat:
        return self._own_format or HERMES

    @property
    def knows_tools(self) -> bool:
        """Return whether the template has a call format, which the model was then trained on."""
        return self._own_format is not None

    def check(self) -> None:
        """Raise `PlainError` if the template cannot render even the simplest chat."""
        if _PROBE not in self._render([Message("user", _PROBE)]):
            raise PlainError("The model's chat template leaves the user's message out.")

    def render(self, messages: Sequence[Message], tools: Sequence[Tool] = ()) -> str:
        has_tools = tools or any(message.calls or message.role == "tool" for message in messages)
        if not has_tools:
            return self._render(self._arranged(messages))
        if self._own_format:
            has_short_ids = self._own_format.has_short_ids
            return self._render(self._arranged(messages), tools, has_short_ids=has_short_ids)
        return self._render(self._arranged(in_plain_turns(messages, tools)))

    def _arranged(self, messages: Sequence[Message]) -> Sequence[Message]:
        """Rearrange the messages only if the template would refuse them or leave one out."""
        if systems := [n for n, message in enumerate(messages) if message.role == "system"]:
            # A template that puts the system prompt in the last message may drop it after a tool.
            ending = " call tool" if messages[-1].role == "tool" else ""
            if not self._renders(f"system user{ending}"):
                messages = _fold_systems(messages, keeps_first=False)
            elif systems[-1] and not self._renders("system system user assistant system user"):
                messages = _fold_systems(messages, keeps_first=True)
        return (
            messages
            if self._renders("user user assistant assistant user")
            else _alternating(messages)
        )

    def _renders(self, roles: str) -> bool:
        """Return whether the template renders every message of a chat with these roles."""
        if roles not in self._probed:
            chat = [_probe(role, f"{_PROBE}{n}") for n, role in enumerate(roles.split())]
            rendered = self._try(chat, [_PROBE_TOOL] if "tool" in roles else [])
            self._probed[roles] = all(message.content in rendered for message in chat)
        return self._probed[roles]

    @cached_property
    def _quirks(self) -> _Quirks:
        for quirks in starmap(_Quirks, product((False, True), repeat=2)):
            if _PROBE in self._try([Message("user", _PROBE)], quirks=quirks):
                return quirks
        return _Quirks()

    @cached_property
    def _own_format(self) -> ToolCallFormat | None:
        """Return the template's call format, if it renders a tool, a call and its result."""
        chat = [Message("user", "Hi"), _probe("call", ""), _probe("tool", _PROBE)]
        rendered = self._try(chat, [_PROBE_TOOL])
        shows_all = _PROBE in rendered and _PROBE_TOOL.description in rendered
        return format_in(rendered, _PROBE_TOOL.name) if shows_all else None

    def _try(
        self, messages: Sequence[Message], tools: Sequence[Tool] = (), quirks: _Quirks | None = None
    ) -> str:
        try:
            return self._render(messages, tools, quirks)
        except TemplateLimitError:  # Each further probe would take as long.
            raise
        except PlainError:
            return ""

    def _render(
        self,
        messages: Sequence[Message],
        tools: Sequence[Tool] = (),
        quirks: _Quirks | None = None,
        has_short_ids: bool = False,
    ) -> str:
        wants_parts, wants_tool_list = quirks or self._quirks
        id_of = _short_id if has_short_ids else str
        names: dict[str, str] = {}
        turns = []
        for message in messages:
            turn: dict[str, Any] = {"role": message.role, "content": message.content}
            if wants_parts:
                turn["content"] = [{"type": "text", "text": message.content}]
            if message.calls:
                turn["tool_calls"] = [_call_dict(call, id_of(call.id)) for call in message.calls]
                names |= {call.id: call.name for call in message.calls}
            if message.role == "tool":
                turn |= {"tool_call_id": id_of(message.call_id), "name": names.get(message.call_id)}
            turns.append(turn)
        listed = [{"type": "function", "function": asdict(tool)} for tool in tools]
        return self._template.render(turns, listed if listed or wants_tool_list else None)


def _probe(role: Any, text: str) -> Message:
    if role == "call":
        return Message("assistant", "", calls=(_PROBE_CALL,))
    return Message(role, text, call_id=_PROBE_CALL.id)


def _call_dict(call: ToolCall, call_id: str) -> dict[str, Any]:
    function = {"name": call.name, "arguments": json.loads(call.arguments)}
    return {"id": call_id, "type": "function", "function": function}


def _short_id(call_id: str) -> str:
    is_short = re.fullmatch("[A-Za-z0-9]{9}", call_id)
    return call_id if is_short else hashlib.sha256(ascii(call_id).encode()).hexdigest()[:9]


def _fold_systems(messages: Sequence[Message], *, keeps_first: bool) -> list[Message]:
    """Turn system messages into user messages in place, so the prompt's start is unchanged."""
    kept = list(takewhile(lambda m: keeps_first and m.role == "system", messages))
    rest = (replace(m, role="user") if m.role == "system" else m for m in messages[len(kept) :])
    return _merged([*kept, *rest])


def _alternating(messages: Sequence[Message]) -> list[Message]:
    """Add blank turns so that the user starts, and never directly follows a tool's result."""
    turns: list[Message] = []
    for message in _merged(messages):
        previous = turns[-1].role if turns else "system"
        if message.role == "assistant" and previous == "system":
            turns.append(Message("user", _BLANK))
        elif message.role == "user" and previous == "tool":
            turns.append(Message("assistant", _BLANK))
        is_empty = message.role == "assistant" and not (message.content or message.calls)
        turns.append(replace(message, content=_BLANK) if is_empty else message)
    return turns


def _merged(messages: Iterable[Message]) -> list[Message]:
    """Join adjacent messages of one role, except tool results and those that follow a call."""
    runs: list[list[Message]] = []
    for message in messages:
        last = runs[-1][-1] if runs else None
        if last and last.role == message.role != "tool" and not last.calls:
            runs[-1].append(message)
        else:
            runs.append([message])
    return [
        replace(run[-1], content="\n\n".join(m.content for m in run if m.content)) for run in runs
    ]
