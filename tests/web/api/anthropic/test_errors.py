"""Every error on Anthropic's paths has Anthropic's shape, wherever it comes from."""

import anthropic
import httpx2
import pytest

from splitsecond.protocol.model import NO_PICTURES
from tests.support.api import HI, calling
from tests.support.events import call_of, emission, finished, started
from tests.support.scripted_app import scripted_app
from tests.web.api.anthropic.client import exchange

TOO_LONG = "prompt is too long: 9000 tokens > 8192 maximum"


def sent(app, method="POST", path="/v1/messages", **options):
    return httpx2.request(method, app.url + path, trust_env=False, verify=False, **options)


def kind_of(response):
    body = response.json()
    assert (body["type"], set(body["error"])) == ("error", {"type", "message"})
    return response.status_code, body["error"]["type"]


def raised_by(app, events, **fields):
    with pytest.raises(anthropic.APIStatusError) as raised:
        exchange(app, events, **fields)
    return raised.value


@pytest.mark.parametrize(
    ("options", "status", "kind"),
    [
        ({"content": b"{"}, 400, "invalid_request_error"),
        ({"headers": {"Host": "elsewhere.example"}}, 403, "permission_error"),
        ({"path": "/v1/messages/batches"}, 404, "not_found_error"),
        ({"method": "GET"}, 405, "invalid_request_error"),
        ({"content": b"[" * 500_001}, 413, "request_too_large"),
    ],
)
def test_guards_and_routing_answer_in_that_shape(app, options, status, kind):
    assert kind_of(sent(app, **options)) == (status, kind)


def test_a_path_that_only_begins_alike_keeps_openais_shape(app):
    assert set(sent(app, path="/v1/messagesX").json()) == {"error"}


def test_a_missing_token_is_an_authentication_error():
    with scripted_app(token="a-long-enough-token") as app:
        assert kind_of(sent(app)) == (401, "authentication_error")


def test_a_full_queue_is_a_rate_limit():
    with scripted_app(max_requests=1) as app, calling(app):
        response = sent(app, json={"messages": HI, "max_tokens": 1})
    assert (kind_of(response), response.headers["retry-after"]) == ((429, "rate_limit_error"), "1")


@pytest.mark.parametrize(
    ("reason", "fault", "message"),
    [
        ("This prompt is 9,000 tokens, and the context holds 8,192: no.", "length", TOO_LONG),
        ("(9000 tokens) exceeds the available context size (8192 tokens)", None, TOO_LONG),
        ("maximum context length is 8192 tokens. However, it has 9000 tokens", None, TOO_LONG),
        ("Too much.", "length", "prompt is too long: Too much."),
        ("Bad.", "constraint", "output_config.format: Bad."),
        (NO_PICTURES, "prompt", f"Could not process image. {NO_PICTURES}"),
        ("No.", None, "No."),
    ],
)
def test_a_refusal_has_its_own_status_even_for_a_stream(app, reason, fault, message):
    error = raised_by(app, [finished(1, "error", reason, True, fault=fault)], stream=True)
    assert (error.status_code, error.body["error"]["message"]) == (400, message)


def test_a_failure_in_a_reply_is_an_api_error(app, stream):
    error = raised_by(app, [started(0), emission(1), finished(2, "error", "Oh.")], stream=stream)
    assert error.body["error"] == {"type": "api_error", "message": "Oh."}


def test_a_stopped_request_has_a_status_that_no_client_retries(app):
    assert raised_by(app, [finished(1, "cancelled")]).status_code == 499


@pytest.mark.parametrize("output", [[], [emission(1)], [call_of(1, 0, "time", "{")]])
def test_a_stopped_stream_ends_a_text_but_never_a_call(app, output):
    seen = []
    raised_by(app, [started(0), *output, finished(2, "cancelled")], stream=True, seen=seen)
    assert [e.content_block.type for e in seen if e.type == "content_block_stop"] == ["text"]
