import asyncio
import json
from contextlib import asynccontextmanager
from datetime import UTC, datetime

from splitsecond.tools.registered_tool import Surroundings
from splitsecond.tools.registry import Toolbox
from tests.support.mcp_server import write_mcp_config

NOW = datetime(2026, 7, 4, 23, 30, 5, tzinfo=UTC)


async def use(toolbox, name, files=(), /, **arguments):
    return await toolbox.use(name, json.dumps(arguments), Surroundings(files, NOW))


def use_built_in(name, files=(), /, **arguments):
    return asyncio.run(use(Toolbox(None), name, files, **arguments))


@asynccontextmanager
async def running(folder, servers, **limits):
    config = write_mcp_config(folder / "mcp.json", **servers)
    toolbox = Toolbox(config, folder / "mcp.log", **limits)
    task = asyncio.create_task(toolbox.run())
    try:
        await toolbox.settled()
        yield toolbox
        assert not task.done()
    finally:
        task.cancel()
        await asyncio.wait([task])
    assert task.cancelled()


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)
