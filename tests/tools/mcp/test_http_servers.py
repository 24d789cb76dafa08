import asyncio
import socket
from contextlib import asynccontextmanager

import pytest
import uvicorn
from mcp.server.mcpserver import Context
from starlette.datastructures import Headers
from starlette.middleware.gzip import GZipMiddleware
from starlette.responses import Response

from splitsecond.tools.mcp import transports
from splitsecond.tools.registered_tool import ToolResult
from tests.support.mcp_server import demo_server
from tests.support.tools import running, until, use

KEY = {"Authorization": "Bearer sesame"}


@asynccontextmanager
async def serving(app, port=0, *, is_of_2025=False):
    async def guarded(scope, receive, send):
        answer = app
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            if headers.get("Authorization") != KEY["Authorization"]:
                answer = Response(status_code=401)
            elif is_of_2025 and headers.get("MCP-Protocol-Version", "") > "2026":
                answer = Response(status_code=400)
        await answer(scope, receive, send)

    server = uvicorn.Server(
        uvicorn.Config(guarded, log_config=None, ws="none", timeout_graceful_shutdown=0)
    )
    with socket.create_server(("127.0.0.1", port)) as listener:
        task = asyncio.create_task(server.serve([listener]))
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            await task


def entry(port, path="/mcp", headers=KEY):
    return {"url": f"http://127.0.0.1:{port}{path}", "headers": headers}


@pytest.mark.parametrize("kind", ["of 2026", "of 2025", "sse"])
def test_calls_a_server_and_tells_it_of_a_stop(tmp_path, kind):
    said = []
    app, path = served_as(kind, demo_server(said.append))

    async def scenario():
        async with (
            serving(app, is_of_2025=kind == "of 2025") as port,
            running(tmp_path, {"web": entry(port, path)}) as tool_registry,
        ):
            slow = asyncio.create_task(use(tool_registry, "web__slow"))
            await until(lambda: said)
            assert await use(tool_registry, "web__add", a=2, b=3) == ToolResult("5")
            slow.cancel()
            await until(lambda: "slow: cancelled" in said)
            assert await use(tool_registry, "web__add", a=3, b=4) == ToolResult("7")

    asyncio.run(scenario())


def served_as(kind, server):
    """Return an app, and the path at which it serves."""
    if kind == "sse":
        return server.sse_app(), "/sse"
    app = server.streamable_http_app(json_response=kind.endswith("json"))
    return (GZipMiddleware(app) if kind == "gzipped json" else app), "/mcp"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["events", "json", "gzipped json", "sse"])
def test_each_message_may_be_large_and_one_past_the_limit_is_named(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(transports, "MAX_MESSAGE_BYTES", 2 * 2**20)
    server = demo_server()
    server.add_tool(lambda size: "x" * size, name="fill", structured_output=False)
    app, path = served_as(kind, server)

    async def scenario():
        async with (
            serving(app, is_of_2025=True) as port,
            running(tmp_path, {"web": entry(port, path)}) as tool_registry,
        ):
            sizes = (2_000_000, 2_000_000, 2_100_000, 1)
            return [await use(tool_registry, "web__fill", size=size) for size in sizes]

    first, second, too_large, after = asyncio.run(scenario())
    assert first == second
    assert first.text.endswith(" of 2,000,000 characters.]")
    assert too_large == ToolResult(
        "The server failed. It sent a message that is over the limit of 2 MB.", True
    )
    assert after == ToolResult("x")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["of 2026", "of 2025", "sse"])
def test_progress_extends_the_timeout(tmp_path, kind):
    server = demo_server()

    @server.tool()
    async def work(context: Context) -> str:
        for step in range(15):
            await context.report_progress(step)
            await asyncio.sleep(0.1)
        return "Done."

    app, path = served_as(kind, server)

    async def scenario():
        async with (
            serving(app, is_of_2025=kind == "of 2025") as port,
            running(tmp_path, {"web": entry(port, path) | {"timeout": 1}}) as tool_registry,
        ):
            return await use(tool_registry, "web__work")

    assert asyncio.run(scenario()) == ToolResult("Done.")


def test_listens_for_new_tools(tmp_path):
    server = demo_server()

    @server.tool()
    async def grow(context: Context) -> None:
        server.add_tool(lambda: "new", name="grown")
        await context.notify_tools_changed()

    async def scenario():
        async with (
            serving(server.streamable_http_app()) as port,
            running(tmp_path, {"web": entry(port)}) as tool_registry,
        ):
            await use(tool_registry, "web__grow")
            await until(lambda: "web__grown" in tool_registry.tools)
            assert await use(tool_registry, "web__grown") == ToolResult("new")

    asyncio.run(scenario())


def test_says_why_it_cannot_connect(tmp_path):
    async def scenario():
        with socket.socket() as deaf:
            deaf.bind(("127.0.0.1", 0))
            async with serving(demo_server().streamable_http_app()) as port:
                servers = {
                    "keyless": entry(port, headers={}),
                    "keyless sse": entry(port, "/sse", headers={}),
                    "astray": entry(port, "/elsewhere"),
                    "down": entry(deaf.getsockname()[1], "/mcp?key=sesame"),
                }
                async with running(tmp_path, servers) as tool_registry:
                    return [state.reason for state in tool_registry.servers]

    keyless, keyless_sse, astray, down = asyncio.run(scenario())
    assert keyless == keyless_sse == 'It answered 401 Unauthorized. Check its "headers".'
    assert astray == 'It answered 404 Not Found. Check its "url".'
    assert down.startswith("Cannot reach 127.0.0.1:")
    assert "sesame" not in down


@pytest.mark.parametrize("is_of_2025", [False, True])
def test_a_call_finds_a_server_that_has_restarted(tmp_path, is_of_2025):
    def started(port=0):
        return serving(demo_server().streamable_http_app(), port, is_of_2025=is_of_2025)

    async def scenario():
        first = started()
        port = await first.__aenter__()
        async with running(tmp_path, {"web": entry(port)}) as tool_registry:
            await first.__aexit__(None, None, None)
            async with started(port):
                assert await use(tool_registry, "web__add", a=2, b=3) == ToolResult("5")
            assert (await use(tool_registry, "web__add", a=2, b=3)).is_error
            assert tool_registry.servers[0].status == "failed"

    asyncio.run(scenario())
