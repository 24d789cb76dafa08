"""The messages that tell a model of a reply's tool calls and their results."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from splitsecond.protocol.request import InlineImage, Message
from splitsecond.protocol.result_pictures import with_notes
from splitsecond.timeline.tool_exchange import CallResult, ToolExchange


def tool_messages(
    exchanges: Sequence[ToolExchange], depth: int, *, with_reasoning: bool, with_pictures: bool
) -> Iterator[Message]:
    """Yield each round's calls as one message, and then a message for each result."""
    stable_ids = (f"t{depth:04}c{n:03}" for n in count())  # These keep the prompt cacheable.
    for exchange in exchanges:
        results = exchange.results
        pairs = zip(results, stable_ids, strict=False)
        calls = tuple(replace(result.call, id=result.call.id or id_) for result, id_ in pairs)
        reasoning = exchange.reasoning if with_reasoning else ""
        yield Message("assistant", exchange.answer, calls=calls, reasoning=reasoning)
        answers = list(map(_result_message, results, (call.id for call in calls)))
        yield from answers if with_pictures else with_notes(answers)


def _result_message(result: CallResult, call_id: str) -> Message:
    images = tuple(InlineImage(picture.url, len(result.text)) for picture in result.pictures)
    return Message("tool", result.text, images, call_id=call_id)
