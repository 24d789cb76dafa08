"""Messages in the shape that one model's template takes, which is found by trying it."""

import hashlib
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property
from typing import Any, Protocol

from splitsecond.errors import PlainError
from splitsecond.protocol.request import Call, Message, Tool
from splitsecond.worker.calls.fallback import in_plain_turns
from splitsecond.worker.calls.forms import HERMES, Form, form_in
from splitsecond.worker.confinement import Objects

_PROBE = "probe_text"
_PROBE_TOOL = Tool(
    "probe_tool",
    "probe_description",
    {"type": "object", "properties": {"key": {"type": "string", "description": "A key"}}},
)
_PROBE_CALL = Call(_PROBE_TOOL.name, '{"key": "value"}', "probe0001")


class Template(Protocol):
    @property
    def source(self) -> str: ...

    def render(self, turns: Objects, tools: Objects | None = None) -> str: ...


class Dialect:
    def __init__(self, template: Template) -> None:
        self._template = template

    @property
    def form(self) -> Form:
        return self._own_form or HERMES

    def check(self) -> None:
        """Raises `PlainError` for a template that is of no use for any chat."""
        if _PROBE not in self._render([Message("user", _PROBE)]):
            raise PlainError("The model's chat template leaves the user's message out.")

    def render(self, messages: Sequence[Message], tools: Sequence[Tool] = ()) -> str:
        has_tools = tools or any(message.calls or message.role == "tool" for message in messages)
        if not has_tools:
            return self._render(messages)
        if form := self._own_form:
            return self._render(messages, tools, has_short_ids=form.has_short_ids)
        return self._render(in_plain_turns(messages, tools, has_system_role=self._has_system_role))

    @cached_property
    def _wants_parts(self) -> bool:
        """Those of some vision models read only a list of parts, and skip a string."""
        for content in (_PROBE, _as_parts(_PROBE)):
            with suppress(PlainError):
                if _PROBE in self._template.render([{"role": "user", "content": content}]):
                    return isinstance(content, list)
        return False

    @cached_property
    def _has_system_role(self) -> bool:
        return _PROBE in self._try([Message("system", _PROBE), Message("user", "Hi")])

    @cached_property
    def _own_form(self) -> Form | None:
        """The template must show a tool, a call and its result."""
        called = Message("assistant", "", calls=(_PROBE_CALL,))
        chat = [Message("user", "Hi"), called, Message("tool", _PROBE, call_id=_PROBE_CALL.id)]
        rendered = self._try(chat, [_PROBE_TOOL])
        shows_all = _PROBE in rendered and _PROBE_TOOL.description in rendered
        return form_in(rendered, _PROBE_TOOL.name) if shows_all else None

    def _try(self, messages: Sequence[Message], tools: Sequence[Tool] = ()) -> str:
        with suppress(PlainError):
            return self._render(messages, tools)
        return ""

    def _render(
        self, messages: Sequence[Message], tools: Sequence[Tool] = (), has_short_ids: bool = False
    ) -> str:
        id_of = _short_id if has_short_ids else str
        names: dict[str, str] = {}
        turns = []
        for message in messages:
            content = _as_parts(message.content) if self._wants_parts else message.content
            turn: dict[str, Any] = {"role": message.role, "content": content}
            if message.calls:
                turn["tool_calls"] = [_as_given(call, id_of(call.id)) for call in message.calls]
                names |= {call.id: call.name for call in message.calls}
            if message.role == "tool":
                turn |= {"tool_call_id": id_of(message.call_id), "name": names.get(message.call_id)}
            turns.append(turn)
        listed = [{"type": "function", "function": asdict(tool)} for tool in tools]
        return self._template.render(turns, listed or None)


def _as_parts(text: str) -> list[dict[str, str]]:
    return [{"type": "text", "text": text}]


def _as_given(call: Call, call_id: str) -> dict[str, Any]:
    function = {"name": call.name, "arguments": json.loads(call.arguments)}
    return {"id": call_id, "type": "function", "function": function}


def _short_id(call_id: str) -> str:
    is_short = re.fullmatch("[A-Za-z0-9]{9}", call_id)
    return call_id if is_short else hashlib.sha256(ascii(call_id).encode()).hexdigest()[:9]
