"""`splitsecond lab`, which runs an experiment and keeps its results, however the run ends."""

import asyncio
import os
import signal
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table as Grid

from splitsecond.cli.engine_flags import EngineFlags
from splitsecond.cli.flags import expand_flags
from splitsecond.cli.runner import run
from splitsecond.errors import PlainError
from splitsecond.escapes import inert
from splitsecond.lab.experiment import Experiment
from splitsecond.lab.experiments import EXPERIMENTS
from splitsecond.lab.report import ReportTable
from splitsecond.lab.results import INTERVALS, circumstances, report_of
from splitsecond.lab.run import LabRun
from splitsecond.lab.run_store import RunStore
from splitsecond.lab.runner import LabRunner
from splitsecond.launcher import VERSUS_KEY, LabLauncher
from splitsecond.protocol.quantities import system_clock
from splitsecond.settings import Settings
from splitsecond.terminal import showing_progress
from splitsecond.web.lab.views import exported
from splitsecond.web.templating import Templates

PIPE_WIDTH = 120  # Output that goes to a file or a pipe has this many columns.

_CHOICES = {name for experiment in EXPERIMENTS.values() for name in experiment.model_fields}


def _choice(name: str, meaning: str, metavar: str = "N") -> Any:
    """Declare an option whose help names the experiments that take it, each with its default."""
    uses = [
        f"{experiment.name}{_default_note(experiment.model_fields[name].default)}"
        for experiment in EXPERIMENTS.values()
        if name in experiment.model_fields
    ]
    return typer.Option(
        f"--{name.replace('_', '-')}", metavar=metavar, help=f"{meaning} For {'; '.join(uses)}."
    )


def _default_note(default: object) -> str:
    text = ",".join(map(str, default)) if isinstance(default, tuple) else default
    return "" if default is None else f" ({text})"


def _file(name: str, contents: str) -> Any:
    return typer.Option(f"--{name}", metavar="FILE", help=f"Write {contents} there.")


@expand_flags
def lab(
    command: typer.Context,
    flags: EngineFlags,
    name: Annotated[str, typer.Argument(metavar="NAME", help=f"{', '.join(EXPERIMENTS)}.")],
    url: Annotated[
        str | None, typer.Argument(metavar="[URL]", help="The other server, for versus or agent.")
    ] = None,
    json: Annotated[Path | None, _file("json", "the results and every sample")] = None,
    csv: Annotated[Path | None, _file("csv", "the samples")] = None,
    html: Annotated[Path | None, _file("html", "a report with charts")] = None,
    rounds: Annotated[str | None, _choice("rounds", "Repeats, or an agent's calls.")] = None,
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
    protocols: Annotated[str | None, _choice("protocols", "Only these.", "NAME,NAME")] = None,
    billing: Annotated[
        str | None, _choice("billing", "Where the block goes: messages, all or none.", "WHERE")
    ] = None,
    sessions: Annotated[str | None, _choice("sessions", "On each protocol and server.")] = None,
    system_tokens: Annotated[str | None, _choice("system_tokens", "The prompt's size.")] = None,
    their_model: Annotated[str | None, _choice("their_model", "If it has several.", "NAME")] = None,
) -> None:
    """Run an experiment, print what it found, and keep it for the /lab page."""
    if name not in EXPERIMENTS:
        raise typer.BadParameter(f"give one of {', '.join(EXPERIMENTS)}.", param_hint="NAME")
    # A choice that is left out takes the experiment's own default.
    choices = {
        key: command.params[key] for key in _CHOICES if command.params[key] not in (None, (), [])
    }
    try:
        experiment = EXPERIMENTS[name].of(choices)
    except PlainError as error:
        raise typer.BadParameter(str(error)) from error
    paths = {"json": json, "csv": csv, "html": html}
    outputs = {suffix: path.expanduser() for suffix, path in paths.items() if path}
    run(_run_lab(experiment, flags.settings(), outputs))


async def _run_lab(experiment: Experiment, settings: Settings, outputs: dict[str, Path]) -> None:
    for path in outputs.values():  # A run may take long, so a bad path is refused first.
        _require_writable(path)
    run_store = RunStore(settings.data_dir / "lab")
    launcher = LabLauncher(lambda: settings, VERSUS_KEY)
    lab_runner = LabRunner(run_store, launcher, system_clock, partial(datetime.now, UTC))
    lab_run = lab_runner.start(experiment)
    loop = asyncio.get_running_loop()
    signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(lab_runner.interrupt))
    try:
        with showing_progress(is_animated=False) as show:
            async for progress in lab_runner.changes.follow(lambda: lab_runner.progress):
                if not progress:
                    break
                show(progress)
    finally:
        await lab_runner.stop()
        if lab_runner.is_latest_kept:
            _print(lab_run)
            if outputs:
                _write(lab_run, outputs)
    if lab_run.state != "done":
        raise PlainError(lab_run.error or "The run was stopped.")


def _write(lab_run: LabRun, outputs: dict[str, Path]) -> None:
    templates = Templates(is_starter_model=False)
    for suffix, path in outputs.items():
        try:
            path.write_bytes(exported(templates, lab_run, suffix))
        except OSError as error:
            raise PlainError(f"Cannot write {error.filename}: {error.strerror}.") from error


def _require_writable(path: Path) -> None:
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise PlainError(f"Cannot write {path}. Is it a file, in a folder that exists?")


def _print(lab_run: LabRun) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = PIPE_WIDTH
    report = report_of(lab_run)
    title = f"{lab_run.lab}: {lab_run.state} after {lab_run.took_s:.0f} s, kept as {lab_run.id}"
    console.print(title, style="bold")
    for name, fact in circumstances(lab_run).items():
        console.print(inert(f"{name}: {fact}"), style="dim")
    for table in report.tables:
        if table.rows:
            console.print(f"\n{inert(table.title)}", style="bold")
            console.print(_grid(table))
            console.print(inert(table.note), style="dim", end="\n" if table.note else "")
    console.print(f"{INTERVALS}\n" if report.has_intervals else "", style="dim")
    for finding in report.findings:
        console.print(inert(finding))


def _grid(table: ReportTable) -> Grid:
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, name in enumerate(table.header):
        grid.add_column(inert(name), justify="right" if index else "left", overflow="fold")
    for row in table.rows:
        grid.add_row(*map(inert, row))
    return grid
