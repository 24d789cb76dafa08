"""The shape in which one template wants its messages, which is found by trying each."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple, Protocol

from splitsecond.errors import PlainError
from splitsecond.protocol.request import Message, Tool, ToolCall
from splitsecond.worker.formats import probes
from splitsecond.worker.prompt.sandboxed_template import Objects, TemplateLimitError

_REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking")
_PRINTED_PART = re.compile(r"""["']thinking["']: ?["']probe""")


class Template(Protocol):
    @property
    def source(self) -> str: ...

    def render(
        self, turns: Objects, tools: Objects | None, variables: Mapping[str, Any]
    ) -> str: ...


class _Quirks(NamedTuple):
    wants_parts: bool = False  # Some vision models' templates skip content that is a string.
    wants_tool_list: bool = False  # Some templates need a list even when there are no tools.
    wants_reasoning: bool = False  # Some refuse a reply without that field, though it is empty.
    wants_reasoning_part: bool = False  # Mistral's reads reasoning as a part of the content.
    wants_text_arguments: bool = False
    wants_short_ids: bool = False  # Mistral's templates take only nine letters and digits.
    wants_one_text: bool = False  # Some refuse or drop a call that has reasoning and content.


class TemplateDialect:
    def __init__(self, template: Template) -> None:
        self._template = template
        self._quirks = _Quirks()
        self._find(["wants_parts", "wants_tool_list"], probes.QUESTION)
        self._find(["wants_reasoning"], probes.ANSWER, probes.reply(probes.ANSWER))
        call = ToolCall(probes.NAMES[0], json.dumps(probes.ARGUMENTS), "call_with_a_long_id")
        called = Message("assistant", "", calls=(call,))
        self._find(["wants_text_arguments", "wants_short_ids"], probes.VALUES[0], called)
        reasoned = probes.reply("", probes.ARGUMENTS, reasoning=probes.REASONING)
        self._find(["wants_reasoning_part"], probes.REASONING, reasoned)
        both = probes.reply(probes.ANSWER, probes.ARGUMENTS, reasoning=probes.REASONING)
        self._find(["wants_one_text"], probes.VALUES[0], both)

    def render(
        self, messages: Sequence[Message], tools: Sequence[Tool], variables: Mapping[str, Any]
    ) -> str:
        names: dict[str, str] = {}
        turns = []
        for message in messages:
            names |= {call.id: call.name for call in message.calls}
            turns.append(self._turn(message, names.get(message.call_id)))
        listed = [{"type": "function", "function": tool.definition} for tool in tools]
        has_list = listed or self._quirks.wants_tool_list
        return self._template.render(turns, listed if has_list else None, variables)

    def try_render(
        self, messages: Sequence[Message], tools: Sequence[Tool] = (), /, **variables: Any
    ) -> str:
        """Render a probe. Return nothing if the template refuses it."""
        try:
            return self.render(messages, tools, probes.THINKING_ON | variables)
        except TemplateLimitError:  # Each further probe would take as long.
            raise
        except PlainError:
            return ""

    def _find(self, names: Sequence[str], text: str, *replies: Message) -> None:
        """Keep the first choice of these quirks with which the template writes the text."""
        before = self._quirks
        for values in product((False, True), repeat=len(names)):
            self._quirks = before._replace(**dict(zip(names, values, strict=True)))
            rendered = self.try_render([probes.USER, *replies], probes.TOOLS if replies else ())
            if text in rendered and not _PRINTED_PART.search(rendered):
                return
        self._quirks = before

    def _turn(self, message: Message, tool_name: str | None) -> dict[str, Any]:
        content, reasoning = message.content, message.reasoning
        if self._quirks.wants_one_text and message.calls and content:
            content, reasoning = "", f"{reasoning}\n\n{content}".lstrip()
        turn: dict[str, Any] = {"role": message.role, "content": content}
        if self._quirks.wants_parts:
            turn["content"] = [{"type": "text", "text": content}]
        if reasoning and self._quirks.wants_reasoning_part:
            thought = {"type": "thinking", "thinking": reasoning}
            turn["content"] = [thought, {"type": "text", "text": content}]
        if reasoning or (self._quirks.wants_reasoning and message.role == "assistant"):
            turn |= dict.fromkeys(_REASONING_FIELDS, reasoning)
        if message.calls:
            turn["tool_calls"] = list(map(self._call, message.calls))
        if message.role == "tool":
            turn |= {"tool_call_id": self._id(message.call_id), "name": tool_name}
        return turn

    def _call(self, call: ToolCall) -> dict[str, Any]:
        is_text = self._quirks.wants_text_arguments
        arguments = call.arguments if is_text else json.loads(call.arguments)
        function = {"name": call.name, "arguments": arguments}
        return {"id": self._id(call.id), "type": "function", "function": function}

    def _id(self, call_id: str) -> str:
        if not self._quirks.wants_short_ids or re.fullmatch("[A-Za-z0-9]{9}", call_id):
            return call_id
        return hashlib.sha256(ascii(call_id).encode()).hexdigest()[:9]
