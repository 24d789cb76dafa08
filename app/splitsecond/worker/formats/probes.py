"""Probe chats, whose texts are easy to find again in what a template makes of them."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from splitsecond.protocol.request import Message, Tool, ToolCall

QUESTION, REASONING, ANSWER, RESULT = "probe_ask", "probe_think", "probe_answer", "probe_result"
DESCRIPTION = "probe_description"
NAMES = ("probe_tool_a", "probe_tool_b", "probe_tool_c")
IDS = ("probeida0", "probeidb0", "probeidc0")  # Mistral's templates take only nine characters.
KEYS = ("probe_key_a", "probe_key_b")
VALUES = ("probe_value_a", "probe_value_b")
ARGUMENTS = dict(zip(KEYS, VALUES, strict=True))

_PARAMETERS = {
    "type": "object",
    "properties": {key: {"type": "string", "description": "A key"} for key in KEYS},
    "required": list(KEYS),
}
TOOLS = tuple(Tool(name, DESCRIPTION, _PARAMETERS) for name in NAMES)
THINKING_ON = {"enable_thinking": True}
THINKING_OFF = {"enable_thinking": False, "thinking": False, "reasoning": False}

USER = Message("user", QUESTION)


class Render(Protocol):
    def __call__(
        self, messages: Sequence[Message], tools: Sequence[Tool] = ..., /, **variables: Any
    ) -> str:
        """Render a chat as it is. Return nothing if the template refuses it."""


def reply(content: str = "", *arguments: Mapping[str, Any], reasoning: str = "") -> Message:
    """Return an assistant's message with a call for each set of arguments."""
    calls = (ToolCall(NAMES[n], json.dumps(given), IDS[n]) for n, given in enumerate(arguments))
    return Message("assistant", content, calls=tuple(calls), reasoning=reasoning)


def after_question(render: Render) -> Callable[..., str]:
    """Return a function that renders messages after the question, or else the generation prompt."""

    def rendered(*messages: Message, **variables: Any) -> str:
        variables["add_generation_prompt"] = not messages
        chat = (USER, *messages)
        text = render(chat, TOOLS, **variables) or render(chat, **variables)
        return text.partition(QUESTION)[2]

    return rendered
