"""`splitsecond score`."""

import sys
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated, cast

import typer

from splitsecond.attachments.text import WESTERN
from splitsecond.cli.flags import (
    ContextFlag,
    DataDirFlag,
    GpuLayersFlag,
    ModelFlag,
    ModelsDirFlag,
    QuantFlag,
    ThreadsFlag,
    flag,
    run,
)
from splitsecond.cli.score_run import score_text, text_of
from splitsecond.cli.score_sheets import JsonSheet, PlainSheet
from splitsecond.models.last_pick import Picked, read_pick
from splitsecond.settings import (
    DEFAULT_DATA_DIR,
    DEFAULT_MODELS_DIR,
    STARTER_MODEL,
    DeviceSettings,
    EngineSettings,
    ModelChoice,
)


def score(
    file: Annotated[Path, typer.Argument(help="A text file or a PDF.")],
    model: ModelFlag = None,
    quant: QuantFlag = None,
    context: ContextFlag = None,
    threads: ThreadsFlag = None,
    gpu_layers: GpuLayersFlag = None,
    code_page: Annotated[str, flag("code-page", "For a file that is not Unicode.")] = WESTERN,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON document.")] = False,
    data_dir: DataDirFlag = DEFAULT_DATA_DIR,
    models_dir: ModelsDirFlag = DEFAULT_MODELS_DIR,
) -> None:
    """Print each token's log-probability, and the text's perplexity."""
    text = run(text_of(file.expanduser(), code_page))
    last = None if model or quant else read_pick(data_dir.expanduser())
    pick = last or Picked(model or STARTER_MODEL, quant)
    choice = ModelChoice(pick.model, pick.quant, models_dir.expanduser())
    devices = DeviceSettings(gpu_layers)
    settings = EngineSettings(context, threads, pick.quant == "f32", devices=devices)
    cast(TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8")  # tokens are in any script
    run(score_text(text, choice, settings, JsonSheet() if json else PlainSheet()))
