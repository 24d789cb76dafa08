"""On a real disk that is full, the cache goes first, and a reserve covers what cannot wait."""

from harness.client import chatting, get
from tests.support.events import emission, finished, started
from tests.support.scripted_app import scripted_app
from tests.support.storage import files_with, fill_disk, write_state

LONG = "word " * 100_000


def test_the_cache_makes_way_for_a_message(small_disk):
    with scripted_app(small_disk) as app, chatting(app.url, "c") as chat:
        app.exchange(chat, "Hi", "Yes")
        state = write_state(small_disk, "c", bytes(2**23))
        fill_disk(small_disk)
        app.exchange(chat, LONG, "Yes")
        assert not state.exists()


def test_a_chat_can_be_deleted_however_many_messages_were_refused(small_disk):
    with scripted_app(small_disk) as app, chatting(app.url, "c") as chat:
        for _ in range(4):
            app.exchange(chat, LONG, "Unspeakable")
    with scripted_app(small_disk) as app, chatting(app.url, "c") as chat:
        for _ in range(3):
            fill_disk(small_disk)
            chat.send(LONG)
            assert "is full" in chat.until().fields["refused"]
        chat.change(action="delete", conversation="c")
        assert not files_with(small_disk, "nspeakable")


def test_a_reply_is_saved_and_the_server_starts_again_to_export_it(small_disk):
    with scripted_app(small_disk) as app, chatting(app.url, "c") as chat:
        chat.send("Hi")
        chat.receipt("accepted")
        fill_disk(small_disk)
        app.next_script().play(started(0), emission(10, LONG), finished(20))
        chat.finish()
    for _ in range(2):
        fill_disk(small_disk)
        with scripted_app(small_disk) as app:
            [exported] = get(f"{app.url}/export.json").json()["conversations"]
            assert exported["turns"][0]["text"] == LONG
