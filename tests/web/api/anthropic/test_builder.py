"""What Anthropic's client makes of a reply, whole and streamed."""

from dataclasses import replace
from itertools import groupby

import httpx2
import pytest

from splitsecond.protocol.events import Reported
from splitsecond.protocol.request import Message, ToolCall
from splitsecond.web.api import generation_response
from tests.support.api import HI
from tests.support.events import at, call_of, emission, finished, spoken, started, steady_reply
from tests.web.api.anthropic.client import TOOLS, exchange, request_for

CALLING = [
    started(0, 100, 60),
    *spoken(100, "<think>", "Hm.", "</think>", "Wait."),
    call_of(500, 0, "weather", '{"city": '),
    call_of(600, 0, "", '"Oslo"}'),
    call_of(700, 1, "time", "{}"),
    finished(700, "tool_calls"),
]


def counts_of(message):
    usage = message.usage
    return usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens


def taken_back(app, message):
    return request_for(app, messages=[*HI, message.to_param(), *HI]).messages[1]


def test_reasoning_text_and_parallel_calls_can_be_sent_back(app, stream):
    message, _ = exchange(app, CALLING, stream=stream, tools=TOOLS)
    thought, _, first, second = message.content
    assert (message.stop_reason, counts_of(message)) == ("tool_use", (40, 60, 19))
    assert message.usage.output_tokens_details.thinking_tokens == 3
    assert thought.signature
    assert first.id != second.id
    calls = ToolCall("weather", '{"city": "Oslo"}', first.id), ToolCall("time", "{}", second.id)
    assert taken_back(app, message) == Message("assistant", "Wait.", calls=calls, reasoning="Hm.")


def test_events_come_in_order_and_end_with_the_figures_of_a_whole_reply(app):
    seen = []
    exchange(app, CALLING, stream=True, seen=seen)
    raw = [event for event in seen if event.type.startswith(("message_", "content_block_"))]
    steps = [key for key, _ in groupby((e.type, getattr(e, "index", None)) for e in raw)]
    blocks = [(f"content_block_{s}", n) for n in range(4) for s in ("start", "delta", "stop")]
    ends = [("message_delta", None), ("message_stop", None)]
    assert steps == [("message_start", None), *blocks, *ends]
    assert counts_of(raw[0].message) == (40, 60, 0)
    whole, _ = exchange(app, CALLING)
    assert (raw[-2].timings, raw[-2].metrics) == (whole.timings, whole.metrics)
    assert (whole.timings["cache_n"], whole.metrics["ttft_ms"]) == (60, 100)


@pytest.mark.parametrize(
    ("finish", "stop_string", "reason"),
    [
        ("stop", None, "end_turn"),
        ("stop", "END", "stop_sequence"),
        ("length", None, "max_tokens"),
        ("context", None, "model_context_window_exceeded"),
    ],
)
def test_an_empty_reply_says_why_it_ended(app, stream, finish, stop_string, reason):
    end = replace(finished(1, finish), stop_string=stop_string)
    message, _ = exchange(app, [started(0), end], stream=stream)
    assert (message.stop_reason, message.stop_sequence) == (reason, stop_string)
    assert taken_back(app, message) == Message("assistant", "")


@pytest.mark.parametrize(
    ("arguments", "read"),
    [("", {}), ('{"n": 1, "city": "Os', {"n": 1}), (f'{{"n": {2**70}, "', {"n": 2**70})],
)
def test_a_cut_off_call_keeps_its_finished_arguments(app, stream, arguments, read):
    events = [started(0), call_of(1, 0, "weather", arguments), finished(1, "length")]
    message, _ = exchange(app, events, stream=stream)
    assert (message.stop_reason, message.content[0].input) == ("max_tokens", read)
    assert taken_back(app, message).calls[0].name == "weather"


def test_a_last_message_of_the_assistant_is_continued(app, stream):
    messages = [*HI, {"role": "assistant", "content": "It is"}]
    events = [started(0), *spoken(1, " ", "noon"), finished(200)]
    message, request = exchange(app, events, stream=stream, messages=messages)
    assert (request.assistant_prefix, len(request.messages)) == ("It is", 1)
    assert [block.text for block in message.content] == [" noon"]


def test_a_limit_of_zero_only_fills_the_cache(app, stream):
    events = [started(0), emission(1), finished(1, "length")]
    message, request = exchange(app, events, stream=stream, max_tokens=0)
    assert (request.options.max_tokens, message.content) == (1, [])


@pytest.mark.parametrize("counts", [(None, None, None), (50, None, 4), (30, 20, 4)])
def test_a_count_is_unknown_until_a_server_reports_it(app, stream, counts):
    new, cached, tokens = counts
    report = Reported(at(2), tokens, new and new + (cached or 0), cached)
    events = [started(0, None, None), emission(1, tokens=None), report, finished(2)]
    assert counts_of(exchange(app, events, stream=stream)[0]) == counts


def test_a_silent_stream_gets_pings(app, monkeypatch):
    monkeypatch.setattr(generation_response, "KEEP_ALIVE_S", 0.01)
    body = {"messages": HI, "max_tokens": 5, "stream": True}
    url = f"{app.url}/v1/messages?beta=true"
    with httpx2.stream("POST", url, json=body, trust_env=False, verify=False) as response:
        names = (line[7:] for line in response.iter_lines() if line.startswith("event: "))
        assert next(names) == "ping"
        script = app.next_script()
        start, *rest = steady_reply(1)
        script.play(start)
        assert "message_start" in names
        assert next(names) == "ping"
        script.play(*rest)
        assert list(names)[-1] == "message_stop"
