"""A set of recordings, each named after its file."""

from collections.abc import Mapping
from pathlib import Path

from splitsecond.errors import PlainError
from splitsecond.recordings.reader import read_trace
from splitsecond.recordings.recording import Recording

BUNDLED = Path(__file__).with_name("bundled")
MAX_FOLDER_BYTES = 64 * 2**20

Library = Mapping[str, Recording]


def read_library(path: Path = BUNDLED) -> Library:
    """Read one trace, or all in a folder in order of name. The result is never empty."""
    files = _traces_in(path) if path.is_dir() else [path]
    return {file.stem: read_trace(file) for file in files}


def _traces_in(folder: Path) -> list[Path]:
    # Skip the "._" files that macOS leaves on a USB stick, and the inspector's Perfetto files.
    named = folder.glob("[!.]*.[jJ][sS][oO][nN]")
    files = [file for file in named if file.is_file() and not file.stem.endswith(".chrome")]
    if not files:
        raise PlainError(f"There are no traces in {folder}: it has no .json file.")
    if sum(file.stat().st_size for file in files) > MAX_FOLDER_BYTES:
        raise PlainError(
            f"The traces in {folder} are too large: the limit is {MAX_FOLDER_BYTES // 2**20} MB."
        )
    return sorted(files, key=lambda file: file.stem)
