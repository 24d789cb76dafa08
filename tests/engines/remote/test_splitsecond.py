"""The remote engine in front of splitsecond's own API."""

from concurrent.futures import ThreadPoolExecutor

from harness.fakes.clock import MS, T0
from harness.fakes.engine import MODEL
from splitsecond.protocol.events import CallPart, Emission, Finished, Started
from splitsecond.protocol.model import Abilities
from splitsecond.protocol.request import Message, Tool
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.protocol.status import Ready
from tests.support.scripted_app import scripted_app
from tests.support.upstream import chat_request, replies_from

CALLS = (CallPart("add", "{}"), CallPart("add", '{"a": 1}', 1))


def test_reasoning_its_options_and_several_calls_pass_through_unchanged():
    options = {"thinking": True, "reasoning_effort": "low", "reasoning_budget": 9}
    request = chat_request(
        Message("user", "Hi"),
        Message("assistant", "Hello", reasoning="A greeting."),
        Message("user", "Add twice."),
        options=options,
        assistant_prefix="<think>Hm",
        tools=(Tool("add", "", {"type": "object"}),),
        template_kwargs={"persona": "a pirate"},
    )
    with scripted_app() as app, ThreadPoolExecutor() as pool:
        app.engine.status = Ready(MODEL, abilities=Abilities(True, True, True, ("low", "high")))
        replies = pool.submit(replies_from, app.url, request)
        script = app.next_script()
        script.play(
            Started(T0, 100, 0, MODEL, SamplingParams()),
            Emission(T0 + MS, "m.</think>", 2),
            Emission(T0 + 2 * MS, "", 8, call=CALLS[0], later_calls=CALLS[1:]),
            Finished(T0 + 3 * MS, "tool_calls"),
        )
        [reply] = replies.result(30)
    seen = script.request
    assert (seen.messages, seen.assistant_prefix) == (request.messages, "<think>Hm")
    assert {name: getattr(seen.options, name) for name in options} == options
    assert seen.template_kwargs["persona"] == "a pirate"
    assert (reply.text, reply.tokens) == ("m.</think>", 10)
    assert [call.arguments for call in reply.first.calls] == ["{}", '{"a": 1}']
