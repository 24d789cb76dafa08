"""The API through OpenAI's own client, over a scripted engine."""

import json
import math
import socket
import threading
from urllib.parse import urlsplit

import openai
import pytest

from harness.client import chatting, get, post
from harness.server import wait_for
from splitsecond.protocol.request import Message
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.protocol.status import Loading, Replaying
from splitsecond.web.api import fields as reading
from splitsecond.web.api import generation_response
from tests.support.api import HI, answered, calling, chat, monitored, openai_client
from tests.support.events import emission, finished, prefilled, queued, spent, started, steady_reply
from tests.support.scripted_app import scripted_app

WORDY_TOOL = {"type": "function", "function": {"name": "a", "description": "a" * 2 * 10**6}}


def test_a_reply_has_its_text_untouched_and_its_figures_three_ways(app):
    events = [
        spent(500, "queue", 500),
        started(500, prompt=130, reused=30),
        prefilled(2000, 100, 1500),
    ]
    words = [emission(2000 + 100 * n, " w") for n in range(11)]
    reply, _ = chat(app, [*events, *words, finished(3100)])
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == (" w" * 11, "stop")
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens, reply.usage.total_tokens) == (
        130,
        11,
        141,
    )
    assert (reply.usage.prompt_tokens_details.cached_tokens, reply.model) == (30, "Scripted")
    expected = {
        "cache_n": 30,
        "prompt_n": 100,
        "prompt_ms": 1500,
        "predicted_ms": 1000,
        "predicted_per_second": 10,
    }
    assert expected.items() <= reply.timings.items()
    assert (reply.metrics["ttft_ms"], reply.metrics["phases_ms"]["queue"]) == (2000, 500)


@pytest.mark.parametrize("include_usage", [False, True])
def test_a_stream_has_no_choice_before_its_text_and_figures_in_its_last_chunk(app, include_usage):
    fields = {
        "stream_options": {"include_usage": include_usage},
        "extra_body": {"return_progress": True},
    }
    chunks, _ = chat(app, [*steady_reply(2)[:-1], finished(2100, "context")], stream=True, **fields)
    assert [(c.choices, c.prompt_progress["processed"]) for c in chunks[:2]] == [([], 0), ([], 100)]
    said = [
        (c.delta.role, c.delta.content, c.finish_reason) for chunk in chunks for c in chunk.choices
    ]
    assert said == [("assistant", "w0 ", None), (None, "w1 ", None), (None, None, "length")]
    assert [c.usage.completion_tokens for c in chunks if c.usage] == [2] * include_usage
    assert (chunks[-1].metrics["tokens_per_second"], chunks[-1].timings["predicted_n"]) == (10, 2)


