"""A reply's tool calls and their results, as messages for the rounds and turns that follow."""

from dataclasses import replace

from splitsecond.protocol.request import Message, PartialToolCall
from splitsecond.timeline.timeline import Timeline


def exchanges_of(timeline: Timeline, depth: int, *, with_reasoning: bool) -> list[Message]:
    messages = []
    for index, (text, answer, call, result, _) in enumerate(timeline.exchanges):
        call_id = f"t{depth:04}c{index:03}"  # A stable id keeps the prompt cacheable.
        content = text.strip() if with_reasoning else answer
        messages.append(Message("assistant", content, calls=(replace(call, id=call_id),)))
        messages.append(Message("tool", result, call_id=call_id))
    return messages


def partial_call_of(timeline: Timeline) -> PartialToolCall | None:
    """Return the call that the reply's output ends in, if that was never finished."""
    last = next((round_ for round_ in reversed(timeline.rounds) if round_.emissions), None)
    if not last or not last.call:
        return None
    call = last.call
    is_complete = last.finished is not None and last.finished.finish == "tool_calls"
    return None if is_complete else PartialToolCall(call.name, call.arguments, last.likely_tokens)
