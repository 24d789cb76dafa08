"""The one place where the parts are built and connected."""

import asyncio
import logging
import threading
import webbrowser
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from splitsecond.chat.chats import Chats
from splitsecond.chat.replies import Replies
from splitsecond.engines.local import LocalEngine
from splitsecond.hardware import this_machine
from splitsecond.models.obtain import obtain
from splitsecond.protocol import Clock, Engine, Loading, system_clock
from splitsecond.settings import ModelChoice, Settings
from splitsecond.store.database import Database
from splitsecond.store.failures import StorageError
from splitsecond.store.history import History
from splitsecond.store.opening import open_database
from splitsecond.terminal import showing_progress
from splitsecond.web.app import create_app
from splitsecond.web.server import create_server, listen, url_of
from splitsecond.web.services import Services
from splitsecond.web.templating import Templates

log = logging.getLogger(__name__)


async def serve(settings: Settings) -> None:
    """Until a signal ends the server, or the model turns out not to start."""
    with open_database(settings.data_dir) as database, listen(settings.server) as listener:
        engine_log = settings.data_dir / "engine.log"
        engine = LocalEngine(settings.model, settings.engine, engine_log, system_clock)
        templates = Templates(is_starter_model=settings.model.is_starter)
        services = await connect(database, engine, templates, system_clock)

        greeting = asyncio.create_task(_greet(engine, url_of(listener), settings))
        running = asyncio.create_task(engine.run())

        async def wind_down() -> None:
            greeting.cancel()
            running.cancel()
            await asyncio.wait([greeting, running])
            await services.replies.close()

        server = create_server(create_app(services, settings.server), wind_down)
        running.add_done_callback(lambda _: setattr(server, "should_exit", True))
        await server.serve([listener])
        if not running.cancelled():
            running.result()


async def connect(
    database: Database, engine: Engine, templates: Templates, clock: Clock
) -> Services:
    chats = Chats(History(database), engine, partial(datetime.now, UTC))
    await chats.history.recover(chats.calendar())
    with suppress(StorageError):  # then the next deletion does it
        await chats.history.scrub(afresh=False)
    return Services(engine, chats, Replies(chats, engine, this_machine(), clock), templates, clock)


async def pull(choice: ModelChoice) -> Path:
    with showing_progress() as show:
        return await obtain(choice, show)


async def _greet(engine: Engine, url: str, settings: Settings) -> None:
    with showing_progress() as show:
        async for status in engine.statuses():
            if not isinstance(status, Loading):
                break
            show(status)
    log.info("Ready at %s (Ctrl+C to quit)", url)
    if settings.server.open_browser:
        # With some browsers, this returns only when the browser quits.
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
