"""Keeping the data folder from the machine's other accounts."""

import os
import stat
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, Literal

FILE_MODE = 0o600
FOLDER_MODE = 0o700

# People keep files of their own in the folder too, and those are left as they are.
_OWN_FILES = (
    *("history.sqlite3*", "reserve", "server.lock", "model.json"),
    *("engine.log", "mcp.log", "cache", "cache/*.state*", "lab", "lab/*.json"),
)


def open_private(path: Path, mode: Literal["wb", "ab"], buffering: int = -1) -> BinaryIO:
    """Open a file for writing. If it is new, only this account can read it."""
    return open(path, mode, buffering, opener=partial(os.open, mode=FILE_MODE))


def make_private(folder: Path) -> None:
    """Close the data folder and our files in it to others, as a copy or a restore may not have."""
    paths = [path for pattern in _OWN_FILES for path in folder.glob(pattern)]
    is_shared = folder.stat().st_mode & stat.S_ISVTX or folder.resolve() == Path.home().resolve()
    for path in paths if is_shared else [folder, *paths]:
        with suppress(OSError):  # some file systems have no modes
            path.chmod(path.stat().st_mode & stat.S_IRWXU)
