"""A loopback stand-in for the parts of the Hugging Face hub that a download uses."""

import hashlib
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import orjson

COMMIT = "a" * 40


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories = {}
        self.requests = []
        self.file_headers = {}
        self.flowing = threading.Event()  # While it is clear, downloads stall halfway.
        self.flowing.set()
        self.stalled = threading.Event()

    @property
    def downloaded(self):
        return [
            path.split(f"{COMMIT}/")[1]
            for verb, path in self.requests
            if verb == "GET" and COMMIT in path
        ]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        self.server.requests.append((self.command, path))
        route = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)(?:/resolve/\w+/(.+))?", path)
        files = self.server.repositories.get(route[1]) if route else None
        if files is None:
            self._answer(404, b"", {"X-Error-Code": "RepoNotFound"})
        elif route[2]:
            etag = hashlib.sha256(files[route[2]]).hexdigest()
            headers = {"ETag": f'"{etag}"', "X-Repo-Commit": COMMIT}
            self._answer(200, files[route[2]], headers | self.server.file_headers)
        else:
            listing = {"id": route[1], "sha": COMMIT, "siblings": [{"rfilename": n} for n in files]}
            self._answer(200, orjson.dumps(listing), {})

    do_HEAD = do_GET  # noqa: N815

    def _answer(self, status, body, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "HEAD":
            return
        with suppress(ConnectionError):
            self.wfile.write(body[: len(body) // 2])
            if "ETag" in headers and not self.server.flowing.is_set():
                self.server.stalled.set()
                self.server.flowing.wait(60)
            self.wfile.write(body[len(body) // 2 :])

    def log_message(self, *_):
        pass


@contextmanager
def stand_in_hub():
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        yield hub
        hub.flowing.set()
        hub.shutdown()
