"""The Messages API in front of a remote server, and on the real model."""

import anthropic
import pytest

from harness.server import serving
from splitsecond.engines.remote.engine import RemoteEngine
from splitsecond.protocol.quantities import system_clock
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.settings import Remote
from tests.support.api import HI
from tests.support.scripted_app import scripted_app
from tests.support.upstream import DONE, delta, upstream, usage
from tests.web.api.anthropic.client import TOOLS, anthropic_client, ask


def part(index, arguments, name=None):
    return delta(tool_calls=[{"index": index, "function": {"name": name, "arguments": arguments}}])


def test_a_remote_servers_interleaved_calls_go_there_and_back():
    with upstream() as server:
        server.answer = [
            delta(reasoning_content="Hm."),
            part(0, '{"city": ', "weather"),
            part(1, '{"city": "Rome"}', "time"),
            part(0, '"Oslo"}'),
            delta("tool_calls"),
            usage(50, 4, prompt_tokens_details={"cached_tokens": 20}),
            DONE,
        ]
        engine = RemoteEngine(Remote(server.url), SamplingParams(), system_clock)
        with scripted_app(engine=engine, clock=system_clock) as app:
            first = ask(app.url, stream=True, tools=TOOLS)
            thought, *calls = first.content
            results = [{"type": "tool_result", "tool_use_id": c.id, "content": "A"} for c in calls]
            ask(app.url, messages=[*HI, first.to_param(), {"role": "user", "content": results}])
    assert thought.thinking == "Hm."
    assert [call.input for call in calls] == [{"city": "Oslo"}, {"city": "Rome"}]
    assert (first.usage.input_tokens, first.usage.cache_read_input_tokens) == (30, 20)
    _, reply, *answers = server.requests[-1]["messages"]
    assert [c["id"] for c in reply["tool_calls"]] == [a["tool_call_id"] for a in answers]


@pytest.mark.slow
def test_the_real_model_answers_continues_stops_calls_and_overflows(q8_model):
    question = [{"role": "user", "content": "What is the capital of France?"}]
    with serving(q8_model, "--temperature", "0", "--context", "512") as server:
        first = ask(server.url, messages=question, max_tokens=10)
        assert "Paris" in first.content[0].text

        with anthropic_client(server.url) as client:
            counted = client.messages.count_tokens(model="any", messages=question)
        assert (
            counted.input_tokens == first.usage.input_tokens + first.usage.cache_read_input_tokens
        )

        history = [*question, first.to_param(), *HI]
        later = ask(server.url, stream=True, messages=history, max_tokens=1)
        assert later.usage.cache_read_input_tokens >= first.usage.input_tokens

        begun = [*question, {"role": "assistant", "content": "The capital of"}]
        cut = ask(server.url, stream=True, messages=begun, stop_sequences=["Rome", "Paris"])
        assert (cut.content[0].text, cut.stop_sequence) == (" France is ", "Paris")

        choice = {"type": "tool", "name": "time"}
        call = ask(server.url, stream=True, messages=question, tools=TOOLS, tool_choice=choice)
        assert (call.stop_reason, call.content[-1].name) == ("tool_use", "time")

        with pytest.raises(anthropic.BadRequestError, match=r"too long: \d+ tokens > 512 maximum"):
            ask(server.url, system="word " * 600)
