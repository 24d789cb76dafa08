"""The real web app as a process, over the paced engine."""

import asyncio
import logging
import sys
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from harness.fakes.paced_engine import PacedEngine
from harness.server import Server, running
from splitsecond.booth.config import BoothConfig
from splitsecond.main import connect
from splitsecond.protocol.quantities import system_clock
from splitsecond.settings import ServerSettings
from splitsecond.store.database import Database, SqlWork
from splitsecond.store.opening import DATABASE_NAME, open_database
from splitsecond.web.app import create_app
from splitsecond.web.server import create_server, listen, url_of
from splitsecond.web.templating import Templates


class UnwrittenDatabase(Database):
    """A database that drops every write. The cost of storing is measured against it."""

    def write(self, change: SqlWork[Any], *, is_essential: bool = False) -> asyncio.Future[Any]:
        return asyncio.ensure_future(asyncio.sleep(0))


def scripted_server(
    folder: Path | str = "", *, stores: bool = True
) -> AbstractContextManager[Server]:
    command = [sys.executable, "-m", __name__, str(folder), "stores" if stores else "drops"]
    return running(command, {"PYTHONPATH": str(Path(__file__).parents[1])})


async def _serve(folder: Path, *, stores: bool) -> None:
    settings, templates = ServerSettings(port=0), Templates(is_starter_model=False)
    with open_database(folder) as database, listen(settings) as listener:
        used = database if stores else UnwrittenDatabase(folder / DATABASE_NAME)
        services = await connect(
            used, PacedEngine(), templates, system_clock, {}, BoothConfig(), max_requests=1000
        )
        logging.info("Ready at %s (scripted)", url_of(listener))
        await create_server(
            create_app(services, settings), listener, services.replies.close
        ).serve()


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO)
    logging.getLogger("uvicorn").setLevel(logging.WARNING)
    asyncio.run(_serve(Path(sys.argv[1] or ".").absolute(), stores=sys.argv[2] == "stores"))
