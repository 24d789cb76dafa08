import asyncio
import re
import subprocess
import sys

import pytest
from jsonschema import Draft202012Validator

from splitsecond.protocol.request import TOOL_NAME_PATTERN
from splitsecond.tools.mcp.connection import offered_name
from splitsecond.tools.registered_tool import ToolContext
from splitsecond.tools.registry import ToolRegistry
from tests.support.tools import NOW


def test_built_in_tools_have_closed_and_bounded_schemas():
    offers = ToolRegistry(None).tools
    assert list(offers) == ["calculator", "clock", "search_attachments"]
    for offer in offers.values():
        schema = offer.tool.parameters
        Draft202012Validator.check_schema(schema)
        assert offer.server is None
        assert schema["additionalProperties"] is False
        assert all("maxLength" in text for text in schema["properties"].values())


@pytest.mark.parametrize(
    ("name", "arguments", "reason"),
    [
        ("abacus", "{}", 'no tool "abacus"'),
        ("calculator", '{"expression": "1', "not JSON"),
        ("calculator", "[" * 100_000, "not JSON"),
        ("calculator", '{"expression": "\\ud800"}', "not JSON"),
        ("calculator", "[1]", "a JSON object"),
        ("calculator", "", 'Give "expression" as text'),
        ("calculator", '{"expression": 4}', 'Give "expression" as text'),
        ("clock", '{"timezone": "UTC"}', 'only argument is "zone"'),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_call_is_explained_to_the_model(name, arguments, reason):
    result = asyncio.run(ToolRegistry(None).use(name, arguments, ToolContext([], NOW)))
    assert result.is_error
    assert reason in result.text


def test_names_are_valid_and_distinct():
    parts = ["a", "a_", "_a", "a__a", "a.a", "a a", "a_a", "", "天气", "天", "n" * 70, "n" * 71]
    names = {offered_name(server, tool) for server in parts for tool in parts}
    assert len(names) == len(parts) ** 2
    assert all(re.fullmatch(TOOL_NAME_PATTERN, name) for name in names)
    assert offered_name("my-files", "read_file") == "my-files__read_file"


def test_without_servers_the_sdk_is_not_loaded(tmp_path):
    script = """
import asyncio, pathlib, sys
from splitsecond.tools.registry import ToolRegistry

async def main():
    registry = ToolRegistry(pathlib.Path("missing.json"), pathlib.Path("mcp.log"))
    task = asyncio.create_task(registry.run())
    await registry.refresh()
    await asyncio.sleep(0)
    print(registry.servers, task.done())

asyncio.run(main())
print("mcp" in sys.modules)
"""
    said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert said.split() == ["[]", "False", "False"]
    assert not list(tmp_path.iterdir())
