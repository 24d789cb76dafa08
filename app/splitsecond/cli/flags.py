"""The flags that several commands share. Each can also be given as SPLITSECOND_<NAME>."""

import asyncio
import math
import re
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import typer
from pydantic import TypeAdapter, ValidationError

from splitsecond.addresses import api_address
from splitsecond.cli.interruption import EXIT_STATUS, cancelling_on_ctrl_c
from splitsecond.errors import PlainError
from splitsecond.escapes import inert
from splitsecond.protocol.cache import CacheMode
from splitsecond.protocol.sampling_params import MAX_PREFILL_CHUNK, PrefillStrategy
from splitsecond.settings import (
    ALL_LAYERS,
    MAX_CACHE_MB,
    MAX_CONTEXT,
    MAX_THREADS,
    MIN_CONTEXT,
    STARTER_MODEL,
    FlashAttention,
    IdleSettings,
    KvType,
)
from splitsecond.validation import Problem

T = TypeVar("T")


def flag(name: str, description: str, **rules: Any) -> Any:
    variable = "SPLITSECOND_" + name.upper().replace("-", "_")
    return typer.Option(f"--{name}", envvar=variable, help=description, **rules)


def _tag(value: str) -> str:
    if not re.fullmatch(r"[\w.-]+", value, re.ASCII):
        raise typer.BadParameter("give a name such as q8_0.")
    return value.lower()


def _url(value: str) -> str:
    try:
        return str(api_address(value))
    except PlainError as error:
        raise typer.BadParameter(str(error)) from error


def _layers(value: str) -> int | None:
    if value == "auto":
        return None
    if value in ("all", "-1"):  # as llama.cpp's users spell it
        return ALL_LAYERS
    if not re.fullmatch(r"[0-9]{1,9}", value):
        raise typer.BadParameter("give a number of layers, all, or auto.")
    return int(value)


def _seconds(value: str) -> float:
    with suppress(ValueError):
        if 0.1 <= (seconds := float(value)) < math.inf:
            return seconds
    raise typer.BadParameter("give a number of seconds, of 0.1 or more.")


MODEL_HELP = "A GGUF file, a Hugging Face repository (OWNER/NAME[:TAG]), or a safetensors folder."
ModelFlag = Annotated[
    str | None,
    flag("model", f"{MODEL_HELP} With --remote, a name there.", show_default=STARTER_MODEL),
]
QuantFlag = Annotated[
    str | None,
    flag(
        "quant",
        "f32 (exact), f16, q8_0, q4_0, or a GGUF repository's tag.",
        parser=_tag,
        metavar="Q",
    ),
]
ContextFlag = Annotated[
    int | None, flag("context", "Tokens that all chats share.", min=MIN_CONTEXT, max=MAX_CONTEXT)
]
ThreadsFlag = Annotated[
    int | None, flag("threads", "A fixed thread count.", min=1, max=MAX_THREADS)
]
PrefillFlag = Annotated[PrefillStrategy, flag("prefill", "How prompts are read.")]
PrefillChunkFlag = Annotated[
    int | None, flag("prefill-chunk", "Tokens per batched step.", min=1, max=MAX_PREFILL_CHUNK)
]
CacheFlag = Annotated[
    CacheMode | None, flag("cache", "Whether prompts are reused and parked.", show_default="on")
]
CacheMemoryFlag = Annotated[
    int | None,
    flag("cache-memory", "Megabytes for chats parked in memory.", min=0, max=MAX_CACHE_MB),
]
CacheDiskFlag = Annotated[
    int, flag("cache-disk", "Megabytes for chats parked on disk.", min=0, max=MAX_CACHE_MB)
]
SpeculationFlag = Annotated[
    Literal["on", "off"] | None,
    flag("speculation", "Whether tokens are guessed ahead.", show_default="on"),
]
DraftModelFlag = Annotated[
    str | None, flag("draft-model", "A smaller model of the same family, to guess tokens.")
]
MmprojFlag = Annotated[
    Path | None, flag("mmproj", "The model's projector for pictures, if it is not beside it.")
]
ChatTemplateFlag = Annotated[
    Path | None,
    flag("chat-template", "A Jinja template, in place of the model's own.", metavar="FILE"),
]
GpuLayersFlag = Annotated[
    int | None,
    flag(
        "gpu-layers",
        "Layers on the GPU: a number, all, or auto for all that fit.",
        parser=_layers,
        metavar="N",
        show_default="auto",
    ),
]
CpuExpertsFlag = Annotated[
    bool, flag("cpu-experts", "Keep a mixture of experts' experts off the GPU.")
]
KvCacheFlag = Annotated[
    KvType | None, flag("kv-cache", "The type of the KV cache.", show_default="f16")
]
FlashAttentionFlag = Annotated[
    FlashAttention | None,
    flag("flash-attention", "Whether attention is fused.", show_default="auto"),
]
ModelMemoryFlag = Annotated[
    int | None,
    flag(
        "model-memory",
        "Megabytes that a model may take.",
        min=1,
        max=MAX_CACHE_MB,
        show_default="what is available",
    ),
]
WarmAfterFlag = Annotated[
    float | None,
    flag("warm-after", "Idle seconds until the context is freed.", parser=_seconds, metavar="S"),
]
ColdAfterFlag = Annotated[
    float | None,
    flag("cold-after", "Idle seconds until the weights are too.", parser=_seconds, metavar="S"),
]
RemoteFlag = Annotated[
    str | None,
    flag(
        "remote",
        "An OpenAI-compatible server. Its key goes in SPLITSECOND_REMOTE_KEY.",
        parser=_url,
        metavar="URL",
    ),
]
PatienceFlag = Annotated[
    float, flag("remote-patience", "Seconds of silence that end its reply.", min=0.1, max=86_400)
]
DataDirFlag = Annotated[Path, flag("data-dir", "Where the history and the lab's runs are kept.")]
ModelsDirFlag = Annotated[Path, flag("models-dir", "Where converted models are kept.")]
BoothConfigFlag = Annotated[Path | None, flag("booth-config", "A booth's settings, in TOML.")]


def idle_of(warm_after: float | None, cold_after: float | None, *, is_booth: bool) -> IdleSettings:
    if is_booth and (warm_after or cold_after):
        name = "--warm-after" if warm_after else "--cold-after"
        raise typer.BadParameter("a booth keeps its model active.", param_hint=name)
    return IdleSettings(warm_after, cold_after)


def existing(path: Path | None, kind: str, flag_name: str) -> Path | None:
    if path and not path.expanduser().is_file():
        raise typer.BadParameter(f"there is no {kind} file at {path}.", param_hint=flag_name)
    return path and path.expanduser().absolute()


def validated(kind: type[T], **values: object) -> T:
    try:
        return TypeAdapter(kind).validate_python(values)
    except ValidationError as error:
        problem = Problem.first_in(error)
        name = problem.path[0].replace("_", "-")
        raise typer.BadParameter(problem.reason, param_hint=f"--{name}") from error


def run(work: Coroutine[None, None, T]) -> T:
    runner = asyncio.Runner()
    task = runner.get_loop().create_task(work)
    with cancelling_on_ctrl_c(task), runner:
        try:
            return runner.get_loop().run_until_complete(task)
        except asyncio.CancelledError as error:
            raise typer.Exit(EXIT_STATUS) from error
        except PlainError as error:
            typer.echo(inert(f"splitsecond: {error}"), err=True)
            raise typer.Exit(1) from error