def test_each_field_reaches_the_engine(app):
    parts = [{"type": "text", "text": text} for text in ("One", "two")]
    messages = [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": parts}]
    same = {"temperature": 0.5, "top_p": 0.9, "presence_penalty": 1, "frequency_penalty": -1}
    ours = {
        "top_k": 5,
        "min_p": 0.1,
        "ignore_eos": True,
        "prefill": "autoregressive",
        "prefill_chunk": 4,
    }
    idle = {"n": 1, "tools": [], "user": "u", "logprobs": False, "response_format": None}
    _, request = chat(
        app,
        steady_reply(),
        messages,
        stop="END",
        seed=2**32 + 6,
        max_tokens=9,
        max_completion_tokens=3,
        extra_body=ours | {"cache_prompt": False, "repetition_penalty": 1.2},
        **same,
        **idle,
    )
    assert request.messages == (Message("system", "Be brief."), Message("user", "One\ntwo"))
    assert request.options == SamplingParams(
        stop=("END",), seed=7, max_tokens=3, reuse=False, repeat_penalty=1.2, **same, **ours
    )


@pytest.mark.parametrize(
    ("prompt", "raw"), [("a", "a"), (["a"], "a"), ([1, 2], (1, 2)), ([[1]], (1,))]
)
def test_a_raw_prompt_is_text_or_tokens(app, prompt, raw):
    reply, request = answered(
        app, steady_reply(1), lambda client: client.completions.create, prompt=prompt
    )
    assert (reply.choices[0].text, request.raw, request.options.max_tokens) == ("w0 ", raw, 16)


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"temperature": -1}, "temperature"),
        ({"temperature": "1"}, "temperature"),
        ({"max_completion_tokens": 0}, "max_completion_tokens"),
        ({"stop": [""]}, "stop.0"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "function", "content": "x"}]}, "messages.0.role"),
        (
            {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]},
            "messages.0.content.0",
        ),
        ({"messages": [{"role": "user", "content": "\ud83d"}]}, "messages.0.content.0.text"),
        ({"stop": "\ud83d"}, "stop.0"),
        ({"user": "\ud83d"}, "user"),
        ({"grammar": "\ud83d"}, "grammar"),
        ({"json_schema": {"const": "\ud83d"}}, "json_schema"),
        ({"json_schema": {"maximum": math.inf}}, "json_schema"),
        ({"temperature": math.nan}, "temperature"),
        ({"max_tokens": -2}, "max_tokens"),
        ({"top_k": 10**30}, "top_k"),
        ({"n": 0}, "n"),
        ({"n": 17}, "n"),
        ({"speculation": 1}, "speculation"),
        ({"logprobs": 0}, "logprobs"),
        ({"logit_bias": {"5": 101}}, "logit_bias"),
        ({"tools": [{"type": "function"}]}, "tools.0.function"),
        ({"response_format": {"type": "yaml"}}, "response_format.type"),
        ({"mirostat": 2}, "mirostat"),
        ({"min_tokens": 5}, "min_tokens"),
        ({"continue_final_message": True}, "continue_final_message"),
    ],
)
def test_a_bad_or_unsupported_field_is_refused_by_name(app, fields, param):
    response = post(
        f"{app.url}/v1/chat/completions", json.dumps({"messages": HI} | fields).encode()
    )
    error = response.json()["error"]
    assert (response.status_code, error["type"], error["param"]) == (
        400,
        "invalid_request_error",
        param,
    )
    assert param in error["message"]
    assert app.engine.arrivals.empty()


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("v1/completions", b"{", 400),
        ("v1/completions", b"[]", 400),
        ("v1/completions", b'{"prompt": "\\ud800"}', 400),
        ("v1/completions", b'{"prompt": ["a", "b"]}', 400),
        ("v1/completions", b'{"prompt": [99999999999999999999]}', 400),
        ("v1/completions", b'{"prompt": "a", "\\ud800": 1}', 400),
        ("v1/completions", b'{"prompt": "\xff"}', 400),
        ("v1/completions", b"[" * 100_000, 400),
        ("detokenize", b'{"tokens": [99999999999999999999]}', 400),
        ("tokenize", b" " * (32 * 2**20 + 1), 413),
        ("v1/embeddings", b"{}", 404),
        ("v1/models", b"{}", 405),
    ],
    ids=lambda value: value[:30] if isinstance(value, bytes) else None,
)
def test_every_error_has_openais_shape(app, path, body, status):
    response = post(f"{app.url}/{path}", body)
    assert (response.status_code, set(response.json()["error"])) == (
        status,
        {"message", "type", "param", "code"},
    )


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        (
            "v1/chat/completions",
            {"messages": [*HI, HI[0] | {"content": "a" * 10**7}]},
            "messages.1",
        ),
        (
            "v1/chat/completions",
            {"messages": [HI[0] | {"content": "a" * 10**6}] * 5},
            "messages is",
        ),
        ("v1/completions", {"prompt": "a," * 3 * 10**6}, "prompt is 6,000,000 characters"),
        ("tokenize", {"content": "a" * 10**7}, "content is"),
        (
            "apply-template",
            {"messages": [{"role": "assistant", "reasoning": "a" * 2 * 10**6}]},
            "messages.0",
        ),
        ("v1/chat/completions", {"messages": HI, "tools": [WORDY_TOOL]}, "tools is"),
        ("v1/completions", {"prompt": [[]] * 10**6}, "500,000 values"),
    ],
    ids=range(7),
)
def test_too_much_gets_413_and_never_reaches_the_engine(app, path, body, named):
    response = post(f"{app.url}/{path}", json.dumps(body).encode())
    assert (response.status_code, app.engine.arrivals.empty()) == (413, True)
    assert named in response.json()["error"]["message"]


@pytest.mark.parametrize(
    ("fault", "param", "code"),
    [
        ("length", "messages", "context_length_exceeded"),
        ("constraint", "grammar", None),
        ("tools", "tools", None),
    ],
)
def test_the_engines_refusal_names_its_field(app, fault, param, code):
    end = finished(9, "error", "No.", refused=True, fault=fault)
    with pytest.raises(openai.BadRequestError, match=f"{param}: No") as refusal:
        chat(app, [end], extra_body={"grammar": "root"})
    assert (refusal.value.param, refusal.value.code) == (param, code)


@pytest.mark.parametrize("stream", [False, True])
def test_a_prompt_that_cannot_fit_gets_400_even_after_waiting_for_the_model(app, stream):
    with pytest.raises(openai.BadRequestError, match="Too long"):
        chat(app, [queued(1, None), finished(9, "error", "Too long", refused=True)], stream=stream)


