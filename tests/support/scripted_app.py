"""The real web app, on a loopback port, over an engine that says only what a test tells it to."""

import asyncio
import dataclasses
import functools
import queue
import tempfile
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from harness.client import get
from harness.server import wait_for
from splitsecond.booth.config import BoothConfig
from splitsecond.changes import Changes
from splitsecond.main import connect, open_booth
from splitsecond.protocol.cache import CacheUsage, TierUsage
from splitsecond.protocol.engine import EventStream, until_finished
from splitsecond.protocol.events import Finished
from splitsecond.protocol.status import Ready
from splitsecond.protocol.tokens import Estimate
from splitsecond.recordings.reader import read_library
from splitsecond.settings import ServerSettings
from splitsecond.store.database import Database
from splitsecond.store.opening import open_database
from splitsecond.tools.registry import ToolRegistry
from splitsecond.web.app import create_app
from splitsecond.web.server import create_server, listen, url_of
from splitsecond.web.templating import Templates
from tests.support.events import MODEL, T0, ManualClock, emission, finished, started
from tests.support.mcp_server import write_mcp_config

LIBRARY = read_library()
MB = 10**6

compiled_templates = functools.cache(Templates)  # Compiling them is most of an app's start.


class ScriptedCache:
    def __init__(self, *, reads_ahead=True):
        self.reads_ahead = reads_ahead
        self.read_ahead_requests = []
        self.dropped = []
        self.held = CacheUsage(
            mode="on",
            resident_chats=2,
            resident_tokens=3000,
            resident_bytes=66 * MB,
            pool_tokens=8192,
            memory=TierUsage(3, 120 * MB, 512 * MB),
            disk=TierUsage(14, 700 * MB, 2048 * MB),
            parking_pays=True,
        )

    def read_ahead(self, request):
        self.read_ahead_requests.append(request)

    def drop_read_ahead(self, conversation):
        self.dropped.append(conversation)

    async def usage(self):
        return self.held

    async def clear(self):
        held = self.held
        memory, disk = (TierUsage(0, 0, store.budget_bytes) for store in (held.memory, held.disk))
        self.held = CacheUsage(held.mode, 0, 0, 0, held.pool_tokens, memory, disk, True)
        return self.held


class ScriptedEngine:
    def __init__(self, clock):
        self.status = Ready(MODEL)
        self.cache = None
        self.arrivals = queue.Queue()
        self.forgotten = []
        self.cancelled = []
        self._clock = clock
        self._events = {}
        self._status_changes = Changes()

    def statuses(self):
        return self._status_changes.follow(lambda: self.status)

    def become(self, status):
        self.status = status
        self._status_changes.announce()

    def submit(self, request):
        events = self._events[request.id] = asyncio.Queue()
        loop = asyncio.get_running_loop()
        self.arrivals.put(Script(request, events, loop, self._clock, self._clock()))
        cancel = functools.partial(self.cancel, request.id)
        return EventStream(self._read(request.id, events), cancel)

    async def _read(self, request_id, events):
        async for event in until_finished(events):
            if isinstance(event, Finished):
                del self._events[request_id]
            yield event

    def cancel(self, request_id, finish="cancelled"):
        if events := self._events.get(request_id):
            self.cancelled.append(request_id)
            events.put_nowait(Finished(self._clock(), finish))

    async def estimate(self, passage):
        """Count a token for each word, and 10 ms for each token."""
        tokens = len(passage.text.split())
        return Estimate(tokens, 10 * tokens)

    def forget(self, conversation):
        self.forgotten.append(conversation)

    def shut_down(self):
        for request_id in self._events:
            self.cancel(request_id, "interrupted")


@dataclass
class Script:
    request: object
    events: asyncio.Queue
    loop: asyncio.AbstractEventLoop
    clock: ManualClock
    t0_ns: int

    def play(self, *events):
        """Deliver the events at once, timed from this request, and move the clock to the last."""
        events = [dataclasses.replace(e, at_ns=e.at_ns - T0 + self.t0_ns) for e in events]

        def happen():
            self.clock.ns = max(self.clock.ns, events[-1].at_ns)
            for event in events:
                self.events.put_nowait(event)

        self.loop.call_soon_threadsafe(happen)

    def answer(self, text, finish="stop"):
        self.play(started(0), emission(10, text), finished(20, finish))

    @property
    def contents(self):
        return [message.content for message in self.request.messages]


@dataclass
class ScriptedApp:
    url: str
    engine: ScriptedEngine
    clock: ManualClock
    folder: Path
    database: Database

    def next_script(self):
        return self.engine.arrivals.get(timeout=30)

    def next_scripts(self, count=3):
        return [self.next_script() for _ in range(count)]

    def exchange(self, chat, message, answer, **fields):
        """Run a whole turn over a socket, and return its script."""
        chat.request(action="send", message=message, **fields)
        script = self.next_script()
        script.answer(answer)
        chat.receipt("over")
        return script


@contextmanager
def scripted_app(
    folder=None,
    *,
    is_starter_model=False,
    port=0,
    booth=None,
    calendar=lambda: datetime.now(UTC),
    engine=None,
    clock=None,
    tool_registry=None,
    model_manager=None,
    **server_settings,
):
    """Serve the app, as a booth if `booth` is a configuration, and over `engine` if given."""
    clock = clock or ManualClock()
    engine = engine or ScriptedEngine(clock)
    settings = ServerSettings(port=port, **server_settings)
    servers = []

    async def serve(database, listener):
        templates = compiled_templates(is_starter_model=is_starter_model)
        config = booth or BoothConfig()
        services = await connect(
            database,
            engine,
            templates,
            clock,
            LIBRARY,
            config,
            calendar,
            max_requests=settings.max_requests,
            tool_registry=tool_registry,
            model_manager=model_manager,
        )
        running = hasattr(engine, "run") and asyncio.create_task(engine.run())
        connecting = tool_registry and asyncio.create_task(tool_registry.run())
        opened = booth and open_booth(services, database)
        ticking = opened and asyncio.create_task(opened.run())

        async def shut_down():
            await services.lab_runner.stop()
            for task in filter(None, (ticking, running, connecting)):
                task.cancel()
                await asyncio.wait([task])
            if isinstance(engine, ScriptedEngine):
                engine.shut_down()
            await services.replies.close()

        servers.append(create_server(create_app(services, settings, opened), listener, shut_down))
        await servers[0].serve()

    with (
        tempfile.TemporaryDirectory() as scratch,
        open_database(folder := Path(folder or scratch)) as database,
        listen(settings, is_booth=bool(booth)) as listener,
    ):
        thread = threading.Thread(target=asyncio.run, args=[serve(database, listener)], daemon=True)
        thread.start()
        wait_for(lambda: servers and servers[0].started)
        try:
            yield ScriptedApp(url_of(listener).rstrip("/"), engine, clock, folder, database)
        finally:
            servers[0].should_exit = True
            thread.join()


@contextmanager
def app_with_mcp(folder):
    """Serve the app with the demo MCP server's tools."""
    with scripted_app(tool_registry=ToolRegistry(write_mcp_config(folder / "mcp.json"))) as app:
        wait_for(lambda: "demo__echo" in get(f"{app.url}/parts/any/settings").text)
        yield app
