"""GGUF files by their names: the parts of a split model, and which one is which quantisation."""

import re
from collections.abc import Iterable
from pathlib import Path

from splitsecond.errors import PlainError

# Where none is asked for: llama.cpp's own choice, then the ones that most repositories have.
PREFERRED_QUANTS = ("q4_k_m", "q8_0", "q4_0")

_SPLIT = re.compile(r"-\d{5}-of-(\d{5})\.gguf$")
_QUANT = re.compile(r"(?<![a-z0-9])(?:ud-)?(?:[it]?q\d|b?fp?(?:16|32)|mxfp4)\w*")


def parts(name: str) -> list[str]:
    """Every file of the model that `name` is a file of, in order."""
    split = _SPLIT.search(name)
    if not split:
        return [name]
    stem, count = name[: split.start()], split[1]
    return [f"{stem}-{n:05}-of-{count}.gguf" for n in range(1, max(int(count), 1) + 1)]


def models_among(names: Iterable[str]) -> list[str]:
    """The first file of each model. Vision projectors and importance matrices are not models."""
    return sorted(
        {
            parts(name)[0]
            for name in names
            if name.endswith(".gguf") and not re.search(r"mmproj|imatrix\.gguf$", name.lower())
        }
    )


def projector_beside(model: Path) -> Path | None:
    """The one that is named after this model, or else the folder's, if it holds no other model."""
    files = [file.name for file in model.parent.glob("*.gguf")]
    projectors = [name for name in files if "mmproj" in name.lower()]
    if own := [name for name in projectors if _family(name) == _family(model.name)]:
        return model.with_name(pick_projector(own))
    is_alone = len({_family(name) for name in models_among(files)}) == 1
    return model.with_name(pick_projector(projectors)) if projectors and is_alone else None


def pick_projector(names: list[str]) -> str:
    return pick(names, "f16") or min(names)


def _family(name: str) -> str:
    """The same for a model's quantisations, parts and projectors."""
    return re.sub(r"mmproj|gguf$|[\W_]", "", _QUANT.sub("", _SPLIT.sub("", name.lower())))


def quant_of(name: str) -> str:
    found = _QUANT.findall(name.lower())
    return found[-1].replace("fp16", "f16").replace("fp32", "f32") if found else name


def pick(models: list[str], quant: str | None) -> str | None:
    """The model of that quantisation or file name; the shortest name, where several match."""
    if quant is None and len(models) == 1:
        return models[0]
    for wanted in [quant] if quant else PREFERRED_QUANTS:
        matches = [m for m in models if wanted in (quant_of(m), Path(m).name.lower())]
        if matches:
            return min(matches, key=len)
    return None


def checked(path: Path) -> Path:
    """The file to hand to the engine, once each part is known to be there and to be a GGUF."""
    files = [path.with_name(name) for name in parts(path.name)]
    for file in files:
        try:
            with file.open("rb") as stream:
                magic = stream.read(4)
        except OSError as error:
            raise PlainError(f"Cannot read {file}: {error.strerror}.") from error
        if magic != b"GGUF":
            hint = " Give the folder that holds it." if file.suffix == ".safetensors" else ""
            raise PlainError(f"{file} is not a GGUF file.{hint}")
    return files[0]
