"""The fallback for a template without tool support: tools, calls and results become plain text."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from itertools import groupby

from splitsecond.protocol.request import Message, Tool
from splitsecond.worker.output.tool_call_formats import HERMES

# docs/reference/tools.md quotes this text.
INSTRUCTIONS = """\
You can use these tools:
<tools>
{tools}
</tools>
To use one, write:
{example}
Its result comes back in <tool_response> tags. Use it to answer. If no tool helps, just answer."""


def in_plain_turns(messages: Iterable[Message], tools: Sequence[Tool]) -> list[Message]:
    turns: list[Message] = []
    for are_results, run in groupby(messages, lambda message: message.role == "tool"):
        if are_results:  # Roles must alternate, so several results make one turn.
            results = (f"<tool_response>\n{result.content}\n</tool_response>" for result in run)
            turns.append(Message("user", "\n".join(results)))
        else:
            turns += map(_with_calls_written, run)
    return _with_instructions(turns, tools) if tools else turns


def _with_calls_written(message: Message) -> Message:
    calls = (HERMES.written(call.name, call.arguments) for call in message.calls)
    return Message(message.role, "\n".join(filter(None, [message.content, *calls])))


def _with_instructions(turns: list[Message], tools: Sequence[Tool]) -> list[Message]:
    listed = "\n".join(json.dumps(asdict(tool), ensure_ascii=False) for tool in tools)
    text = INSTRUCTIONS.format(tools=listed, example=HERMES.written("NAME", '{"KEY": "VALUE"}'))
    first, *rest = turns
    if first.role == "system":
        return [replace(first, content=f"{first.content}\n\n{text}"), *rest]
    return [Message("system", text), *turns]
