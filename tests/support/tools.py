"""Tools, tool registries, and a chat template and a call in each format that models write."""

import asyncio
import json
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import NamedTuple

from harness.schemas import object_of
from splitsecond.protocol.events import CallPart, Emission
from splitsecond.protocol.request import Tool
from splitsecond.protocol.sampling_params import Constraint
from splitsecond.tools.registered_tool import ToolContext
from splitsecond.tools.registry import ToolRegistry
from tests.support.events import at, finished, started
from tests.support.mcp_server import write_mcp_config

WEATHER = Tool("weather", "The weather in a city.", object_of(city={"type": "string"}))
ADD = Tool("add", "Adds two numbers.", object_of(a={"type": "integer"}, b={"type": "integer"}))


def calling(name, arguments, start_ms=0):
    """Return a round that ends in a call. It waits 100 ms, then emits 10 more tokens in 100 ms."""
    parts = [(0, CallPart(), 1), (50, CallPart(name), 5), (100, CallPart("", arguments), 5)]
    emissions = (Emission(at(start_ms + 100 + ms), "", n, call=part) for ms, part, n in parts)
    return [started(start_ms), *emissions, finished(start_ms + 200, "tool_calls")]


class Family(NamedTuple):
    """A family's format for calls. NAME and ARGUMENTS in `call` are placeholders."""

    call: str
    controls: tuple = ()
    has_template: bool = True

    def written(self, name, arguments):
        return self.call.replace("NAME", name).replace("ARGUMENTS", arguments)

    @property
    def template(self):
        if not self.has_template:
            return "{% for m in messages %}{{ m.role }}:{{ m.content }}<end>{% endfor %}assistant:"
        call = self.call.removeprefix("<|python_tag|>")
        call = call.replace("NAME", "{{ c.function.name }}")
        call = call.replace("ARGUMENTS", "{{ c.function.arguments|tojson }}")
        return (
            "{% if tools %}{{ tools|tojson }}<end>{% endif %}"
            "{% for m in messages %}{{ m.role }}:{{ m.content }}"
            "{% for c in (m.tool_calls or [])[:1] %}{{ '' }}"
            + call
            + "{% endfor %}<end>{% endfor %}"
            "{{ 'assistant:' if add_generation_prompt }}"
        )


_HERMES = '<tool_call>\n{"name": "NAME", "arguments": ARGUMENTS}\n</tool_call>'
_LLAMA = '{"name": "NAME", "parameters": ARGUMENTS}'
FAMILIES = {
    "fallback": Family(_HERMES, has_template=False),
    "qwen": Family(_HERMES),
    "hermes": Family(_HERMES, ("<tool_call>", "</tool_call>")),
    "llama": Family(_LLAMA, ("<|python_tag|>",)),
    "llama-tagged": Family(f"<|python_tag|>{_LLAMA}", ("<|python_tag|>",)),
    "mistral-list": Family(
        '[TOOL_CALLS][{"name": "NAME", "arguments": ARGUMENTS}]', ("[TOOL_CALLS]",)
    ),
    "mistral": Family("[TOOL_CALLS]NAME[ARGS]ARGUMENTS", ("[TOOL_CALLS]", "[ARGS]")),
}

NOW = datetime(2026, 7, 4, 23, 30, 5, tzinfo=UTC)


async def use(tool_registry, name, files=(), sees_pictures=False, /, **arguments):
    context = ToolContext(files, NOW, sees_pictures=sees_pictures)
    return await tool_registry.use(name, json.dumps(arguments), context)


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


SLIP = '{"properties": {"a": "string"}}'


def constrained(kind, source):
    return {"action": "configure", "options": {"constraint": {"kind": kind, "source": source}}}


def schema(value):
    return Constraint("json_schema", json.dumps(value))
