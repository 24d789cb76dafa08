"""File modes that keep the data folder from the machine's other accounts."""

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
    """Deny others the data folder and our files in it. A copy or a restore may have opened them."""
    paths = [path for pattern in _OWN_FILES for path in folder.glob(pattern)]
    is_shared = folder.stat().st_mode & stat.S_ISVTX or folder.resolve() == Path.home().resolve()
    for path in paths if is_shared else [folder, *paths]:
        with suppress(OSError):  # Some file systems have no modes.
            path.chmod(path.stat().st_mode & stat.S_IRWXU)
