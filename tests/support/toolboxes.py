import asyncio
import json
from contextlib import asynccontextmanager
from datetime import UTC, datetime

from splitsecond.tools.registered_tool import ToolContext
from splitsecond.tools.registry import ToolRegistry
from tests.support.mcp_server import write_mcp_config

NOW = datetime(2026, 7, 4, 23, 30, 5, tzinfo=UTC)


async def use(tool_registry, name, files=(), /, **arguments):
    return await tool_registry.use(name, json.dumps(arguments), ToolContext(files, NOW))


def use_built_in(name, files=(), /, **arguments):
    return asyncio.run(use(ToolRegistry(None), name, files, **arguments))


@asynccontextmanager
async def running(folder, servers, **limits):
    config = write_mcp_config(folder / "mcp.json", **servers)
    tool_registry = ToolRegistry(config, folder / "mcp.log", **limits)
    task = asyncio.create_task(tool_registry.run())
    try:
        await tool_registry.settled()
        yield tool_registry
        assert not task.done()
    finally:
        task.cancel()
        await asyncio.wait([task])
    assert task.cancelled()


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)
