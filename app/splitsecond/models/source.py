"""The kinds of source that a model's name can refer to."""

import re
from dataclasses import dataclass
from pathlib import Path

from splitsecond.errors import PlainError
from splitsecond.settings import ModelChoice

_REPOSITORY = re.compile(
    r"(?:(?:https://)?(?:huggingface|hf)\.co/)?(?P<id>\w[\w.-]*/\w[\w.-]*)/?(?::(?P<tag>[\w.-]+))?",
    re.ASCII,
)


@dataclass(frozen=True)
class GgufFile:
    path: Path


@dataclass(frozen=True)
class Folder:
    """A local folder of safetensors weights."""

    path: Path
    quant: str | None


@dataclass(frozen=True)
class Repository:
    id: str
    quant: str | None  # This is any tag that the repository's file names use, in lower case.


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
    match = _REPOSITORY.fullmatch(choice.name)
    if not match or match["id"].endswith(".gguf"):
        raise PlainError(
            f"There is no model at {choice.name}.\n"
            "Give a GGUF file, a folder of safetensors, or a Hugging Face repository as OWNER/NAME."
        )
    tag = match["tag"] and match["tag"].lower()
    if tag and choice.quant and tag != choice.quant:
        raise PlainError(f"{choice.name} and --quant {choice.quant} disagree. Give one of them.")
    return Repository(match["id"], tag or choice.quant)
