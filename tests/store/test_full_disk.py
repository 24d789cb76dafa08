"""On a real disk that is full, the cache goes first, and a reserve covers what cannot wait."""

import signal

import psutil
import pytest

from harness.client import chatting, get
from harness.server import serving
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


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "Ctrl+C"])
def test_a_shutdown_that_loses_text_says_so_and_fails(tiny_model, stop):
    with serving(tiny_model) as server, chatting(server.url) as chat:
        server.worker.suspend()
        chat.send("Hi", max_tokens=5, ignore_eos=True)
        chat.receipt("accepted")
        server.process.rlimit(psutil.RLIMIT_FSIZE, (4096, psutil.RLIM_INFINITY))
        server.worker.resume()
        assert chat.finish()["state"] == "done"
        server.process.send_signal(stop)
        assert server.process.wait(30) == 1
        assert "The latest text of a reply is lost. The disk" in server.log.read_text()
