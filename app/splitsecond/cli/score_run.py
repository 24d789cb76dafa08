"""Scoring a file in a process of its own, and printing each token as its score comes."""

import logging
import math
from pathlib import Path

from splitsecond.attachments.reading import MAX_FILE_BYTES, read_file
from splitsecond.child.process import Child, spawn
from splitsecond.child.wire import Launch, Query, Scored, Scoring
from splitsecond.cli.score_sheets import Sheet
from splitsecond.errors import PlainError
from splitsecond.models.obtain import obtain
from splitsecond.protocol.status import Failed, Loading, OnLoading
from splitsecond.protocol.tokens import TokenizeRequest
from splitsecond.settings import EngineSettings, ModelChoice
from splitsecond.terminal import showing_progress

MAX_CHARACTERS = 2_000_000

log = logging.getLogger(__name__)


async def text_of(path: Path, code_page: str) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise PlainError(f"Cannot read {path}: {error.strerror}.") from error
    if len(data) > MAX_FILE_BYTES:
        raise PlainError(f"{path} is larger than {MAX_FILE_BYTES // 2**20} MB. Use a part of it.")
    contents = await read_file(str(path), data, MAX_CHARACTERS, code_page)
    if contents.code_page:
        log.warning(
            "%s is not UTF-8, so it is read as %s. --code-page names another.",
            path,
            contents.code_page,
        )
    return contents.text


async def score_text(text: str, model: ModelChoice, settings: EngineSettings, sheet: Sheet) -> None:
    with showing_progress() as show:
        launch = Launch(await obtain(model, show), settings)
        async with spawn("splitsecond.worker.programs.score", launch) as child:
            child.send(Query(0, TokenizeRequest(text)))
            await _print_scores(child, sheet, show)


async def _print_scores(child: Child, sheet: Sheet, show: OnLoading) -> None:
    printed, count, total = 0, 0, 0.0
    async for report in child.reports():
        match report:
            case Loading():
                show(report)
            case Failed(error):
                raise PlainError(error)
            case Scoring():
                print(sheet.head(report), end="")
            case Scored(tokens, left):
                rows = (sheet.row(index, *token) for index, token in enumerate(tokens, printed))
                print("".join(rows), end="", flush=True)
                logprobs = [logprob for _, logprob in tokens if logprob is not None]
                printed += len(tokens)
                count, total = count + len(logprobs), total + sum(logprobs)
                show(Loading("Scoring", printed / (printed + left)))
                if not left:
                    print(sheet.foot(count, total, math.exp(-total / count)), end="")
                    return
    raise PlainError(f"The model's process stopped unexpectedly ({await child.fate()}).")
