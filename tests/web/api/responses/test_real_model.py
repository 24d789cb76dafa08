"""The Responses API's main path, on the real model."""

import json

import pytest

from harness.server import serving
from tests.support.api import openai_client
from tests.web.api.responses.calls import assert_well_formed

pytestmark = pytest.mark.slow

CITY = {"type": "string", "enum": ["Paris", "Rome"]}
PARAMETERS = {"type": "object", "properties": {"city": CITY}, "required": ["city"]}
WEATHER = {"type": "function", "name": "weather", "parameters": PARAMETERS, "strict": True}
TOOLS = [{"type": "namespace", "name": "sky", "description": "", "tools": [WEATHER]}]


def test_a_call_and_its_result_lead_to_an_answer_that_reuses_the_prompt(q8_model):
    items = [{"role": "user", "content": "What is the weather in Paris?"}]
    with (
        serving(q8_model, "--temperature", "0", "--context", "1024") as server,
        openai_client(server.url) as client,
    ):
        fields = {"model": "any", "input": items, "tools": TOOLS, "max_output_tokens": 60}
        choice = {"type": "function", "name": "weather"}
        first = client.responses.create(**fields, tool_choice=choice)
        [call] = first.output
        items += [call, {"type": "function_call_output", "call_id": call.call_id, "output": "Rain"}]
        stream = list(client.responses.create(**fields, tool_choice="none", stream=True))
    assert (first.status, call.namespace, call.name) == ("completed", "sky", "weather")
    assert json.loads(call.arguments)["city"] == "Paris"
    assert_well_formed(stream)
    second = stream[-1].response
    assert second.output_text
    assert second.usage.input_tokens_details.cached_tokens >= first.usage.input_tokens
