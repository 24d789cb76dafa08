"""A registry of tools that give back their arguments, and need no server's process."""

import asyncio
import base64

from harness.pictures import circle_png
from splitsecond.protocol.request import Picture, Tool
from splitsecond.tools.registered_tool import RegisteredTool, ToolResult
from splitsecond.tools.registry import ToolRegistry

PICTURE = Picture(f"data:image/png;base64,{base64.b64encode(circle_png()).decode()}", 400, 200)


class EchoTools(ToolRegistry):
    """`ask` needs approval, `hang` never ends, and `draw` also gives a picture."""

    def __init__(self):
        super().__init__(None)
        self.contexts = []

    @property
    def tools(self):
        servers = {"echo": None, "ask": "far", "hang": None, "draw": None}
        return {
            name: RegisteredTool(Tool(name, "", {"type": "object"}), None, server, name)
            for name, server in servers.items()
        }

    async def use(self, name, arguments, context):
        self.contexts.append(context)
        if name == "hang":
            await asyncio.Future()
        return ToolResult(arguments, pictures=(PICTURE,) if name == "draw" else ())
