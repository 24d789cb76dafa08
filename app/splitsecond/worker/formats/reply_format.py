"""A model's whole format for replies: derived from its template where possible, or else known."""

import json
from collections.abc import Collection
from dataclasses import dataclass, replace

from splitsecond.protocol.events import joined_parts
from splitsecond.protocol.request import Message
from splitsecond.worker.formats import probes
from splitsecond.worker.formats.call_analysis import CallAnalysis
from splitsecond.worker.formats.call_format import HERMES, UNRENDERED, CallFormat
from splitsecond.worker.formats.call_parser import ToolCallParser
from splitsecond.worker.formats.markup import until_any
from splitsecond.worker.formats.reasoning_analysis import ReasoningAnalysis
from splitsecond.worker.formats.reasoning_format import THINK, ReasoningFormat

# A model that was not trained on tools would go on calling, so our prompt allows one call.
PROMPTED = replace(HERMES, next=(), is_trained=False)


@dataclass(frozen=True)
class ReplyFormat:
    reasoning: ReasoningFormat = THINK
    calls: CallFormat = PROMPTED
    reasons: bool = False
    has_own_calls: bool = False
    takes_inline_reasoning: bool = False  # A message's text may begin with its reasoning.
    # These say what the template writes itself. The rest is put in the messages' text.
    renders_reasoning: bool = False
    renders_calls: bool = False
    describes_tools: bool = False


def reply_format_of(render: probes.Render, source: str, turn_ends: Collection[str]) -> ReplyFormat:
    rendered = probes.after_question(render)
    reasoning = ReasoningAnalysis(rendered, source)
    analysis = CallAnalysis(rendered, reasoning)
    answer_end = until_any(reasoning.turn_end, turn_ends).strip()
    closing = reasoning.format.closing.strip()
    inline = rendered(probes.reply(closing + probes.ANSWER, probes.ARGUMENTS))
    found = ReplyFormat(
        replace(reasoning.format, answer_end=answer_end),
        reasons=reasoning.reasons,
        # Some templates write an empty block of their own.
        takes_inline_reasoning=reasoning.reasons and inline.count(closing) < 2,
        renders_reasoning=reasoning.renders_reasoning,
    )
    result = Message("tool", probes.RESULT, call_id=probes.IDS[0])
    exchange = render([probes.USER, probes.reply("", probes.ARGUMENTS), result], probes.TOOLS)
    if probes.RESULT not in exchange:
        return found
    found_tools = replace(found, has_own_calls=True, describes_tools=probes.DESCRIPTION in exchange)

    derived = analysis.format()
    if derived and _reads_back(derived, analysis.calls(probes.ARGUMENTS)):
        separator = found.reasoning.separator or analysis.separator(derived)
        return replace(
            found_tools,
            reasoning=replace(found.reasoning, separator=until_any(separator, turn_ends)),
            calls=derived.ending_at(turn_ends),
            renders_calls=True,
            # Text that is apart from its calls would make a turn of reasoning alone.
            takes_inline_reasoning=found.takes_inline_reasoning and not separator,
        )
    known = next((known for text, known in UNRENDERED.items() if text in source), None)
    return replace(found_tools, calls=known) if known and found_tools.describes_tools else found


def _reads_back(call_format: CallFormat, text: str) -> bool:
    parser = ToolCallParser(call_format, probes.TOOLS)
    [part, *_] = joined_parts(part for character in text + " " for part in parser.add(character))
    return (part.name, part.arguments) == (probes.NAMES[0], json.dumps(probes.ARGUMENTS))
