"""The real web app, on a loopback port, over an engine that says only what a test tells it to."""

import asyncio
import queue
import threading
from contextlib import contextmanager
from dataclasses import dataclass

from harness.server import wait_for
from splitsecond.chat.chats import Chats
from splitsecond.hardware import this_machine
from splitsecond.protocol import Finished, Ready
from splitsecond.settings import ServerSettings
from splitsecond.web.app import create_app
from splitsecond.web.server import create_server, listen, url_of
from splitsecond.web.services import Services
from splitsecond.web.templating import Templates
from tests.support.events import MODEL, ManualClock


class ScriptedEngine:
    def __init__(self, clock):
        self.status = Ready(MODEL)
        self.arrivals = queue.Queue()
        self._clock = clock
        self._events = {}

    async def statuses(self):
        yield self.status

    async def generate(self, request):
        events = self._events[request.id] = asyncio.Queue()
        self.arrivals.put(Script(request, events, asyncio.get_running_loop(), self._clock))
        while not isinstance(event := await events.get(), Finished):
            yield event
        yield event

    def cancel(self, request_id):
        self._events[request_id].put_nowait(Finished(self._clock(), "cancelled"))


@dataclass
class Script:
    request: object
    events: asyncio.Queue
    loop: asyncio.AbstractEventLoop
    clock: ManualClock

    def play(self, *events):
        """These happen all at once, and the clock moves to the last of them."""

        def happen():
            self.clock.ns = max(self.clock.ns, events[-1].at_ns)
            for event in events:
                self.events.put_nowait(event)

        self.loop.call_soon_threadsafe(happen)


@dataclass
class ScriptedApp:
    url: str
    engine: ScriptedEngine
    clock: ManualClock

    def next_script(self):
        return self.engine.arrivals.get(timeout=30)


@contextmanager
def scripted_app(*, is_starter_model=False, port=0, **server_settings):
    clock = ManualClock()
    engine = ScriptedEngine(clock)
    settings = ServerSettings(port=port, **server_settings)
    templates = Templates(is_starter_model=is_starter_model)
    services = Services(engine, Chats(engine, clock), templates, this_machine(), clock)
    server = create_server(create_app(services, settings), lambda: asyncio.sleep(0))
    with listen(settings) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        wait_for(lambda: server.started)
        try:
            yield ScriptedApp(url_of(listener).rstrip("/"), engine, clock)
        finally:
            server.should_exit = True
            thread.join()
