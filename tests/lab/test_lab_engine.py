"""The lab's client of the Messages and Responses APIs."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.fakes.clock import MS, T0
from harness.fakes.engine import MODEL
from splitsecond.engines.remote.lab_engine import LabEngine
from splitsecond.lab.experiments.agent_report import PROTOCOLS
from splitsecond.lab.experiments.agent_script import TOOLS
from splitsecond.metrics.figures import figures_of
from splitsecond.protocol.events import Emission, Finished, Prefilled, Started
from splitsecond.protocol.request import Message, RoutedRequest, ToolCall
from splitsecond.protocol.sampling_params import SamplingParams
from tests.support.scripted_app import scripted_app
from tests.support.upstream import replies_from, upstream

TURNS = (
    Message("system", "Be brief."),
    Message("user", "Read it."),
    Message("assistant", "", calls=(ToolCall("read_file", '{"path":"a"}', "call00000"),)),
    Message("tool", "A note.", call_id="call00000"),
)
STOP = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {}}


@pytest.fixture(autouse=True)
def _lab_client(monkeypatch):
    monkeypatch.setattr("tests.support.upstream.RemoteEngine", LabEngine)


def request_to(route):
    return RoutedRequest("a", None, TURNS, SamplingParams(max_tokens=1), tools=TOOLS, route=route)


def reply_to(*events):
    with upstream() as server:
        server.answer = events
        return replies_from(server.url, request_to("/v1/messages"))[0]


def start(**usage):
    return {"type": "message_start", "message": {"usage": usage}}


def completed(**usage):
    return {"type": "response.completed", "response": {"usage": usage, "error": None}}


@pytest.mark.parametrize("route", PROTOCOLS.values())
def test_each_protocol_brings_our_server_the_same_request_and_its_counts_back(route):
    with scripted_app() as app, ThreadPoolExecutor() as pool:
        replies = pool.submit(replies_from, app.url, request_to(route))
        script = app.next_script()
        script.play(
            Started(T0, 100, 70, MODEL, SamplingParams()),
            Prefilled(T0, 30, MS),
            Emission(T0 + MS, "Yes", 1),
            Finished(T0 + 2 * MS, "length"),
        )
        [reply] = replies.result(30)
    seen = script.request
    assert (seen.api_call.route, seen.tools, seen.options.max_tokens) == (route, TOOLS, 1)
    assert [(m.role, m.content, len(m.calls)) for m in seen.messages] == [
        (m.role, m.content, len(m.calls)) for m in TURNS
    ]
    figures = figures_of(reply)
    assert (figures.prompt_tokens, figures.reused_tokens, figures.finish) == (100, 70, "length")
    assert (reply.text, figures.total_ms) == ("Yes", figures.ttft_ms)


@pytest.mark.parametrize(
    ("events", "counts"),
    [
        (
            [start(input_tokens=5, cache_read_input_tokens=7, cache_creation_input_tokens=1), STOP],
            (13, 7),
        ),
        ([start(input_tokens=0), STOP | {"usage": {"input_tokens": 9}}], (9, None)),
        ([start(input_tokens=9), STOP | {"usage": {"input_tokens": None}}], (9, None)),
        ([completed(input_tokens=9, input_tokens_details={"cached_tokens": 7})], (9, 7)),
        ([completed(input_tokens=9, input_tokens_details={"cached_tokens": 10})], (9, None)),
        ([completed(), "[DONE]"], (None, None)),
    ],
)
def test_counts_follow_each_protocol_and_a_missing_one_stays_unknown(events, counts):
    figures = figures_of(reply_to(*events))
    assert (figures.prompt_tokens, figures.reused_tokens) == counts


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        ({"type": "error", "error": {"message": "Too hot."}}, "failed: Too hot."),
        ({"type": "error", "message": "Too hot."}, "failed: Too hot."),
        ({"code": 500, "message": "Too hot.", "type": "server_error"}, "failed: Too hot."),
        ({"type": "response.failed", "response": {"error": {"message": "Hot."}}}, "failed: Hot."),
        ("<html>", "no part of a reply: <html>"),
        (start(input_tokens=9), "closed the stream before the reply's end."),
    ],
)
def test_a_broken_reply_is_an_error_with_its_cause(event, reason):
    assert reply_to(event).finished.error.endswith(reason)
