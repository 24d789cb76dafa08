"""`splitsecond score`, which scores a file in a child process and prints each token's score."""

import logging
import math
from pathlib import Path
from typing import Annotated

import orjson
import typer

from splitsecond.attachments.reading import MAX_FILE_BYTES, read_file
from splitsecond.attachments.text import WESTERN
from splitsecond.child.process import Child, spawn
from splitsecond.child.wire import Launch, Score, Scored, Scoring
from splitsecond.cli import flags
from splitsecond.cli.flags import flag
from splitsecond.cli.runner import run
from splitsecond.errors import PlainError
from splitsecond.escapes import inert
from splitsecond.models.last_pick import LastModelChoice, read_pick
from splitsecond.models.obtain import obtain
from splitsecond.protocol.status import Failed, Loading, OnLoading
from splitsecond.protocol.tokens import Spelling
from splitsecond.settings import DeviceSettings, EngineSettings, ModelChoice, Settings
from splitsecond.terminal import showing_progress

MAX_CHARACTERS = 2_000_000

log = logging.getLogger(__name__)


class PlainFormat:
    def head(self, scoring: Scoring) -> str:
        return inert(f"{scoring.model} · {scoring.quant} · context {scoring.context:,}\n\n")

    def row(self, index: int, piece: Spelling, logprob: float | None) -> str:
        figure = "–" if logprob is None else f"{logprob:.4f}"
        return f"{figure:>9}  {piece if isinstance(piece, str) else bytes(piece)!r}\n"

    def foot(self, count: int, total: float, perplexity: float) -> str:
        figures = f"log-probability {total:,.2f} · perplexity {perplexity:,.3f}"
        return f"\nScored tokens {count:,} · {figures}\n"


class JsonFormat:
    """One JSON document, written in parts so that each token is printed as it is scored."""

    def head(self, scoring: Scoring) -> str:
        fields = {"model": scoring.model, "quant": scoring.quant, "context": scoring.context}
        return f'{_json(fields)[:-1]},"tokens":['

    def row(self, index: int, piece: Spelling, logprob: float | None) -> str:
        data = piece.encode() if isinstance(piece, str) else bytes(piece)
        fields = {"token": data.decode(errors="replace"), "bytes": list(data), "logprob": logprob}
        return f"{',' if index else ''}\n{_json(fields)}"

    def foot(self, count: int, total: float, perplexity: float) -> str:
        fields = {"scored_tokens": count, "logprob": total, "perplexity": perplexity}
        return f"\n],{_json(fields)[1:]}\n"


def _json(fields: object) -> str:
    return orjson.dumps(fields).decode()


def score(
    file: Annotated[Path, typer.Argument(help="A text file or a PDF.")],
    model: flags.ModelFlag = None,
    quant: flags.QuantFlag = None,
    context: flags.ContextFlag = None,
    threads: flags.ThreadsFlag = None,
    gpu_layers: flags.GpuLayersFlag = None,
    code_page: Annotated[str, flag("code-page", "For a file that is not Unicode.")] = WESTERN,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON document.")] = False,
    data_dir: flags.DataDirFlag = Settings.data_dir,
    models_dir: flags.ModelsDirFlag = ModelChoice.models_dir,
) -> None:
    """Print each token's log-probability, and the text's perplexity."""
    text = run(_read_text(file.expanduser(), code_page))
    last_pick = None if model or quant else read_pick(data_dir.expanduser())
    pick = last_pick or LastModelChoice(model or ModelChoice.name, quant)
    choice = ModelChoice(pick.model, pick.quant, models_dir.expanduser())
    devices = DeviceSettings(gpu_layers)
    settings = EngineSettings(context, threads, choice.is_exact, devices=devices)
    run(_score_text(text, choice, settings, JsonFormat() if json else PlainFormat()))


async def _read_text(path: Path, code_page: str) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise PlainError(f"Cannot read {path}: {error.strerror}.") from error
    if len(data) > MAX_FILE_BYTES:
        raise PlainError(f"{path} is larger than {MAX_FILE_BYTES // 2**20} MB. Use a part of it.")
    contents = await read_file(str(path), data, MAX_CHARACTERS, code_page)
    if contents.code_page:
        warning = "%s is not UTF-8, so it is read as %s. --code-page names another."
        log.warning(warning, path, contents.code_page)
    if contents.left_out:
        log.warning("Left out of %s: %s.", path, "; ".join(contents.left_out))
    return contents.text


async def _score_text(
    text: str, model: ModelChoice, settings: EngineSettings, output: PlainFormat | JsonFormat
) -> None:
    with showing_progress() as show:
        launch = Launch(await obtain(model, show), settings)
        async with spawn("splitsecond.worker.programs.score", Score(launch, text)) as child:
            await _print_scores(child, output, show)


async def _print_scores(child: Child, output: PlainFormat | JsonFormat, show: OnLoading) -> None:
    printed = 0
    scored = 0  # The first token may have no score.
    total = 0.0
    async for message in child.messages():
        match message:
            case Loading():
                show(message)
            case Failed(error):
                raise PlainError(error)
            case Scoring():
                print(output.head(message), end="")
            case Scored(tokens, left):
                rows = (output.row(index, *token) for index, token in enumerate(tokens, printed))
                print("".join(rows), end="", flush=True)
                logprobs = [logprob for _, logprob in tokens if logprob is not None]
                printed += len(tokens)
                scored += len(logprobs)
                total += sum(logprobs)
                show(Loading("Scoring", printed / (printed + left)))
                if not left:
                    print(output.foot(scored, total, math.exp(-total / scored)), end="")
                    return
    raise PlainError(f"The model's process stopped unexpectedly ({await child.exit_reason()}).")
