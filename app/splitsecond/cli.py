"""The command line. Each flag can also be given as SPLITSECOND_<NAME>."""

import asyncio
import logging
import re
from collections.abc import Coroutine
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
from pydantic import TypeAdapter, ValidationError

from splitsecond import main
from splitsecond.errors import PlainError
from splitsecond.protocol import MAX_PREFILL_CHUNK, Options, PrefillStrategy
from splitsecond.settings import (
    DEFAULT_DATA_DIR,
    DEFAULT_MODELS_DIR,
    STARTER_MODEL,
    EngineSettings,
    ModelChoice,
    ServerSettings,
    Settings,
)

T = TypeVar("T")

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # its tables cut long defaults short
    context_settings={"help_option_names": ["-h", "--help"]},
)


def flag(name: str, description: str, **rules: Any) -> Any:
    variable = "SPLITSECOND_" + name.upper().replace("-", "_")
    return typer.Option(f"--{name}", envvar=variable, help=description, **rules)


def _tag(value: str) -> str:
    if not re.fullmatch(r"[\w.-]+", value, re.ASCII):
        raise typer.BadParameter("give a name such as q8_0.")
    return value.lower()


MODEL_HELP = "A GGUF file, a Hugging Face repository (OWNER/NAME[:TAG]), or a safetensors folder."
QuantFlag = Annotated[
    str | None,
    flag(
        "quant",
        "f32 (exact), f16, q8_0, q4_0, or a GGUF repository's tag.",
        parser=_tag,
        metavar="Q",
    ),
]
ModelsDirFlag = Annotated[Path, flag("models-dir", "Where converted models are kept.")]


@app.callback(invoke_without_command=True)
def serve(
    command: typer.Context,
    model: Annotated[str, flag("model", MODEL_HELP)] = STARTER_MODEL,
    quant: QuantFlag = None,
    context: Annotated[
        int | None, flag("context", "Tokens that all chats share.", min=16, max=2**24)
    ] = None,
    threads: Annotated[int | None, flag("threads", "A fixed thread count.", min=1, max=512)] = None,
    prefill: Annotated[PrefillStrategy, flag("prefill", "How prompts are read.")] = "batched",
    prefill_chunk: Annotated[
        int | None, flag("prefill-chunk", "Tokens per batched step.", min=1, max=MAX_PREFILL_CHUNK)
    ] = None,
    temperature: Annotated[float | None, flag("temperature", "0 is greedy.")] = None,
    max_tokens: Annotated[int | None, flag("max-tokens", "The longest reply.")] = None,
    host: Annotated[str, flag("host", "Beyond loopback needs --token.")] = ServerSettings.host,
    port: Annotated[int, flag("port", "0 takes any free one.", min=0, max=65535)] = (
        ServerSettings.port
    ),
    token: Annotated[str | None, flag("token", "A secret that pages and socket ask for.")] = None,
    allowed_host: Annotated[
        list[str] | None, flag("allowed-host", "Another name to answer to. May be repeated.")
    ] = None,
    no_browser: Annotated[bool, flag("no-browser", "Do not open the browser.")] = False,
    data_dir: Annotated[Path, flag("data-dir", "Where the history is kept.")] = DEFAULT_DATA_DIR,
    models_dir: ModelsDirFlag = DEFAULT_MODELS_DIR,
) -> None:
    """Chat with a local language model, and see where each reply's time goes."""
    if command.invoked_subcommand:
        return
    defaults = _options(
        prefill=prefill, prefill_chunk=prefill_chunk, temperature=temperature, max_tokens=max_tokens
    )
    settings = Settings(
        ModelChoice(model, quant, models_dir.expanduser()),
        EngineSettings(context, threads, quant == "f32", defaults),
        ServerSettings(
            host, port, (token or "").strip(), tuple(allowed_host or ()), not no_browser
        ),
        data_dir.expanduser(),
    )
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("splitsecond").setLevel(logging.INFO)
    _run(main.serve(settings))


@app.command()
def pull(
    model: Annotated[str, typer.Argument(help=MODEL_HELP)],
    quant: QuantFlag = None,
    models_dir: ModelsDirFlag = DEFAULT_MODELS_DIR,
) -> None:
    """Fetch a model, convert it if need be, and print the path of its GGUF."""
    typer.echo(_run(main.pull(ModelChoice(model, quant, models_dir.expanduser()))))


def _options(**values: object) -> Options:
    try:
        return TypeAdapter(Options).validate_python(values)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0]).replace("_", "-")
        raise typer.BadParameter(problem["msg"], param_hint=f"--{name}") from error


def _run(work: Coroutine[None, None, T]) -> T:
    try:
        return asyncio.run(work)
    except PlainError as error:
        typer.echo(f"splitsecond: {error}", err=True)
        raise typer.Exit(1) from error
