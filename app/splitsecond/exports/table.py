"""A conversation's figures as CSV: a row for each reply, on every branch."""

import asyncio
import csv
import io
import re
from collections.abc import AsyncIterator, Iterable
from typing import get_args

from splitsecond.chat.conversation import Conversation
from splitsecond.chat.turn import Turn
from splitsecond.metrics.figures import figures_of
from splitsecond.protocol import Phase

EXCERPT_CHARACTERS = 200

_FIGURES = (
    *("finish", "ttft_ms", "decode_ms", "total_ms", "tokens", "tokens_per_second"),
    *("prompt_tokens", "reused_tokens", "computed_tokens", "prefill_tokens_per_second"),
    *("on_screen_ms", "first_answer_ms", "reasoning_ms"),
)
_PHASES = (*get_args(Phase), "other")
_OPTIONS = ("temperature", "top_k", "top_p", "min_p", "repeat_penalty", "seed", "prefill")
_HEADER = (
    *("reply", "turn", "is_shown", "is_replay", "sent_at", "message", "model", "quant", *_FIGURES),
    *("gap_p50_ms", "gap_p95_ms", "gap_max_ms", *(f"phase_{name}_ms" for name in _PHASES)),
    *_OPTIONS,
)
# Also after a semicolon or a comma: a spreadsheet set to the other separator starts a cell there.
_FORMULA_START = re.compile(r"""(^|[;,])(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")


async def figures_table(conversation: Conversation) -> AsyncIterator[str]:
    yield "\ufeff" + _line(_HEADER)  # without the mark, Excel does not read UTF-8
    shown = set(conversation.branch)
    for turn in list(conversation.turns.values()):
        yield _line(_row(turn, is_shown=turn in shown))
        await asyncio.sleep(0)


def _row(turn: Turn, *, is_shown: bool) -> list[object]:
    figures, started = figures_of(turn.timeline), turn.timeline.first.started
    question, gaps = turn.question, figures.gap_ms
    return [
        *(turn.id, turn.depth + 1, is_shown, turn.timeline.replayed is not None),
        question.sent_at.isoformat(timespec="seconds"),
        question.message[:EXCERPT_CHARACTERS],
        *((started.model.name, started.model.quant) if started else (None, None)),
        *(getattr(figures, key) for key in _FIGURES),
        *(gaps.p50, gaps.p95, gaps.max),
        *((figures.phases_ms or {}).get(name) for name in _PHASES),
        *(getattr(started.options, name) if started else None for name in _OPTIONS),
    ]


def _line(values: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(map(_cell, values))
    return line.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, str):
        return _FORMULA_START.sub(r"\1'", re.sub(r"[\s\x00-\x1f]+", " ", value).strip())
    return round(value, 3) if isinstance(value, float) else value
