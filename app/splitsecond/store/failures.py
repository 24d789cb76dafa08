"""SQLite's errors, translated into messages that say what to do."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError

from splitsecond.errors import PlainError


class StorageError(PlainError):
    pass


class DiskFullError(StorageError):
    pass


class DamageError(StorageError):
    def __init__(self, path: Path, symptom: object) -> None:
        super().__init__(
            f"The history in {path} is damaged ({symptom}), and is left as it is. "
            "Restore it from a backup, move it away to start afresh, or choose another --data-dir."
        )


@contextmanager
def as_storage_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise DamageError(path, "a record cannot be read") from error
    except sqlite3.Error as error:
        match getattr(error, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
                raise DamageError(path, error) from error
            case sqlite3.SQLITE_FULL:
                reason = f"The disk that holds {path} is full. Free some space on it."
                raise DiskFullError(reason) from error
            case sqlite3.SQLITE_IOERR:
                reason = f"The disk that holds {path} is full or failing ({error})."
                raise DiskFullError(reason) from error
            case _:
                raise StorageError(f"The history in {path} cannot be used: {error}.") from error
