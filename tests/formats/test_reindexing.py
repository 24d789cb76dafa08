"""Format 5 reindexes what earlier formats could not find."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from unicodedata import normalize

import pytest

from harness.client import chatting, get
from splitsecond.store.migrations import MIGRATIONS, migrate
from tests.support.scripted_app import scripted_app

SAMPLES = Path(__file__).parent
# Those formats set breaks around each Han or kana character, and none in Korean.
UNSPACED = "".join(f"\u200b{character}\u200b" for character in normalize("NFD", "東京のがっこう"))
# The text gets shorter when it is reindexed, which leaves free pages.
INDEXED = f"내일 학교에서 {normalize('NFD', '국립도서관은')} " + f"{UNSPACED} xylophone " * 3000


@pytest.mark.parametrize(
    "sample", ["releases/0.1.0", *(pytest.param(name, marks=pytest.mark.slow) for name in "1234")]
)
def test_an_old_chat_is_found_as_a_new_one_is_and_can_still_be_erased(sample, tmp_path):
    path = Path(shutil.copy(SAMPLES / sample / "history.sqlite3", tmp_path))
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        query = "SELECT turns.number, c.id FROM turns JOIN conversations c ON turns.id = leaf"
        number, conversation = db.execute(query).fetchone()
        db.execute("UPDATE search SET text = ? WHERE rowid = ?", [INDEXED, number])
        db.execute("PRAGMA secure_delete = OFF")  # Some builds of SQLite have it on by default.
        migrate(db, MIGRATIONS)
    with scripted_app(tmp_path) as app, chatting(app.url, "other") as chat:
        for word in ("학교", "도서관", "東京", "がっこう", "xylophone"):
            assert f"<mark>{word}</mark>" in get(f"{app.url}/parts/search?q={word}").text
        chat.change(action="delete", conversation=conversation)
    assert b"xylophone" not in path.read_bytes()
    assert "학".encode() not in path.read_bytes()
