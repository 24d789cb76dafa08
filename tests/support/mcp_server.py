"""A small MCP server, which speaks over stdio when run, and a file of servers that names it."""

import json
import sys


def write_mcp_config(path, **servers):
    """Write a config file. By default it gives demo__add, demo__echo, demo__fail and demo__slow."""
    path.write_text(json.dumps({"mcpServers": servers or {"demo": demo_entry()}}))
    return path


def demo_entry():
    # -P keeps this file's neighbours from shadowing modules.
    return {"command": sys.executable, "args": ["-P", __file__]}


def demo_server(say=lambda text: print(text, file=sys.stderr, flush=True)):
    # The imports are here so that a test which only writes the file does not load the SDK.
    import anyio
    from mcp.server import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError

    server = MCPServer("demo", log_level="ERROR")

    @server.tool(description="Repeat a text.")
    def echo(text: str) -> str:
        return text

    @server.tool(description="Add two numbers.")
    def add(a: int, b: int) -> int:
        return a + b

    @server.tool(description="Always fails.")
    def fail() -> str:
        raise ToolError("The well is dry.")

    @server.tool(description="Takes its time.")
    async def slow(seconds: float = 600) -> str:
        say("slow: started")
        try:
            await anyio.sleep(seconds)
        except anyio.get_cancelled_exc_class():
            say("slow: cancelled")
            raise
        return "Done at last."

    return server


if __name__ == "__main__":
    demo_server().run()
