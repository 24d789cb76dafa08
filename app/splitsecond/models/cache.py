"""The models folder. A file appears in it under its own name only once it is complete."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from splitsecond.models.gguf_files import parts
from splitsecond.models.source import Folder, Repository

DEFAULT_QUANT = "q8_0"
LOCKS = ".locks"


class ModelCache:
    def __init__(self, root: Path, source: Folder | Repository) -> None:
        self._quant = source.quant
        if isinstance(source, Repository):
            self._name = source.id.partition("/")[2]
            self.folder = root.absolute() / source.id.replace("/", "--")
        else:
            self._name = source.path.name
            self.folder = root.absolute() / f"{self._name}-{_fingerprint(source.path)}"

    @property
    def converted(self) -> Path:
        """Where the conversion of this source belongs."""
        return self.folder / f"{self._name}-{(self._quant or DEFAULT_QUANT).upper()}.gguf"

    @property
    def converted_projector(self) -> Path:
        """Where its vision projector belongs, if it has one. Quantisations share one in F16."""
        precision = projector_precision(self._quant or DEFAULT_QUANT)
        return self.folder / f"mmproj-{self._name}-{precision}.gguf"

    @property
    def lock(self) -> Path:
        return self.folder.parent / LOCKS / self.folder.name

    def find(self) -> Path | None:
        """The model, if it is all here. This never uses the network."""
        if self._is_whole(self.converted):
            return self.converted
        if self._pointer.is_file():
            path = Path(os.fsdecode(self._pointer.read_bytes()))
            if self._is_whole(path):
                return path
        return None

    def remember(self, downloaded: Path) -> None:
        """Note where a downloaded GGUF is: it stays in the hub's cache, which other tools share."""
        with completing(self._pointer) as partial:
            partial.write_bytes(os.fsencode(downloaded.absolute()))

    def require(self, model: Path, projector: Path) -> None:
        """From now on, the model is not all here unless its projector is."""
        with completing(self._requirement(model)) as partial:
            partial.write_bytes(os.fsencode(os.path.relpath(projector, model.parent)))

    def _is_whole(self, model: Path) -> bool:
        names, requirement = parts(model.name), self._requirement(model)
        if requirement.is_file():
            names.append(os.fsdecode(requirement.read_bytes()))
        return all((model.parent / name).is_file() for name in names)

    def _requirement(self, model: Path) -> Path:
        return self.folder / f"{model.name}.needs"

    @property
    def _pointer(self) -> Path:
        return self.folder / f"{self._quant or 'default'}.path"


def projector_precision(quant: str) -> str:
    return "F32" if quant == "f32" else "F16"


@contextmanager
def completing(path: Path) -> Iterator[Path]:
    """A file to write, which becomes `path` if the block succeeds."""
    partial = path.with_suffix(".partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield partial
        write_through(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_through(path: Path) -> None:
    """Or a power cut could leave its name on the disk, and not its contents."""
    with path.open("rb") as stream:
        os.fsync(stream.fileno())


def _fingerprint(folder: Path) -> str:
    """Changes when the folder's files do, so that new weights are converted anew."""
    files = [file for file in sorted(folder.iterdir()) if file.is_file()]
    facts = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]
