"""A booth's visitor over the real socket, without a browser."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import orjson
from websockets.sync.client import ClientConnection, connect

from harness.client import fetch_trace

_REPLY = re.compile(r'data-reply="(\w+)" data-state="(\w+)"')
_ENDS = ("done", "stopped", "failed")


@dataclass
class Screen:
    url: str
    socket: ClientConnection
    seen: str = ""  # This is all the HTML that the screen was sent.
    states: dict[str, str] = field(default_factory=dict)  # Replies are in order of arrival.

    @property
    def headers(self) -> dict[str, str]:
        assert self.socket.response
        return {"Cookie": self.socket.response.headers["set-cookie"].partition(";")[0]}

    def act(self, action: str, **fields: object) -> None:
        self.socket.send(orjson.dumps({"action": action, **fields}).decode())

    def receive(self) -> dict[str, Any]:
        frame: dict[str, Any] = orjson.loads(self.socket.recv(timeout=120))
        self.seen += frame.get("content", "")
        self.states.update(_REPLY.findall(frame.get("content", "")))
        return frame

    def until(self, text: str) -> str:
        """Wait for a frame whose HTML holds the text, and return that HTML."""
        while True:
            html = str(self.receive().get("content", ""))
            if text in html:
                return html

    def refusal(self) -> str:
        while True:
            frame = self.receive()
            if "refused" in frame:
                return str(frame["refused"])

    def traces_of(self, count: int, action: str, **fields: object) -> list[dict[str, Any]]:
        """Do something that makes this many replies, and wait for the last one's end."""
        before = len(self.states)
        self.act(action, **fields)
        while len(self.states) < before + count or [*self.states.values()][-1] not in _ENDS:
            self.receive()
        return [fetch_trace(self.url, reply, self.headers) for reply in [*self.states][before:]]


@contextmanager
def watching(
    url: str, page: str = "booth", address: str = "127.0.0.1", headers: dict[str, str] | None = None
) -> Iterator[Screen]:
    """Connect a screen. The booth takes one from any other loopback address for a phone."""
    target = f"ws{url.removeprefix('http')}/{page}/socket"
    with connect(
        target, additional_headers=headers, proxy=None, source_address=(address, 0)
    ) as socket:
        screen = Screen(url, socket)
        screen.receive()
        yield screen
