"""What survives a restart or a full disk, and what does not survive deletion."""

import random
import shutil
import threading

import pytest

from harness.client import chatting, fetch_trace, get
from harness.server import wait_for
from splitsecond.store.database import connect
from splitsecond.store.history import History
from splitsecond.store.opening import DATABASE_NAME
from tests.support.events import emission, finished, queued, started, steady_reply
from tests.support.scripted_app import scripted_app


def on_writer(app, work):
    """Queue work on the database's own thread and connection."""
    return app.database._thread.submit(work, app.database._writer)


def limit_pages(app, pages):
    """SQLite then fails as it does on a full disk. It takes the file's own size as the least."""
    on_writer(app, lambda db: db.execute(f"PRAGMA max_page_count = {pages}").fetchall()).result()


def test_a_restart_keeps_every_figure(tmp_path):
    with scripted_app(tmp_path) as app, chatting(app.url, "c") as chat:
        chat.send("Hi", temperature=0.5)
        app.next_script().play(*steady_reply())
        before = chat.finish()
    with scripted_app(tmp_path) as app, chatting(app.url, "c") as again:
        assert fetch_trace(app.url, chat.reply_id) == before
        assert app.exchange(again, "More", "Yes").contents == ["Hi", before["text"], "More"]


def test_what_a_crash_leaves_is_marked_as_interrupted_and_can_be_continued(app, tmp_path):
    with chatting(app.url, "c") as chat:
        chat.send("Hi")
        app.next_script().play(started(0), emission(10, "Half"), emission(110, " done"))
        wait_for(lambda: len(History(app.database).events(chat.reply_id)) == 4)
        shutil.copytree(app.folder, tmp_path / "crashed")
    with scripted_app(tmp_path / "crashed") as after, chatting(after.url, "c") as again:
        assert again.frames[0].shows("failed")
        trace = fetch_trace(after.url, chat.reply_id)
        assert (trace["text"], trace["metrics"]["finish"]) == ("Half done", "interrupted")
        assert trace["metrics"]["tokens_per_second"] == 10
        again.act(action="continue", reply=chat.reply_id)
        assert after.next_script().request.begun == "Half done"


def test_tokens_flow_while_the_disk_hangs_and_only_a_stored_message_is_accepted(app):
    disk = threading.Event()
    on_writer(app, lambda _db: disk.wait(30))
    with chatting(app.url) as chat:
        chat.send("Hi")
        app.next_script().play(*steady_reply())
        assert "w10" in chat.until("done").html
        assert not any("accepted" in frame.fields for frame in chat.frames)
        disk.set()
        assert chat.receipt("accepted")["accepted"] == chat.reply_id


def test_on_a_full_disk_a_message_is_refused_and_the_history_is_kept(app):
    with chatting(app.url) as chat:
        app.exchange(chat, "First", "Kept")
        limit_pages(app, 1)
        chat.send("long " * 50_000)
        assert "is full. Free some space" in chat.until().fields["refused"]
        app.next_script()
        limit_pages(app, 10_000)
        assert app.exchange(chat, "Again", "Yes").contents == ["First", "Kept", "Again"]


def test_a_reply_that_fills_the_disk_is_saved_once_there_is_room(app):
    with chatting(app.url) as chat:
        chat.send("Hi")
        chat.receipt("accepted")
        limit_pages(app, 1)
        app.next_script().play(started(0), emission(10, "word " * 20_000), finished(20))
        while "Replies are not being saved" not in chat.receive().html:
            pass
        limit_pages(app, 10_000)
        while '<p id="storage" role="alert"></p>' not in chat.receive().html:
            pass
    assert History(app.database).turns(chat.conversation)[0].answer == "word " * 20_000


