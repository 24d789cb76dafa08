"""Only a few large bodies are in memory at once."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import urlsplit

import orjson

from harness.client import post
from splitsecond.web import http
from splitsecond.web.api import fields

LARGE = orjson.dumps({"prompt": "a" * 5_000_000})


def test_large_bodies_take_turns_and_a_small_one_passes_them(app, monkeypatch):
    held, arrived, go_on = [], threading.Semaphore(0), threading.Event()

    def parsed(data, kind, parse=fields._parsed):
        if len(data) == len(LARGE):
            held.append(data)
            arrived.release()
            go_on.wait(30)
        return parse(data, kind)

    monkeypatch.setattr(fields, "_parsed", parsed)
    address = f"{app.url}/v1/completions"
    with ThreadPoolExecutor(6) as pool:
        answers = [pool.submit(post, address, LARGE) for _ in range(6)]
        assert all(arrived.acquire(timeout=30) for _ in range(http.MAX_LARGE_BODIES))
        assert post(address, b"{}").status_code == 400
        arrived.acquire(timeout=0.3)
        at_once = len(held)
        go_on.set()
    assert at_once == http.MAX_LARGE_BODIES
    assert [answer.result().status_code for answer in answers] == [413] * 6


def test_uploads_that_stall_give_their_turn_up(app, monkeypatch):
    monkeypatch.setattr(http, "MB_TIMEOUT_S", 1)
    head = b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000000\r\n\r\n"
    address = ("127.0.0.1", urlsplit(app.url).port)
    with ExitStack() as stack:
        stalled = [stack.enter_context(socket.create_connection(address, 30)) for _ in range(2)]
        for line in stalled:
            line.sendall(head + LARGE[:1_500_000])
        assert post(f"{app.url}/v1/completions", LARGE).status_code == 413
        assert all(b" 408 " in line.recv(100) for line in stalled)
