"""An OpenAI-compatible server on loopback that streams whatever a test gives it."""

import asyncio
import json
import select
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch

import httpx2

from splitsecond.engines.remote.engine import RemoteEngine
from splitsecond.launcher import running
from splitsecond.protocol.quantities import system_clock
from splitsecond.protocol.request import Message, Request
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.settings import Remote
from splitsecond.timeline.following import once_ready, whole_reply
from tests.support.scripted_app import scripted_app

DONE = "[DONE]"
HANG = object()  # The server sends nothing more until the client leaves.


def delta(finish=None, **said):
    return {"choices": [{"index": 0, "delta": said, "finish_reason": finish}]}


def usage(prompt, written, **more):
    return {"choices": [], "usage": {"prompt_tokens": prompt, "completion_tokens": written} | more}


def plain_reply(*texts):
    chunks = (delta(content=text) for text in texts)
    return [
        delta(role="assistant", content=""),
        *chunks,
        delta("stop"),
        usage(20, len(texts)),
        DONE,
    ]


@dataclass
class Refusal:
    status: int
    body: object
    headers: dict = field(default_factory=dict)


class Upstream(ThreadingHTTPServer):
    def __init__(self, port, models):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.models = models
        # The answer is a list of chunks, a refusal, or a function from the request to either.
        self.answer = plain_reply("Hello")
        self.routes = {}  # Each of these paths gives its document, whatever is asked.
        self.paths = []
        self.requests = []
        self.keys = []
        self.was_left = threading.Event()


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_GET(self):
        if self._serve_route():
            return
        models = self.server.models
        self._refuse(models if isinstance(models, Refusal) else Refusal(200, {"data": models}))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self._serve_route():
            return None
        self.server.requests.append(body)
        self.server.keys.append(self.headers["authorization"])
        answer = self.server.answer(body) if callable(self.server.answer) else self.server.answer
        if isinstance(answer, Refusal):
            return self._refuse(answer)
        self._begin(200, {"Content-Type": "text/event-stream"})
        with suppress(ConnectionError):
            for chunk in answer:
                if chunk is HANG:
                    if select.select([self.connection], [], [], 30)[0]:
                        self.server.was_left.set()
                    break
                data = chunk if isinstance(chunk, str) else json.dumps(chunk)
                self.wfile.write(f"data: {data}\n\n".encode())
        return None

    def _serve_route(self):
        path = self.path.partition("?")[0]
        self.server.paths.append(path)
        if path in self.server.routes:
            self._refuse(Refusal(200, self.server.routes[path]))
        return path in self.server.routes

    def _refuse(self, refusal):
        self._begin(refusal.status, refusal.headers)
        body = refusal.body
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def upstream(port=0, models=({"id": "far-away"},)):
    with Upstream(port, models) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def as_llama_server(server, template="{{ enable_thinking }}<think>", vision=False, **caps):
    server.models = [{"id": "m", "owned_by": "llamacpp"}]
    server.routes["/props"] = {
        "chat_template": template,
        "chat_template_caps": caps,
        "modalities": {"vision": vision},
    }


def as_ollama(server, **shown):
    server.models = [{"id": "m:latest", "owned_by": "library", "created": 1}]
    server.routes |= {"/": "Ollama is running", "/api/show": shown, "/api/ps": {"models": []}}


def chat_request(*messages, options=None, **fields):
    messages = messages or (Message("user", "Hi"),)
    return Request("r", None, messages, SamplingParams(**options or {}), **fields)


def using(url, work):
    """Return what an async function returns, when it is given a remote engine for `url`."""

    async def run():
        # Loading the system's certificates would take longer than most tests.
        with patch.object(httpx2, "AsyncClient", partial(httpx2.AsyncClient, verify=False)):
            engine = RemoteEngine(Remote(url), SamplingParams(), system_clock)
        async with running(engine):
            await once_ready(engine)
            return await work(engine)

    return asyncio.run(run())


def replies_from(url, *requests):
    async def ask(engine):
        return [await whole_reply(engine, request, system_clock()) for request in requests]

    return using(url, ask)


def engine_reading(reads, software, clock):
    """Return a remote engine with no socket. Each read of its reply gives one of `reads`."""

    def answer(request):
        if request.method == "GET":
            return httpx2.Response(200, json={"data": [{"id": "m", "owned_by": software}]})
        return httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=reads)

    client = partial(httpx2.AsyncClient, transport=httpx2.MockTransport(answer))
    with patch.object(httpx2, "AsyncClient", client):
        return RemoteEngine(Remote("127.0.0.1:1"), SamplingParams(), clock)


KEY = "sk-very-secret"


def in_front_of(server, **settings):
    engine = RemoteEngine(Remote(server.url), SamplingParams(), system_clock)
    return scripted_app(engine=engine, clock=system_clock, **settings)
