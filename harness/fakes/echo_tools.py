"""A registry of tools that give back their arguments, and need no server's process."""

import asyncio
import base64
from dataclasses import replace

from harness.pictures import circle_png
from splitsecond.protocol.request import Picture, Tool
from splitsecond.tools.clock import CLOCK
from splitsecond.tools.registered_tool import RegisteredTool, ToolContext, ToolResult
from splitsecond.tools.registry import ToolRegistry

PICTURE = Picture(f"data:image/png;base64,{base64.b64encode(circle_png()).decode()}", 400, 200)


class EchoTools(ToolRegistry):
    """`ask` needs approval, `hang` never ends, and `draw` also gives a picture."""

    def __init__(self) -> None:
        super().__init__(None)
        self.contexts: list[ToolContext] = []

    @property
    def tools(self) -> dict[str, RegisteredTool]:
        servers = {"echo": None, "ask": "far", "hang": None, "draw": None}
        return {
            name: replace(
                CLOCK, tool=Tool(name, "", {"type": "object"}), server=server, fingerprint=name
            )
            for name, server in servers.items()
        }

    async def use(self, name: str, arguments: str, context: ToolContext) -> ToolResult:
        self.contexts.append(context)
        if name == "hang":
            await asyncio.Future()
        return ToolResult(arguments, pictures=(PICTURE,) if name == "draw" else ())
