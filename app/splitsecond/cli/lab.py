"""The lab's command. A choice that is left out is the experiment's own default."""

from pathlib import Path
from typing import Annotated, Any

import typer

from splitsecond.cli import flags
from splitsecond.cli.engine_flags import settings_of
from splitsecond.cli.lab_run import Outputs, run_lab
from splitsecond.errors import PlainError
from splitsecond.lab.experiments import EXPERIMENTS
from splitsecond.settings import (
    DEFAULT_DATA_DIR,
    DEFAULT_MODELS_DIR,
    Remote,
)

_CHOICES = {name for plan in EXPERIMENTS.values() for name in plan.model_fields}


def _choice(name: str, meaning: str, metavar: str = "N") -> Any:
    """Its help names the experiments that take it, each with its default."""
    uses = [
        f"{plan.name}{_shown(field.default)}"
        for plan in EXPERIMENTS.values()
        if (field := plan.model_fields.get(name))
    ]
    return typer.Option(
        f"--{name.replace('_', '-')}", metavar=metavar, help=f"{meaning} For {'; '.join(uses)}."
    )


def _shown(default: object) -> str:
    text = ",".join(map(str, default)) if isinstance(default, tuple) else default
    return "" if default is None else f" ({text})"


def _file(name: str, contents: str) -> Any:
    return typer.Option(f"--{name}", metavar="FILE", help=f"Write {contents} there.")


def lab(
    command: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME", help=f"{', '.join(EXPERIMENTS)}.")],
    url: Annotated[
        str | None, typer.Argument(metavar="[URL]", help="The other server, for versus.")
    ] = None,
    model: flags.ModelFlag = None,
    remote: flags.RemoteFlag = None,
    json: Annotated[Path | None, _file("json", "the results and every sample")] = None,
    csv: Annotated[Path | None, _file("csv", "the samples")] = None,
    html: Annotated[Path | None, _file("html", "a report with charts")] = None,
    rounds: Annotated[str | None, _choice("rounds", "Repeats.")] = None,
    mode: Annotated[
        str | None, _choice("mode", "salted, or repeat for cache hits.", "MODE")
    ] = None,
    sizes: Annotated[str | None, _choice("sizes", "Prompt sizes.", "N,N")] = None,
    arm: Annotated[list[str] | None, _choice("arm", "May be repeated.", "NAME=VALUE,…")] = None,
    chunks: Annotated[str | None, _choice("chunks", "Chunk sizes.", "N,N")] = None,
    depths: Annotated[str | None, _choice("depths", "Tokens already held.", "N,N")] = None,
    users: Annotated[str | None, _choice("users", "The most at once.")] = None,
    ttft_limit: Annotated[str | None, _choice("ttft_limit", "The longest wait.", "MS")] = None,
    gap_limit: Annotated[str | None, _choice("gap_limit", "The longest gap.", "MS")] = None,
    prompt_tokens: Annotated[str | None, _choice("prompt_tokens", "Of each request.")] = None,
    reply_tokens: Annotated[str | None, _choice("reply_tokens", "Of each request.")] = None,
    pairs: Annotated[str | None, _choice("pairs", "An even number.")] = None,
    workloads: Annotated[str | None, _choice("workloads", "Only these.", "NAME,NAME")] = None,
    their_model: Annotated[str | None, _choice("their_model", "If it has several.", "NAME")] = None,
    quant: flags.QuantFlag = None,
    chat_template: flags.ChatTemplateFlag = None,
    context: flags.ContextFlag = None,
    threads: flags.ThreadsFlag = None,
    prefill: flags.PrefillFlag = "batched",
    prefill_chunk: flags.PrefillChunkFlag = None,
    cache: flags.CacheFlag = None,
    speculation: flags.SpeculationFlag = None,
    draft_model: flags.DraftModelFlag = None,
    gpu_layers: flags.GpuLayersFlag = None,
    cpu_experts: flags.CpuExpertsFlag = False,
    kv_cache: flags.KvCacheFlag = None,
    flash_attention: flags.FlashAttentionFlag = None,
    model_memory: flags.ModelMemoryFlag = None,
    remote_patience: flags.PatienceFlag = Remote.timeout_s,
    data_dir: flags.DataDirFlag = DEFAULT_DATA_DIR,
    models_dir: flags.ModelsDirFlag = DEFAULT_MODELS_DIR,
) -> None:
    """Run an experiment, print what it found, and keep it for the /lab page."""
    if name not in EXPERIMENTS:
        raise typer.BadParameter(f"give one of {', '.join(EXPERIMENTS)}.", param_hint="NAME")
    choices = {
        key: command.params[key] for key in _CHOICES if command.params[key] not in (None, (), [])
    }
    try:
        plan = EXPERIMENTS[name].of(choices)
    except PlainError as error:
        raise typer.BadParameter(str(error)) from error
    flags.run(run_lab(plan, settings_of(command), Outputs(json, csv, html)))
