"""What the person who starts the server chose."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import platformdirs

from splitsecond.protocol import Options

Quant = Literal["f32", "f16", "q8_0", "q4_0"]

STARTER_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
DEFAULT_CONTEXT_CAP = 8192
DEFAULT_DATA_DIR = platformdirs.user_data_path("splitsecond", appauthor=False)
DEFAULT_MODELS_DIR = platformdirs.user_cache_path("splitsecond", appauthor=False) / "models"


@dataclass(frozen=True)
class ModelChoice:
    name: str = STARTER_MODEL
    quant: str | None = None  # in lower case: a `Quant`, or any tag of a GGUF repository
    models_dir: Path = DEFAULT_MODELS_DIR

    @property
    def is_starter(self) -> bool:
        return self.name.partition(":")[0].lower() == STARTER_MODEL.lower()


@dataclass(frozen=True)
class EngineSettings:
    context: int | None = None
    threads: int | None = None
    exact: bool = False
    defaults: Options = Options()


@dataclass(frozen=True)
class ServerSettings:
    host: str = "127.0.0.1"
    port: int = 8000
    token: str | None = None
    allowed_hosts: tuple[str, ...] = ()
    open_browser: bool = True


@dataclass(frozen=True)
class Settings:
    model: ModelChoice = ModelChoice()
    engine: EngineSettings = EngineSettings()
    server: ServerSettings = ServerSettings()
    data_dir: Path = DEFAULT_DATA_DIR
    theme: Path | None = None
    replay: Path | None = None  # a trace or a folder of them, which answer in place of a model
    is_booth: bool = False
    booth_config: Path | None = None
