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
_DRAFT_HEADS = {"dflash", "eagle3", "dspark"}


def parts(name: str) -> list[str]:
    """Return, in order, the names of all files of the split model that a file belongs to."""
    if not (split := _SPLIT.search(name)):
        return [name]
    stem, count = name[: split.start()], split[1]
    return [f"{stem}-{n:05}-of-{count}.gguf" for n in range(1, max(int(count), 1) + 1)]


def is_model(name: str) -> bool:
    """Return whether a file is a GGUF, and no projector, draft head or importance matrix."""
    words = _words(name)
    if not name.endswith(".gguf") or _is_projector(name):
        return False
    # Later in a name, these words may describe a model: m-MTP-Q8_0.gguf has a built-in head.
    if words[0] in ("mtp", "imatrix") or _DRAFT_HEADS.intersection(words):
        return False
    # A matrix is used to quantise, so m-Q4_K_M-imatrix.gguf is a model.
    is_quantised = any(re.match(r"[it]?q\d", word) for word in words)
    return is_quantised or "imatrix" not in words


def _is_projector(name: str) -> bool:
    return name.endswith(".gguf") and "mmproj" in PurePosixPath(name).name.lower()


def _words(name: str) -> list[str]:
    return re.split(r"[\W_]+", PurePosixPath(name).name.lower())


def models_among(names: Iterable[str]) -> list[str]:
    """Return the first file of each model."""
    return sorted({parts(name)[0] for name in names if is_model(name)})


def quant_of(name: str) -> str:
    found = _QUANT.findall(name.lower())
    return found[-1].replace("fp16", "f16").replace("fp32", "f32") if found else name


def pick(names: list[str], tag: str | None) -> str | None:
    """Return the model with a quantisation, or any GGUF by its file name."""
    if tag and tag.endswith(".gguf"):
        named = [parts(name)[0] for name in names if PurePosixPath(name).name.lower() == tag]
        return min(named, key=len, default=None)
    models = models_among(names)
    # Beside a model without "MTP" in its name, a file with it may be a separate head.
    preferred = [name for name in models if "mtp" not in _words(name)] or models
    if tag:
        return _with_quant(preferred, [tag]) or _with_quant(models, [tag])
    return preferred[0] if len(preferred) == 1 else _with_quant(preferred, PREFERRED_QUANTS)


def _with_quant(names: list[str], quants: Iterable[str]) -> str | None:
    """Return the shortest name with the first quantisation that any has, plain or as UD-."""
    for quant in quants:
        for wanted in (quant, f"ud-{quant}"):
            if matches := [name for name in names if quant_of(name) == wanted]:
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
        if _is_projector(name):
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
    return _with_quant(sorted(names), [*exact, *_PROJECTOR_QUANTS]) or min(names)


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
