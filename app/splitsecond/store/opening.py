"""Claiming the data folder, and making sure that its database is one that we may write to."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from splitsecond.private_files import FILE_MODE, FOLDER_MODE, make_private
from splitsecond.store.database import Database, connect
from splitsecond.store.disk_space import DiskSpace
from splitsecond.store.failures import DamageError, StorageError, explained
from splitsecond.store.migrations import APPLICATION_ID, MIGRATIONS, migrate, version_of

DATABASE_NAME = "history.sqlite3"
OLDEST_SQLITE = (3, 35)  # for RETURNING


@contextmanager
def open_database(folder: Path, migrations: tuple[str, ...] = MIGRATIONS) -> Iterator[Database]:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise StorageError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and the history needs 3.35. "
            "Run splitsecond with uv's own Python: uv run --managed-python splitsecond"
        )
    path = folder.absolute() / DATABASE_NAME
    with _claimed(path):
        opening = partial(_opened, path, migrations)
        with closing(DiskSpace(path).with_room(opening, is_essential=True)) as database:
            yield database


def _opened(path: Path, migrations: tuple[str, ...]) -> Database:
    with explained(path):
        # Until it has a write-ahead log, a crash leaves a journal that only a writer can undo.
        has_journal = path.with_name(f"{path.name}-journal").exists()
        with closing(connect(path, "rw" if has_journal else "ro")) as connection:
            _examine(connection, path, newest=len(migrations))
        with closing(connect(path, "rw")) as connection:
            migrate(connection, migrations)
            connection.execute("PRAGMA journal_mode = WAL")
        return Database(path)


@contextmanager
def _claimed(path: Path) -> Iterator[None]:
    """The system drops the lock with the process, so a crash leaves none behind."""
    folder = path.parent
    lock = FileLock(folder / "server.lock", blocking=False)
    try:
        folder.mkdir(mode=FOLDER_MODE, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(mode=FILE_MODE)
        lock.acquire()
        make_private(folder)
    except Timeout as error:
        raise StorageError(
            f"Another splitsecond is already using {folder}. "
            "Use that one, stop it, or choose another --data-dir."
        ) from error
    except OSError as error:
        raise StorageError(
            f"Cannot write to {folder}: {error.strerror}. Choose another --data-dir."
        ) from error
    try:
        yield
    finally:
        lock.release()


def _examine(connection: sqlite3.Connection, path: Path, newest: int) -> None:
    [application] = connection.execute("PRAGMA application_id").fetchone()
    ordinary = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage"
    tables = [name for [name] in connection.execute(ordinary)]
    if application != APPLICATION_ID and (application or tables):
        raise StorageError(
            f"{path} is another program's database, and is left as it is. "
            "Move it away, or choose another --data-dir."
        )
    if (version := version_of(connection)) > newest:
        raise StorageError(
            f"{path} is from a newer splitsecond (format {version}; this one knows up to "
            f"{newest}), and is left as it is. Upgrade, or choose another --data-dir."
        )
    # By name, because SQLite 3.44 tries to write when it checks a search table. That one's
    # contents are ordinary tables.
    for name in tables:
        [verdict] = connection.execute("SELECT * FROM pragma_quick_check(?)", [name]).fetchone()
        if verdict != "ok":
            raise DamageError(path, verdict.splitlines()[-1])