@pytest.mark.parametrize("seed", range(3))
def test_no_word_of_a_deleted_chat_is_left_in_the_folder(app, seed, monkeypatch):
    monkeypatch.setattr("splitsecond.store.search.PURGE_PAGES", 2)  # so that it takes many steps
    dice = random.Random(seed)
    names = [f"{letter}zq{letter}jx" for letter in "abcdefgh"]

    def words(name):
        return " ".join(f"{name}{dice.random()}" for _ in range(dice.choice([1, 20, 150, 900])))

    for name in dice.choices(names, k=40) + names:
        with chatting(app.url, name) as chat:
            attachments = [{"name": name, "text": words(name)}]
            app.exchange(chat, words(name), words(name), attachments=attachments)
    for name in dice.sample(names, 6):
        with chatting(app.url) as chat:
            chat.change(action="delete", conversation=name)
        on_disk = b"".join(path.read_bytes() for path in app.folder.iterdir())
        names.remove(name)
        assert name[1:].encode() not in on_disk
        assert all(other.encode() in on_disk for other in names)
        assert get(f"{app.url}/c/{name}").status_code == 404
        assert name in app.engine.forgotten


def test_deleting_a_chat_stops_its_reply_and_does_not_bring_it_back(tmp_path):
    with scripted_app(tmp_path) as app, chatting(app.url, "c") as chat:
        chat.send("Hi")
        app.next_script().play(started(0), emission(10, "Unspeakable"))
        chat.until("decoding")
        chat.act(action="delete", conversation="c")
        assert chat.receipt("deleted")["deleted"] == "c"
        assert get(f"{app.url}/replies/{chat.reply_id}.json").status_code == 404
    assert not any(b"Unspeakable" in path.read_bytes() for path in tmp_path.iterdir())


def test_a_change_that_waits_for_the_disk_holds_up_neither_t0_nor_stop(app):
    disk = threading.Event()
    with chatting(app.url) as chat:
        on_writer(app, lambda _db: disk.wait(30))
        chat.act(action="configure", options={"top_k": 3, "reuse": False})
        chat.send("Hi")
        options = app.next_script().request.options
        chat.stop()
        chat.until("stopped")
        disk.set()
    assert (options.top_k, options.reuse) == (3, False)


def test_a_message_refused_after_its_sender_left_stays_as_a_failed_turn(app):
    with chatting(app.url, "c") as chat:
        chat.send("Too long")
        chat.receipt("accepted")
    with chatting(app.url, "c") as again:
        app.next_script().play(finished(1, "error", "It does not fit.", refused=True))
        assert "It does not fit." in again.until("failed").html
        assert "Too long" in again.frames[0].html


def test_a_wait_that_a_crash_cut_off_has_no_figures(app, tmp_path):
    with chatting(app.url) as chat:
        chat.send("Hi")
        app.next_script().play(queued(2, 1))
        wait_for(lambda: len(History(app.database).events(chat.reply_id)) == 2)
        shutil.copytree(app.folder, tmp_path / "crashed")
    with (
        scripted_app(tmp_path / "crashed") as after,
        chatting(after.url, chat.conversation) as again,
    ):
        metrics = fetch_trace(after.url, chat.reply_id)["metrics"]
        again.act(action="inspect", reply=chat.reply_id)
        while "stopped while this was in line" not in again.receive().html:
            pass
    assert (metrics["total_ms"], metrics["phases_ms"]) == (None, None)


def test_a_deletion_that_a_reader_holds_up_says_so_and_the_next_start_ends_it(tmp_path):
    with scripted_app(tmp_path) as app, chatting(app.url, "c") as chat:
        app.exchange(chat, "Hi", "Unspeakable")
        reader = connect(tmp_path / DATABASE_NAME, "ro")
        reader.execute("BEGIN").execute("SELECT * FROM turns").fetchall()
        chat.act(action="delete", conversation="c")
        assert "The chat is deleted, but its words may stay" in chat.until().fields["refused"]
        assert get(f"{app.url}/c/c").status_code == 404
    reader.close()
    with scripted_app(tmp_path):
        assert not any(b"nspeakable" in path.read_bytes() for path in tmp_path.iterdir())
