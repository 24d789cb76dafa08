"""Conversations as Markdown, for reading: the branch that is shown, with each reply's figures."""

import asyncio
import re
import textwrap
from collections.abc import AsyncIterator, Iterable, Iterator

from splitsecond.chat.conversation import Conversation
from splitsecond.chat.turn import Turn
from splitsecond.chat.wording import as_prompt, fenced
from splitsecond.metrics import units
from splitsecond.metrics.timeline import Timeline


async def transcript(conversations: Iterable[Conversation]) -> AsyncIterator[str]:
    for conversation in conversations:
        branch = conversation.branch
        yield f"# {conversation.record.title or 'New chat'}\n\n"
        if hidden := len(conversation.turns) - len(branch):
            yield f"*Turns on other branches, which only the JSON export holds: {hidden}.*\n\n"
        system = ""
        for turn in branch:
            if turn.question.setup.system != system:
                system = turn.question.setup.system
                yield f"## System\n\n{_closed(system) or '*None.*'}\n\n"
            yield "".join(f"{part}\n\n" for part in _parts(turn) if part)
            await asyncio.sleep(0)


def _parts(turn: Turn) -> Iterator[str]:
    question, timeline = turn.question, turn.timeline
    reasoning, _ = timeline.split.whole()
    started = timeline.first.started
    yield f"## You, {question.sent_at.astimezone():%Y-%m-%d %H:%M}"
    if pictures := sum(bool(attachment.picture) for attachment in question.attachments):
        yield f"*Pictures, which only the JSON export holds: {pictures}.*"
    yield _closed(as_prompt(question.message, question.attachments))
    label = (
        f" (a replay, recorded on {timeline.server or turn.hardware.cpu})"
        if timeline.replayed
        else ""
    )
    yield f"## {started.model.name if started else 'Reply'}{label}"
    yield textwrap.indent(reasoning.strip(), "> ", lambda _line: True)
    for _, said, call, result, _ in timeline.exchanges:
        yield _closed(said)
        yield fenced(f"{call.name} {call.arguments}\n{result}")
    answer = timeline.split.last_answer
    yield fenced(answer) if answer and timeline.constraint else _closed(answer)
    yield (
        f"*First token {units.duration(timeline.ttft_ms)} · "
        f"decoding {units.duration(timeline.decode_ms)} · "
        f"speed {units.rate(timeline.tokens_per_second, timeline.rate_is_approximate)} · "
        f"tokens {units.count(timeline.tokens)} · {_ending(timeline)}"
        f"{f' · timed on arrival from {timeline.server}' if timeline.server else ''}*"
    )


def _ending(timeline: Timeline) -> str:
    finish = timeline.finished and timeline.finished.finish
    return "cut off" if finish in ("length", "context", "tool_calls") else timeline.state


def _closed(text: str) -> str:
    """A code fence that a reply left open would swallow the rest of the file."""
    opened = ""
    for fence, rest in re.findall(r"^( *(?:`{3,}+|~{3,}+))([^`\n]*)$", text, re.MULTILINE):
        if not opened:
            opened = fence
        elif fence.lstrip().startswith(opened.lstrip()) and not rest.strip():
            opened = ""
    return f"{text.rstrip()}\n{opened}".rstrip()
