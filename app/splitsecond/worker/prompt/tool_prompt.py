"""Tools, calls and results as plain text, for a template that cannot render them itself."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby

from splitsecond.protocol.request import Message, Tool, ToolCall
from splitsecond.worker.formats.call_format import CallFormat

# docs/reference/tools.md quotes these texts.
INSTRUCTIONS = """\
You can use these tools:
<tools>
{tools}
</tools>
To use one, write:
{example}
You will then be told its result. Use it to answer. If no tool helps, just answer."""
# A model that was not trained on tools repeats any tags around a result in its answer.
RESULT = "Result: {result}\n\nUse this result to answer my question in plain words."

_EXAMPLE = ToolCall("NAME", '{"KEY": "VALUE"}')


def with_calls_written(message: Message, call_format: CallFormat) -> Message:
    if not message.calls:
        return message
    content = "\n".join(filter(None, [message.content, call_format.written(message.calls)]))
    return replace(message, content=content, calls=())


def with_results_as_user(messages: Iterable[Message]) -> list[Message]:
    turns: list[Message] = []
    for are_results, run in groupby(messages, lambda message: message.role == "tool"):
        if are_results:  # Roles must alternate, so several results make one turn.
            results = "\n\n".join(result.content for result in run)
            turns.append(Message("user", RESULT.format(result=results)))
        else:
            turns += run
    return turns


def with_instructions(
    messages: Sequence[Message], tools: Sequence[Tool], call_format: CallFormat
) -> list[Message]:
    listed = "\n".join(json.dumps(tool.definition, ensure_ascii=False) for tool in tools)
    text = INSTRUCTIONS.format(tools=listed, example=call_format.written([_EXAMPLE]))
    first, *rest = messages
    if first.role == "system":
        return [replace(first, content=f"{first.content}\n\n{text}"), *rest]
    return [Message("system", text), *messages]
