"""The settings that the flags for a model come to, for the server and the lab alike."""

import json
from contextlib import suppress
from pathlib import Path

import typer
from pydantic import BaseModel

from splitsecond.attachments.text import WESTERN, decoded
from splitsecond.child.wire import encode
from splitsecond.cli.flags import existing, validated
from splitsecond.errors import PlainError
from splitsecond.protocol.cache import CacheMode
from splitsecond.protocol.sampling_params import PrefillStrategy, SamplingParams
from splitsecond.settings import (
    QUANTISED_KV,
    STARTER_MODEL,
    CacheSettings,
    DeviceSettings,
    EngineSettings,
    FlashAttention,
    KvType,
    ModelChoice,
    Remote,
    Settings,
)

# Each would be without effect on another server.
_ONLY_LOCAL = (
    *("quant", "context", "threads", "cache", "cache_memory", "draft_model", "mmproj"),
    *("chat_template", "gpu_layers", "cpu_experts", "kv_cache", "flash_attention"),
    *("model_memory", "warm_after", "cold_after", "replay"),
)


def settings_of(command: typer.Context) -> Settings:
    if command.params["remote"]:
        for name in _ONLY_LOCAL:
            if (value := command.params.get(name)) is not None and value is not False:
                raise _clash(name, "it cannot be used with --remote.")
    return _Given.model_validate(command.params).settings()


class _Given(BaseModel):
    """Those with a default are the server's alone."""

    model: str | None
    quant: str | None
    chat_template: Path | None
    context: int | None
    threads: int | None
    prefill: PrefillStrategy
    prefill_chunk: int | None
    cache: CacheMode | None
    speculation: str | None
    draft_model: str | None
    gpu_layers: int | None
    cpu_experts: bool
    kv_cache: KvType | None
    flash_attention: FlashAttention | None
    model_memory: int | None
    remote: str | None
    remote_patience: float
    data_dir: Path
    models_dir: Path
    mmproj: Path | None = None
    cache_memory: int | None = None
    cache_disk: int = CacheSettings.disk_mb
    temperature: float | None = None
    max_tokens: int | None = None

    def settings(self) -> Settings:
        named = (self.model, self.quant, self.mmproj, self.chat_template, self.draft_model)
        remote = self.remote and Remote(self.remote, self.model, timeout_s=self.remote_patience)
        return Settings(
            self._model(),
            self._engine(),
            remote=remote or None,
            data_dir=self.data_dir.expanduser(),
            recalls_model=not any(named),
        )

    def _model(self) -> ModelChoice:
        return ModelChoice(
            self.model or STARTER_MODEL,
            self.quant,
            self.models_dir.expanduser(),
            self.mmproj and self.mmproj.expanduser().absolute(),
            template_in(self.chat_template),
        )

    def _engine(self) -> EngineSettings:
        if self.draft_model and self.speculation == "off":
            raise _clash("draft_model", "it cannot be used with --speculation off.")
        defaults = validated(
            SamplingParams,
            **self.model_dump(include={"prefill", "prefill_chunk", "temperature", "max_tokens"}),
            speculation=self.speculation and self.speculation == "on",
        )
        return EngineSettings(
            self.context,
            self.threads,
            self.quant == "f32",
            defaults,
            CacheSettings(self.cache or "on", self.cache_memory, self.cache_disk),
            self.draft_model,
            self._devices(),
        )

    def _devices(self) -> DeviceSettings:
        if self.kv_cache in QUANTISED_KV and self.flash_attention == "off":
            raise _clash("kv_cache", "a quantised cache cannot be used with --flash-attention off.")
        flash = self.flash_attention or "auto"
        return DeviceSettings(
            self.gpu_layers, self.cpu_experts, self.kv_cache, flash, self.model_memory
        )


def _clash(name: str, reason: str) -> typer.BadParameter:
    return typer.BadParameter(reason, param_hint=f"--{name.replace('_', '-')}")


FLAG = "--chat-template"
MAX_BYTES = 100_000  # it goes to children in an argument, which Linux limits to 128 KiB
_TOO_LONG = f"is too long for a chat template, which may have {MAX_BYTES:,} bytes"


def template_in(path: Path | None) -> str | None:
    if not (file := existing(path, "template", FLAG)):
        return None
    try:
        return _read(file)
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    except PlainError as error:
        problem = str(error)
    raise typer.BadParameter(f"{path} {problem}.", param_hint=FLAG)


def _read(file: Path) -> str:
    if file.stat().st_size > 4 * MAX_BYTES:  # in any encoding
        raise PlainError(_TOO_LONG)
    text, guessed_encoding = decoded(file.read_bytes(), WESTERN)
    if guessed_encoding:  # a wrong guess would change every prompt, unseen
        raise PlainError("is not Unicode. Save it as UTF-8")
    if not text.strip():
        raise PlainError("is empty")
    with suppress(ValueError, RecursionError):
        if isinstance(json.loads(text), dict):
            raise PlainError("is JSON. Save the text of its chat_template in a file of its own")
    if len(encode(text)) > MAX_BYTES:
        raise PlainError(_TOO_LONG)
    return text
