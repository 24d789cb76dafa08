"""Why a file will not do as a model's vision projector."""

import ctypes
from pathlib import Path
from typing import ClassVar

import gguf
from llama_cpp import mtmd_cpp

from splitsecond.errors import PlainError
from splitsecond.worker.llama.log import EngineLog

_LOAD_FAILURES = {
    "mismatch between text model": "is the projector of another model than {model}.",
    "unknown projector type": "is a kind of projector that this engine does not know.",
}


class ProjectorLog(EngineLog):
    """mtmd has a callback of its own, which must outlive any later log of the engine's."""

    _installed_in_mtmd: ClassVar["ProjectorLog"]

    def __init__(self) -> None:
        super().__init__()
        mtmd_cpp.mtmd_helper_log_set(self._callback, ctypes.c_void_p())
        ProjectorLog._installed_in_mtmd = self


def check_file(path: Path) -> None:
    """mtmd would load a file whose end is missing, and see with whatever the memory held."""
    try:
        with path.open("rb") as stream:
            if stream.read(4) != b"GGUF":
                raise PlainError(f"{path} is not a GGUF file.")
        sees = gguf.GGUFReader(path).get_field(gguf.Keys.Clip.HAS_VISION_ENCODER)
    except OSError as error:
        raise PlainError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, LookupError) as error:
        raise PlainError(f"{path} is truncated or damaged. Download it again.") from error
    if not (sees and sees.contents()):
        raise PlainError(f"{path} is not a vision projector. Those have mmproj in their names.")


def load_failure(log: EngineLog, path: Path, model: str) -> str:
    errors = "".join(log.errors).replace(str(path), "")
    for sign, meaning in _LOAD_FAILURES.items():
        if sign in errors:
            return meaning.format(model=model)
    return "is damaged, or is not a projector that this engine can run."
