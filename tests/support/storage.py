"""Holding up, failing and searching what an app stores."""

import threading
from contextlib import contextmanager, suppress

from splitsecond.protocol.state_files import state_folder, state_path
from splitsecond.store.disk_space import RESERVE_NAME


def on_writer(app, work):
    """Queue work on the database's own thread and connection."""
    return app.database._thread.submit(work, app.database._writer)


def limit_pages(app, pages):
    """SQLite then fails as it does on a full disk. It takes the file's own size as the least."""
    on_writer(app, lambda db: db.execute(f"PRAGMA max_page_count = {pages}").fetchall()).result()


@contextmanager
def disk_hanging(app):
    """No write begins until the block ends."""
    disk = threading.Event()
    on_writer(app, lambda _db: disk.wait(30))
    try:
        yield
    finally:
        disk.set()


def refuse_writes(app, *, refuses=True):
    """From this place in the queue of writes on."""
    return on_writer(app, lambda db: db.execute(f"PRAGMA query_only = {refuses}").fetchall())


def fill_disk(folder):
    with suppress(OSError), (folder / "filler").open("ab", buffering=0) as filler:
        for size in (2**20, 4096):
            while filler.write(bytes(size)) == size:
                pass


def write_state(folder, conversation, content=b"state"):
    path = state_path(state_folder(folder), conversation, "engine")
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    return path


def files_with(folder, word):
    """As UTF-8, or as the UTF-16 that browsers also store."""
    forms = (word.encode(), word.encode("utf-16-le"))
    found = []
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # whoever owns the folder may still be at work
            is_data = path.is_file() and path.name != RESERVE_NAME
            if is_data and any(map(path.read_bytes().__contains__, forms)):
                found.append(path)
    return found
