"""Figures as CSV: a row for each reply on every branch of a chat, or each request of a lab run."""

import asyncio
import csv
import io
import re
from collections.abc import AsyncIterator, Iterable
from dataclasses import astuple, fields
from typing import get_args

from splitsecond.chat.conversation import Conversation
from splitsecond.chat.turn import Turn
from splitsecond.lab.run import LabRun
from splitsecond.metrics.figures import Figures, Gaps, figures_of
from splitsecond.protocol.events import Phase

EXCERPT_CHARACTERS = 200
UTF8_BOM = "\ufeff"  # Excel does not read UTF-8 without it.

# A formula can also follow ";" or ",", where a spreadsheet with the other separator starts a cell.
_FORMULA_START = re.compile(r"""(^|[;,])(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")

_NESTED = ("gap_ms", "phases_ms", "after_ms", "speculation")
_FIGURES = tuple(field.name for field in fields(Figures) if field.name not in _NESTED)
_PHASES = (*get_args(Phase), "other", "suspended")
_OPTIONS = (
    *("temperature", "top_k", "top_p", "min_p", "repeat_penalty", "presence_penalty"),
    *("frequency_penalty", "seed", "prefill", "thinking", "reasoning_effort", "reasoning_budget"),
)
_FIGURE_COLUMNS = (
    *_FIGURES,
    *(f"gap_{field.name}_ms" for field in fields(Gaps)),
    *(f"phase_{name}_ms" for name in _PHASES),
)
_HEADER = (
    *("reply", "turn", "is_shown", "is_replay", "sent_at", "message", "model", "quant"),
    *_FIGURE_COLUMNS,
    *_OPTIONS,
    "logit_bias",
)
_SAMPLE_COLUMNS = ("run", "lab", "series", "setting", "round", "role", "sent_ms")


async def figures_table(conversation: Conversation) -> AsyncIterator[str]:
    yield UTF8_BOM + _csv_line(_HEADER)
    shown = set(conversation.branch)
    for turn in list(conversation.turns.values()):
        yield _csv_line(_row(turn, is_shown=turn in shown))
        await asyncio.sleep(0)


def _figure_cells(figures: Figures) -> list[object]:
    return [
        *(getattr(figures, key) for key in _FIGURES),
        *astuple(figures.gap_ms),
        *((figures.phases_ms or {}).get(name) for name in _PHASES),
    ]


def _row(turn: Turn, *, is_shown: bool) -> list[object]:
    question, started = turn.question, turn.timeline.first.started
    biases = started.options.logit_bias if started else None
    return [
        *(turn.id, turn.depth + 1, is_shown, turn.timeline.replayed is not None),
        question.sent_at.isoformat(timespec="seconds"),
        question.message[:EXCERPT_CHARACTERS],
        *((started.model.name, started.model.quant) if started else (None, None)),
        *_figure_cells(figures_of(turn.timeline)),
        *(getattr(started.options, name) if started else None for name in _OPTIONS),
        " ".join(f"{token}:{bias:g}" for token, bias in biases or ()),
    ]


def _csv_line(values: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(map(_cell, values))
    return line.getvalue()


def _cell(value: object) -> object:
    """Return a value as a cell: text on one line and never a formula, or a rounded float."""
    if isinstance(value, str):
        return _FORMULA_START.sub(r"\1'", re.sub(r"[\s\x00-\x1f]+", " ", value).strip())
    return round(value, 3) if isinstance(value, float) else value


def samples_table(run: LabRun) -> str:
    rows = (
        (run.id, run.lab, *astuple(s.label), s.sent_ms, *_figure_cells(s.metrics), s.error)
        for s in run.samples
    )
    return UTF8_BOM + "".join(
        map(_csv_line, ((*_SAMPLE_COLUMNS, *_FIGURE_COLUMNS, "error"), *rows))
    )
