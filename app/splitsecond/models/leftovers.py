"""What a pull that was killed had half written. Nothing reads it, and it can be gigabytes."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from huggingface_hub import constants

from splitsecond.models.cache import LOCKS


def remove_leftovers(models_dir: Path) -> None:
    """Of every model that was ever pulled to this folder, unless it is being pulled now."""
    hub = Path(constants.HF_HUB_CACHE)
    for lock in (models_dir / LOCKS).glob("*"):
        _remove_unless_held(lock, (models_dir / lock.name).glob("*.partial"))
        # The hub names each attempt anew, as ETAG.RANDOM.incomplete, and resumes none.
        repository = f"models--{lock.name}"
        for file in (hub / repository / "blobs").glob("*.*.incomplete"):
            etag = file.name.partition(".")[0]
            _remove_unless_held(hub / ".locks" / repository / f"{etag}.lock", [file])


def _remove_unless_held(lock: Path, files: Iterable[Path]) -> None:
    with suppress(OSError), FileLock(lock, blocking=False):  # its Timeout is an OSError
        for file in files:
            file.unlink()