@pytest.mark.parametrize(
    ("stream", "error"), [(False, openai.InternalServerError), (True, openai.APIError)]
)
def test_a_crash_is_never_passed_off_as_an_ending(app, stream, error):
    with pytest.raises(error, match="It died"):
        chat(app, [started(0), emission(5), finished(9, "error", "It died")], stream=stream)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "events", [[queued(1, 1)], [started(0), emission(5)]], ids=["queued", "running"]
)
def test_hanging_up_cancels_the_work(app, stream, events):
    with calling(app, stream=stream) as (script, _):
        script.play(*events)
        assert not app.engine.cancelled
    assert wait_for(lambda: app.engine.cancelled)[0] == script.request.id
    wait_for(lambda: monitored(app).get("splitsecond_requests_total") == 1)


def test_hanging_up_while_a_large_body_is_read_cancels_the_work(app, monkeypatch):
    body = json.dumps({"messages": HI * 10_000}).encode()
    head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
    is_parsing, has_left, parsed = threading.Event(), threading.Event(), reading._parsed

    def parse_slowly(*given):
        is_parsing.set()
        has_left.wait(30)
        return parsed(*given)

    monkeypatch.setattr(reading, "_parsed", parse_slowly)
    with socket.create_connection(("127.0.0.1", urlsplit(app.url).port)) as line:
        line.sendall(f"{head}\r\n\r\n".encode() + body)
        is_parsing.wait(30)
    # By the time that this is answered, the server has seen the first connection close.
    get(f"{app.url}/health")
    has_left.set()
    app.next_script().play(started(0))
    wait_for(lambda: app.engine.cancelled, 10)


def test_a_full_queue_gets_429_until_there_is_room():
    with scripted_app(max_requests=2) as app, openai_client(app.url) as client:
        with calling(app) as (running, _), calling(app):
            running.play(started(0))
            with pytest.raises(openai.RateLimitError) as refusal:
                client.chat.completions.create(model="any", messages=HI)
            assert int(refusal.value.response.headers["retry-after"]) > 0
            totals = monitored(app)
            assert (totals["splitsecond_queue_depth"], totals["splitsecond_running_requests"]) == (
                1,
                1,
            )
        wait_for(lambda: monitored(app).get("splitsecond_requests_total") == 2)
        assert chat(app, steady_reply(1))[0].choices


def test_a_full_queue_still_takes_one_from_another_client_and_programs_leave_room_for_pages():
    with (
        scripted_app(max_requests=1) as app,
        calling(app),
        calling(app, user="another"),
        chatting(app.url) as page,
    ):
        body = json.dumps({"messages": HI, "user": "a third"}).encode()
        assert post(f"{app.url}/v1/chat/completions", body).status_code == 429
        page.send("Hi")
        assert app.next_script().request.client == "page 127.0.0.1"
        with chatting(app.url) as second_page:
            second_page.send("Hi")
            assert "queue is full" in second_page.until().fields["refused"]


def test_a_silent_stream_is_kept_alive(app, monkeypatch):
    monkeypatch.setattr(generation_response, "KEEP_ALIVE_S", 0.01)
    with calling(app, stream=True) as (_, line), line.makefile() as lines:
        assert any(text == ": waiting\n" for text in lines)


def test_the_token_is_the_key():
    with scripted_app(token="sesame") as app:
        with openai_client(app.url, "sesame") as client:
            assert [model.id for model in client.models.list()] == ["Scripted"]
            assert client.models.retrieve("Scripted").owned_by == "splitsecond"
        with openai_client(app.url) as client, pytest.raises(openai.AuthenticationError) as refusal:
            client.chat.completions.create(model="any", messages=HI)
        assert refusal.value.type == "authentication_error"
        paths = ("metrics", "lab", "tokenize", "apply-template")
        assert {get(f"{app.url}/{path}").status_code for path in paths} == {401}


def test_without_a_model_there_is_no_answer(app):
    app.engine.status = Loading("Loading the model")
    assert get(f"{app.url}/v1/models").status_code == 503
    app.engine.status = Replaying()
    assert post(f"{app.url}/v1/completions", b'{"prompt": "a"}').status_code == 503


def test_prometheus_gets_the_figures_of_the_api_and_the_page(app):
    chat(app, steady_reply())
    with chatting(app.url) as page:
        page.send("Hi")
        app.next_script().play(
            started(0, reused=90), prefilled(40, 10, 40), emission(40), finished(50)
        )
        page.finish()
    expected = {
        "gen_ai_server_time_to_first_token_seconds_count": 2,
        "gen_ai_server_time_to_first_token_seconds_sum": 2.04,
        "gen_ai_server_time_per_output_token_seconds_sum": 0.1,
        "gen_ai_server_request_duration_seconds_sum": 3.15,
        "splitsecond_cache_hits_total": 1,
        "splitsecond_cache_misses_total": 1,
        "splitsecond_reused_tokens_total": 90,
        "splitsecond_output_tokens_total": 12,
        "splitsecond_queue_depth": 0,
    }
    assert {name: monitored(app)[name] for name in expected} == pytest.approx(expected)
