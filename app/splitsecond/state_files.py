"""Where conversations' parked states lie on disk. The worker writes them, and both delete them."""

import hashlib
from pathlib import Path

SUFFIX = ".state"


def state_folder(data_dir: Path) -> Path:
    return data_dir / "cache"


def state_path(folder: Path, conversation: str, engine_key: str) -> Path:
    return folder / f"{_stem(conversation)}.{engine_key}{SUFFIX}"


def delete_states(folder: Path, conversation: str | None = None) -> None:
    """One conversation's or all, of every model, half-written ones too."""
    for path in folder.glob(f"{_stem(conversation) if conversation else '*'}.*{SUFFIX}*"):
        path.unlink(missing_ok=True)


def _stem(conversation: str) -> str:
    """Ids may differ in case alone, which some file systems do not see."""
    return hashlib.sha256(conversation.encode()).hexdigest()[:32]
