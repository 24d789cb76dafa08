"""The model that the owner picked last, which the next start loads."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import orjson
from pydantic import TypeAdapter, ValidationError

from splitsecond.models.cache import atomic_write
from splitsecond.private_files import FILE_MODE

_LAST_PICK = "model.json"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LastModelChoice:
    """The model that was last picked, kept for the next start."""

    model: str
    quant: str | None = None


def read_pick(data_dir: Path) -> LastModelChoice | None:
    path = data_dir / _LAST_PICK
    try:
        return TypeAdapter(LastModelChoice).validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, ValidationError):
        log.warning("%s cannot be read, so the model that was last picked is unknown.", path)
        return None


def write_pick(data_dir: Path, pick: LastModelChoice) -> None:
    try:
        with atomic_write(data_dir / _LAST_PICK) as partial:
            partial.touch(FILE_MODE)
            partial.write_bytes(orjson.dumps(pick))
    except OSError as error:
        log.warning("The next start will not remember this model: %s.", error)


def forget_pick(data_dir: Path) -> None:
    with suppress(OSError):
        (data_dir / _LAST_PICK).unlink()
