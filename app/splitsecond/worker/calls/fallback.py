"""Tools for a template that knows none: they, their calls and results become ordinary text."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace

from splitsecond.protocol.request import Message, Tool
from splitsecond.worker.calls.forms import HERMES

# docs/tools.md quotes this.
INSTRUCTIONS = """\
You can use these tools:
<tools>
{tools}
</tools>
To use one, write:
{example}
Its result comes back in <tool_response> tags. Use it to answer. If no tool helps, just answer."""


def in_plain_turns(
    messages: Iterable[Message], tools: Sequence[Tool], *, has_system_role: bool
) -> list[Message]:
    turns: list[Message] = []
    previous = None
    for message in messages:
        if message.role == "tool":
            result = f"<tool_response>\n{message.content}\n</tool_response>"
            # Roles must alternate, so several results make one turn.
            earlier = f"{turns.pop().content}\n" if previous == "tool" else ""
            turns.append(Message("user", earlier + result))
        else:
            calls = (HERMES.written(call.name, call.arguments) for call in message.calls)
            content = "\n".join(filter(None, [message.content, *calls]))
            turns.append(Message(message.role, content))
        previous = message.role
    return _instructed(turns, tools, has_system_role) if tools else turns


def _instructed(
    turns: list[Message], tools: Sequence[Tool], has_system_role: bool
) -> list[Message]:
    listed = "\n".join(json.dumps(asdict(tool), ensure_ascii=False) for tool in tools)
    text = INSTRUCTIONS.format(tools=listed, example=HERMES.written("NAME", '{"KEY": "VALUE"}'))
    first, *rest = turns
    if first.role == "system":
        return [replace(first, content=f"{first.content}\n\n{text}"), *rest]
    if has_system_role:
        return [Message("system", text), *turns]
    return [replace(first, content=f"{text}\n\n{first.content}"), *rest]
