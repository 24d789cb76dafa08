"""What the names of GGUF files say: a split model's parts, its quantisation and its projector."""

import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from splitsecond.errors import PlainError

# Without a request, prefer llama.cpp's default, then the ones that most repositories have.
PREFERRED_QUANTS = ("q4_k_m", "q8_0", "q4_0")
_PROJECTOR_QUANTS = ("f16", "bf16", "f32", "q8_0")

_SPLIT = re.compile(r"-\d{5}-of-(\d{5})\.gguf$")
_QUANT = re.compile(r"(?<![a-z0-9])(?:ud-)?(?:[it]?q\d|b?fp?(?:16|32)|mxfp4)\w*")
_WORD = re.compile(r"(?:[^\W_]|(?<=\d)\.(?=\d))+")  # A size such as 1.5b is one word.
_FILLERS = {"mmproj", "model", "ggml", "gguf"}


def parts(name: str) -> list[str]:
    """Return, in order, the names of all files of the split model that a file belongs to."""
    if not (split := _SPLIT.search(name)):
        return [name]
    stem, count = name[: split.start()], split[1]
    return [f"{stem}-{n:05}-of-{count}.gguf" for n in range(1, max(int(count), 1) + 1)]


def models_among(names: Iterable[str]) -> list[str]:
    """Return the first file of each model, without projectors and importance matrices."""
    ggufs = [name for name in names if name.endswith(".gguf")]
    models = [name for name in ggufs if not re.search(r"mmproj|imatrix\.gguf$", name.lower())]
    return sorted({parts(name)[0] for name in models})


def quant_of(name: str) -> str:
    found = _QUANT.findall(name.lower())
    return found[-1].replace("fp16", "f16").replace("fp32", "f32") if found else name


def pick(models: list[str], quant: str | None) -> str | None:
    """Return the model with a quantisation or file name. Of several, the shortest name wins."""
    if quant is None and len(models) == 1:
        return models[0]
    for wanted in [quant] if quant else PREFERRED_QUANTS:
        if matches := [m for m in models if wanted in (quant_of(m), Path(m).name.lower())]:
            return min(matches, key=len)
    return None


def projector_beside(model: Path) -> Path | None:
    """Return the vision projector in a model's folder that belongs to it, going by names."""
    folder = model.parent
    files = list(folder.glob("*.gguf"))
    if _QUANT.fullmatch(folder.name.lower()):  # A large model has a folder for each quantisation.
        folder = folder.parent
        files += folder.glob("*.gguf")
    names = [file.relative_to(folder).as_posix() for file in files if file.is_file()]
    is_repository = folder.parent.name == "snapshots"  # The hub's cache has this layout.
    found = projector_for(model.name, names, is_repository=is_repository)
    return folder / found if found else None


def projector_for(model: str, names: list[str], *, is_repository: bool) -> str | None:
    """Return a model's projector, or None if in doubt: a wrong one may load and give nonsense."""
    own = _family(model)
    others = {_family(name) for name in models_among(names)} - {own}
    projectors: dict[tuple[str, ...], list[str]] = {}
    for name in names:
        if name.endswith(".gguf") and "mmproj" in name.lower():
            projectors.setdefault(_family(name), []).append(name)
    if own and own in projectors:
        return _best_projector(model, projectors[own])
    if len(projectors) != 1:
        return None
    [(family, candidates)] = projectors.items()
    if is_repository:
        belongs = not family or family not in others
    else:
        belongs = not others and set(family) <= set(own)
    return _best_projector(model, candidates) if belongs else None


def _best_projector(model: str, names: list[str]) -> str:
    exact = ["f32"] if quant_of(model) == "f32" else []
    found = (pick(sorted(names), quant) for quant in [*exact, *_PROJECTOR_QUANTS])
    return next(filter(None, found), min(names))


def _family(name: str) -> tuple[str, ...]:
    """Return the words of a name that a model's quantisations, parts and projectors share."""
    stem = _QUANT.sub("", _SPLIT.sub("", PurePosixPath(name).name.lower()))
    return tuple(word for word in _WORD.findall(stem) if word not in _FILLERS)


def checked(path: Path) -> Path:
    """Return the file for the engine to load, or raise if any part is missing or not a GGUF."""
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
