"""What may and may not be opened. A file that is refused is left byte for byte as it was."""

import sqlite3
from contextlib import closing

import pytest

from benchmarks.stress.server_faults import open_until_killed
from harness.client import chatting
from splitsecond.store.failures import StorageError
from splitsecond.store.history import History
from splitsecond.store.migrations import MIGRATIONS, version_of
from splitsecond.store.opening import DATABASE_NAME, open_database
from tests.support.scripted_app import scripted_app


@pytest.fixture
def path(tmp_path):
    with scripted_app(tmp_path) as app, chatting(app.url, "kept") as chat:
        app.exchange(chat, "Hi", "Hello " * 5000)
    return tmp_path / DATABASE_NAME


def refusal(path):
    before = path.read_bytes()
    with pytest.raises(StorageError) as raised, open_database(path.parent):
        pass
    assert path.read_bytes() == before
    assert str(path.parent) in str(raised.value)
    return str(raised.value)


@pytest.mark.parametrize(
    "damage",
    [
        lambda _data: b"Not a database at all, but long enough to have a header. " * 9,
        lambda data: data[: len(data) // 2],
        lambda data: data[:8192] + b"\xff" * 8192 + data[16384:],
    ],
    ids=["overwritten", "truncated", "scribbled"],
)
def test_a_damaged_database_is_refused(path, damage):
    path.write_bytes(damage(path.read_bytes()))
    assert "is damaged" in refusal(path)


def test_a_newer_format_is_refused(path):
    with open_database(path.parent, (*MIGRATIONS, "CREATE TABLE later (x)")):
        pass
    assert f"newer splitsecond (format {len(MIGRATIONS) + 1};" in refusal(path)


def test_another_programs_database_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / DATABASE_NAME)) as other:
        other.execute("CREATE TABLE theirs (x)")
    assert "another program's" in refusal(tmp_path / DATABASE_NAME)


def test_a_folder_has_one_server_at_a_time(path):
    with open_database(path.parent):
        assert "already using" in refusal(path)
    with open_database(path.parent) as database:
        assert History(database).conversation("kept").title == "Hi"


def test_a_migration_keeps_the_history_and_one_that_fails_changes_nothing(path):
    adding = "ALTER TABLE conversations ADD COLUMN colour"
    with pytest.raises(StorageError), open_database(path.parent, (*MIGRATIONS, f"{adding}; WRONG")):
        pass
    with open_database(path.parent, (*MIGRATIONS, adding)) as database:
        assert database.read(version_of) == len(MIGRATIONS) + 1
        assert [turn.question.message for turn in History(database).turns("kept")] == ["Hi"]


def test_a_first_migration_that_was_killed_as_it_committed_is_undone(tmp_path):
    assert open_until_killed(tmp_path, size=20_000)
    assert (tmp_path / f"{DATABASE_NAME}-journal").exists()
    with open_database(tmp_path) as database:
        assert database.read(version_of) == len(MIGRATIONS)
