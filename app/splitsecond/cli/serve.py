"""`splitsecond`, which runs the server."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from splitsecond import main
from splitsecond.cli import flags
from splitsecond.cli.engine_flags import settings_of
from splitsecond.cli.flags import existing, flag, idle_of, run
from splitsecond.recordings.library import BUNDLED
from splitsecond.settings import (
    DEFAULT_DATA_DIR,
    DEFAULT_MODELS_DIR,
    CacheSettings,
    Remote,
    ServerSettings,
)
from splitsecond.terminal import LogFormatter

BUNDLED_NAME = "bundled"
WITH_SERVER_FLAGS = ("check", "kiosk")
_WITH_OWN_FLAGS = ("lab", "score")


def serve(
    command: typer.Context,
    model: flags.ModelFlag = None,
    quant: flags.QuantFlag = None,
    mmproj: flags.MmprojFlag = None,
    chat_template: flags.ChatTemplateFlag = None,
    context: flags.ContextFlag = None,
    threads: flags.ThreadsFlag = None,
    prefill: flags.PrefillFlag = "batched",
    prefill_chunk: flags.PrefillChunkFlag = None,
    cache: flags.CacheFlag = None,
    cache_memory: flags.CacheMemoryFlag = None,
    cache_disk: flags.CacheDiskFlag = CacheSettings.disk_mb,
    speculation: flags.SpeculationFlag = None,
    draft_model: flags.DraftModelFlag = None,
    gpu_layers: flags.GpuLayersFlag = None,
    cpu_experts: flags.CpuExpertsFlag = False,
    kv_cache: flags.KvCacheFlag = None,
    flash_attention: flags.FlashAttentionFlag = None,
    model_memory: flags.ModelMemoryFlag = None,
    warm_after: flags.WarmAfterFlag = None,
    cold_after: flags.ColdAfterFlag = None,
    remote: flags.RemoteFlag = None,
    remote_patience: flags.PatienceFlag = Remote.timeout_s,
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
    max_requests: Annotated[
        int, flag("max-requests", "With this many open, the queue is full.", min=1)
    ] = ServerSettings.max_requests,
    no_browser: Annotated[bool, flag("no-browser", "Do not open the browser.")] = False,
    data_dir: flags.DataDirFlag = DEFAULT_DATA_DIR,
    models_dir: flags.ModelsDirFlag = DEFAULT_MODELS_DIR,
    theme: Annotated[Path | None, flag("theme", "A CSS file that restyles the app.")] = None,
    replay: Annotated[
        str | None,
        flag(
            "replay", "Play a trace, a folder of them or, bare, the bundled ones.", metavar="[PATH]"
        ),
    ] = None,
    booth: Annotated[bool, flag("booth", "Serve an unattended demonstration.")] = False,
    booth_config: flags.BoothConfigFlag = None,
    mcp_config: Annotated[
        Path | None,
        flag("mcp-config", "The MCP servers, in JSON.", show_default="mcp.json in --data-dir"),
    ] = None,
) -> None:
    """Chat with a local language model, and see where each reply's time goes."""
    name = command.invoked_subcommand
    if name in _WITH_OWN_FLAGS and command.meta["first_word"] != name:
        raise typer.BadParameter(f"the flags of {name} go after its name.")
    if name not in (None, *WITH_SERVER_FLAGS):
        return
    is_booth, secret = booth or booth_config is not None, (token or "").strip()
    command.obj = replace(
        settings_of(command),
        server=ServerSettings(
            host, port, secret, tuple(allowed_host or ()), not no_browser, max_requests
        ),
        theme=existing(theme, "CSS", "--theme"),
        replay=BUNDLED if replay == BUNDLED_NAME else Path(replay).expanduser() if replay else None,
        is_booth=is_booth,
        booth_config=booth_config and booth_config.expanduser(),
        idle=idle_of(warm_after, cold_after, is_booth=is_booth),
        mcp_config=existing(mcp_config, "JSON", "--mcp-config"),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(LogFormatter())
    logging.basicConfig(handlers=[handler])
    logging.getLogger("splitsecond").setLevel(logging.INFO)
    if not command.invoked_subcommand:
        run(main.serve(command.obj))
