"""Stress cases with many pages at once, and with pages that do not read, on a scripted engine."""

import asyncio
import gc
import re
import secrets
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import orjson
from websockets.asyncio.client import connect
from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.uri import parse_uri

from benchmarks.scripted import scripted_server
from benchmarks.stress.case import Finding, WrongOutcomeError, require, within
from benchmarks.stress.promises import require_sound
from harness.client import fetch_trace
from harness.server import Server
from splitsecond.metrics.intervals import percentile
from splitsecond.web.server import allow_many_sockets
from splitsecond.web.sockets import MAX_SOCKETS, TRY_LATER

PAGES, TOKENS, RATE, ARRIVING_S = 500, 100, 4, 10
_NUMBER = re.compile(r"Q(\d+)")

# A paint is the milliseconds since the message was sent, and the number of tokens shown.
Paints = list[tuple[float, int]]


def many_sockets(model: Path, folder: Path) -> Iterator[Finding]:
    allow_many_sockets()
    with scripted_server() as server:
        delays = _delays_ms(server, PAGES, f"numbered {TOKENS} {RATE}", ARRIVING_S)
    usual = f"p50 {percentile(delays, 50):.0f} ms, at {PAGES * RATE:,} tokens a second in all"
    yield within(f"{PAGES} sockets: p99 delivery", percentile(delays, 99) or 0, 100, "ms", usual)


def stalled_readers(model: Path, folder: Path) -> Iterator[Finding]:
    """Leave a long, fast reply unread by a page and by a program. The page also keeps sending."""
    long_reply = "code 100000 1000"
    with scripted_server() as server, ExitStack() as stack:
        before_mb = _megabytes(server)
        body = orjson.dumps({"messages": [{"role": "user", "content": long_reply}], "stream": True})
        head = (
            f"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
        )
        _connection(stack, server).sendall(f"{head}\r\n\r\n".encode() + body)
        page = _unread(stack, server, "/c/stalled/socket")
        page.sendall(_frames({"action": "send", "message": long_reply}))
        remark = f"the page was not listened to after {_talk_until_ignored(page):,} messages"
        delays = _delays_ms(server, 4, "numbered 200 20", 1)
        yield within("Beside two that do not read: p99", percentile(delays, 99) or 0, 100, "ms")
        yield within("Their memory", _megabytes(server) - before_mb, 50, "MB", remark)


def socket_limit(model: Path, folder: Path) -> Iterator[Finding]:
    async def one_too_many(url: str) -> tuple[str, int | None, float]:
        held = []
        for _ in range(MAX_SOCKETS):
            held.append(await connect(_address(url), proxy=None))
        started_s = time.perf_counter()
        async with connect(_address(url), proxy=None) as extra:
            reason = orjson.loads(await extra.recv()).get("refused", "")
            await extra.wait_closed()
        took_s = time.perf_counter() - started_s
        await asyncio.gather(*(page.close() for page in held))
        return reason, extra.close_code, took_s

    allow_many_sockets()
    with scripted_server() as server:
        reason, code, took_s = asyncio.run(one_too_many(server.url))
        require("limit" in reason and code == TRY_LATER, (reason, code))
        _delays_ms(server, 1, "numbered 2 100", 0)
    yield within(f"Socket {MAX_SOCKETS + 1:,}: refused", took_s, 1, "s")


def _delays_ms(server: Server, pages: int, message: str, arriving_s: float) -> list[float]:
    """Return each token's delay, from its timestamp to the frame that shows it.

    Timing starts when the message is sent, not when it arrives, so a delay is only overstated.
    """

    async def stream_all() -> list[tuple[str, Paints]]:
        return await asyncio.gather(
            *(_stream(server.url, message, arriving_s * n / pages) for n in range(pages))
        )

    gc.disable()  # This process's own pauses must not count against the server.
    try:
        streams = asyncio.run(stream_all())
    finally:
        gc.enable()
    delays = []
    for reply, paints in streams:
        trace = fetch_trace(server.url, reply)
        require(require_sound(trace) == "done", trace["state"])
        made_ms = [event["at_ns"] / 1e6 for event in trace["events"] if event["kind"] == "emission"]
        require(paints[-1][1] == len(made_ms), "a page did not get every token")
        for (_, before), (at_ms, shown) in pairwise([(0.0, 0), *paints]):
            delays += [at_ms - ms for ms in made_ms[before:shown]]
    return delays


async def _stream(url: str, message: str, after_s: float) -> tuple[str, Paints]:
    await asyncio.sleep(after_s)
    reply = secrets.token_hex(8)
    paints: Paints = []
    async with connect(_address(url), proxy=None) as page:
        await page.recv()
        sent_s = time.perf_counter()
        await page.send(orjson.dumps({"action": "send", "message": message, "id": reply}))
        frame = ""
        while f'"over":"{reply}"' not in frame:
            frame = str(await page.recv())
            if numbers := _NUMBER.findall(frame):
                paints.append((1000 * (time.perf_counter() - sent_s), int(numbers[-1])))
    return reply, paints


def _address(url: str) -> str:
    return f"ws{url.removeprefix('http')}/c/{secrets.token_hex(8)}/socket"


def _connection(stack: ExitStack, server: Server) -> socket.socket:
    connection = stack.enter_context(socket.socket())
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.connect(("127.0.0.1", server.port))
    return connection


def _unread(stack: ExitStack, server: Server, path: str) -> socket.socket:
    """Open a WebSocket that nothing reads. A client library would go on reading it."""
    connection = _connection(stack, server)
    handshake = ClientProtocol(parse_uri(f"ws://localhost{path}"))
    connection.sendall(handshake.connect().serialize())
    require(connection.recv(12) == b"HTTP/1.1 101", "the socket did not open")
    return connection


def _talk_until_ignored(page: socket.socket) -> int:
    nonsense = _frames(*[{"action": "nonsense"}] * 1000)
    page.settimeout(2)
    for thousands in range(2000):
        try:
            page.sendall(nonsense)
        except TimeoutError:
            return 1000 * thousands
    raise WrongOutcomeError("a page that read nothing was listened to without end")


def _frames(*actions: dict[str, str]) -> bytes:
    return b"".join(Frame(Opcode.TEXT, orjson.dumps(one)).serialize(mask=True) for one in actions)


def _megabytes(server: Server) -> float:
    return float(server.process.memory_info().rss / 1e6)
