"""The API's `n`, through OpenAI's own client, over a scripted engine."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import openai
import pytest

from harness.client import post
from harness.server import wait_for
from tests.support.api import HI, calling, monitored, openai_client
from tests.support.events import emission, finished, prefilled, started
from tests.support.scripted_app import scripted_app

READER = [started(0, reused=20, read_ahead_tokens=10), prefilled(700, 70, 700)]
FOLLOWER = [started(700, reused=100)]


@contextmanager
def asking(app, n, *, is_raw=False, **fields):
    """Yield each choice's script, and a function that waits for the answer."""

    def ask():
        with openai_client(app.url) as client:
            route = client.completions if is_raw else client.chat.completions
            prompt = {"prompt": "Hi"} if is_raw else {"messages": HI}
            result = route.create(model="any", n=n, **prompt, **fields)
            return list(result) if fields.get("stream") else result

    with ThreadPoolExecutor() as pool:
        answer = pool.submit(ask)
        yield app.next_scripts(n), lambda: answer.result(30)


def two_choices(app, **fields):
    """Play two choices, of which the second ends first."""
    with asking(app, 2, **fields) as ((first, second), answer):
        first.play(*READER, emission(700, "a"))
        second.play(*FOLLOWER, emission(750, "x"), emission(800, "y"), finished(800, "length"))
        wait_for(lambda: monitored(app).get("splitsecond_requests_total") == 1)
        first.play(emission(800, "b"), emission(900, "c"), finished(950))
        return answer()


def assert_totals(last):
    usage = last.usage
    assert (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens) == (100, 5, 105)
    assert usage.prompt_tokens_details.cached_tokens == 30
    assert (last.timings["cache_n"], last.timings["prompt_n"]) == (30, 70)
    assert (last.metrics["ttft_ms"], last.metrics["tokens"]) == (700, 3)


@pytest.mark.parametrize("is_raw", [False, True])
def test_each_choice_has_its_own_figures_and_the_prompt_counts_once(app, is_raw):
    reply = two_choices(app, is_raw=is_raw)
    said = [
        (c.index, c.text if is_raw else c.message.content, c.finish_reason) for c in reply.choices
    ]
    assert said == [(0, "abc", "stop"), (1, "xy", "length")]
    figures = [(c.timings["cache_n"], c.metrics["tokens_per_second"]) for c in reply.choices]
    assert figures == [(30, 10), (100, 20)]
    assert_totals(reply)


def test_a_stream_interleaves_its_choices_and_ends_once(app):
    fields = {"stream_options": {"include_usage": True}, "extra_body": {"return_progress": True}}
    chunks = two_choices(app, stream=True, **fields)
    progress = [chunk.prompt_progress for chunk in chunks[:-1] if not chunk.choices]
    assert [(p["cache"], p["processed"]) for p in progress] == [(30, 30), (30, 100)]
    choices = [choice for chunk in chunks for choice in chunk.choices]
    assert [(c.index, c.delta.role, c.delta.content, c.finish_reason) for c in choices] == [
        (0, "assistant", "a", None),
        (1, "assistant", "x", None),
        (1, None, "y", None),
        (1, None, None, "length"),
        (0, None, "b", None),
        (0, None, "c", None),
        (0, None, None, "stop"),
    ]
    assert [c.metrics["ttft_ms"] for c in choices if c.finish_reason] == [750, 700]
    assert [chunk for chunk in chunks if chunk.usage] == chunks[-1:]
    assert len({chunk.id for chunk in chunks}) == 1
    assert_totals(chunks[-1])


def test_the_engine_gets_one_group_with_seeds_that_count_up_and_wrap(app):
    with asking(app, 3, seed=2**32 - 3, extra_body={"speculation": False}) as (scripts, answer):
        for script in scripts:
            script.answer("Hello")
        answer()
    requests = [script.request for script in scripts]
    assert [request.options.seed for request in requests] == [2**32 - 3, 2**32 - 2, 0]
    assert len({request.id for request in requests}) == 3
    [(group, _, speculation)] = {(r.group, r.messages, r.options.speculation) for r in requests}
    assert group
    assert speculation is False


@pytest.mark.parametrize("stream", [False, True])
def test_one_failure_ends_all_and_is_the_one_reported(app, stream):
    with asking(app, 3, stream=stream) as ((first, second, third), answer):
        first.play(started(0), emission(5))
        second.play(finished(9, "error", "It died"))
        with pytest.raises(openai.APIError, match="It died"):
            answer()
    assert set(app.engine.cancelled) == {first.request.id, third.request.id}


def test_hanging_up_cancels_all(app):
    with calling(app, n=3) as (first, _):
        ids = {script.request.id for script in (first, *app.next_scripts(2))}
    wait_for(lambda: set(app.engine.cancelled) == ids)


def test_the_queue_takes_all_the_choices_or_none():
    def status_of(n):
        body = json.dumps({"messages": HI, "n": n}).encode()
        response = post(f"{app.url}/v1/chat/completions", body)
        return response.status_code, response.json()["error"]["param"]

    with scripted_app(max_requests=3) as app, calling(app):
        assert (status_of(3), status_of(4)) == ((429, None), (400, "n"))
        assert app.engine.arrivals.empty()
        with calling(app, n=2):
            app.next_script()
            assert status_of(1) == (429, None)
