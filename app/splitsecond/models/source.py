"""The kinds of source that a model's name can refer to."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from splitsecond.errors import PlainError
from splitsecond.models.repository import Repository, parse_repository
from splitsecond.settings import ModelChoice


@dataclass(frozen=True)
class GgufFile:
    path: Path


@dataclass(frozen=True)
class Folder:
    """A local folder of safetensors weights."""

    path: Path
    quant: str | None


def identify(choice: ModelChoice) -> GgufFile | Folder | Repository:
    if not choice.name:
        raise PlainError("The model's name is empty. Give a GGUF file, a folder or OWNER/NAME.")
    if re.search(r"[\ud800-\udfff]", choice.name):  # No page or pipe could carry such a name.
        raise PlainError(f"{choice.name!r} has a name that is not UTF-8. Rename it.")
    path = Path(choice.name).expanduser()
    if path.is_dir():
        return Folder(path.resolve(), choice.quant)
    if path.exists():
        return GgufFile(path.absolute())
    repository = parse_repository(choice.name)
    if not repository:
        raise PlainError(
            f"There is no model at {choice.name}.\n"
            "Give a GGUF file, a folder of safetensors, or a Hugging Face repository as OWNER/NAME."
        )
    if repository.is_file:  # Like a local file, it is used as it is.
        return replace(repository, quant=None)
    if repository.quant and choice.quant and repository.quant != choice.quant:
        raise PlainError(f"{choice.name} and --quant {choice.quant} disagree. Give one of them.")
    return replace(repository, quant=repository.quant or choice.quant)
