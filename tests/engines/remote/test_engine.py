import asyncio

import pytest

from harness.fakes.clock import MS
from harness.server import free_port
from splitsecond.addresses import api_address
from splitsecond.engines.remote.chunks import StreamChunk
from splitsecond.engines.remote.engine import RemoteEngine
from splitsecond.engines.remote.reply_reader import ReplyReader
from splitsecond.errors import PlainError
from splitsecond.launcher import running
from splitsecond.metrics.figures import figures_of
from splitsecond.protocol.events import Finished, Forwarded
from splitsecond.protocol.model import RemoteModel
from splitsecond.protocol.quantities import system_clock
from splitsecond.protocol.request import Message, Request
from splitsecond.protocol.sampling_params import ANY_OBJECT, SamplingParams
from splitsecond.settings import Remote
from splitsecond.timeline.consistency import first_contradiction
from splitsecond.timeline.following import once_ready, run_request
from splitsecond.timeline.timeline import Timeline
from tests.support.upstream import (
    DONE,
    HANG,
    Refusal,
    chat_request,
    delta,
    plain_reply,
    upstream,
    usage,
)

KEY = "sk-very-secret"


def read(*timed, software=None, is_over=True):
    """Read a reply from chunks, each of which follows its time of arrival in milliseconds."""
    reader = ReplyReader(RemoteModel("m", "far:1", software), SamplingParams(), chat_request())
    events = [Forwarded(1 * MS, "far:1")]
    for ms, chunk in timed:
        events += reader.add(StreamChunk.model_validate(chunk), ms * MS)
    if is_over:
        events += [*reader.final_events(ms * MS), Finished(ms * MS, "stop")]
    assert first_contradiction(events) is None
    return Timeline(events)


def steady(texts, **extra):
    return [(2000 + 100 * n, delta(content=text) | extra) for n, text in enumerate(texts)]


def progress(processed, time_ms):
    sizes = {"total": 100, "cache": 20, "processed": processed, "time_ms": time_ms}
    return delta(role="assistant", content=None) | {"prompt_progress": sizes}


def test_only_text_ends_the_wait_and_all_that_is_not_told_is_unknown():
    empty = [(3, delta(role="assistant")), (4, delta(content="")), (5, {"choices": []})]
    figures = figures_of(
        read(*empty, *steady("abcdefghijk"), (3100, delta("stop")), (3101, usage(50, 11)))
    )
    assert (figures.ttft_ms, figures.decode_ms, figures.tokens_per_second) == (2000, 1000, 10)
    assert (figures.tokens, figures.prompt_tokens, figures.rate_is_approximate) == (11, 50, False)
    assert (figures.reused_tokens, figures.computed_tokens, figures.prefill_tokens_per_second) == (
        None,
    ) * 3
    assert figures.phases_ms == {
        "remote": 1999,
        "other": 1,
    }
    assert figures.timed_by == "client"


def test_a_chunk_is_not_a_token():
    chunks = steady(["one two six "] * 11)
    so_far = read(*chunks, is_over=False)
    assert (so_far.tokens, so_far.tokens_per_second, so_far.rate_is_approximate) == (None, 10, True)
    counted = read(*chunks, (3100, delta("length")), (3100, usage(5, 33)))
    assert (counted.tokens, counted.tokens_per_second) == (33, 30)
    assert read(*chunks, (3100, delta("stop"))).tokens is None


def test_a_count_on_each_chunk_makes_the_live_rate_exact():
    counts = [
        (2000 + 100 * n, delta(content="x") | {"timings": {"predicted_n": total}})
        for n, total in enumerate([2, 3, 6])
    ]
    so_far = read(*counts, is_over=False)
    assert (so_far.tokens, so_far.tokens_per_second, so_far.rate_is_approximate) == (6, 20, False)
    assert read(*counts, (2300, delta("stop")), (2300, usage(5, 7))).tokens == 6


@pytest.mark.parametrize(
    ("software", "finish", "tokens"),
    [
        ("llama-server", "stop", 11),
        ("llama-server", "length", 12),
        ("vLLM", "stop", 11),
        (None, "stop", 12),
    ],
)
def test_the_end_of_turn_token_is_taken_off_where_it_is_known_to_be_counted(
    software, finish, tokens
):
    ending = [(3100, delta(finish)), (3100, usage(5, 12))]
    reply = read(*steady("abcdefghijk"), *ending, software=software)
    assert (reply.tokens, reply.rate_is_approximate) == (tokens, tokens != 11)


def test_reasoning_that_was_never_sent_is_no_part_of_the_speed():
    counts = usage(5, 511, completion_tokens_details={"reasoning_tokens": 500})
    assert (
        read(*steady("abcdefghijk"), (3100, delta("stop")), (3100, counts)).tokens_per_second == 10
    )


def test_a_reply_without_text_still_had_its_prompt_read():
    counts = usage(50, 1, prompt_tokens_details={"cached_tokens": 16})
    figures = figures_of(read((90, delta("stop")), (90, counts)))
    assert (figures.prompt_tokens, figures.computed_tokens, figures.tokens) == (50, 34, 0)


def test_the_model_is_the_one_that_answered():
    assert read(*steady("a", model="C:\\models\\new.gguf")).model.name == "new"


def test_the_servers_progress_and_timings_explain_the_wait():
    reading = [(10, progress(20, 0)), (900, progress(60, 800)), (950, progress(50, 850))]
    so_far = read(*reading, is_over=False)
    assert (so_far.state, so_far.first.computed_tokens, so_far.first.new_tokens) == (
        "prefill",
        40,
        80,
    )
    timings = {"timings": {"cache_n": 20, "prompt_n": 80, "prompt_ms": 1600}}
    figures = figures_of(read(*reading, *steady("ab"), (2200, delta("length") | timings)))
    assert (figures.reused_tokens, figures.computed_tokens, figures.prefill_tokens_per_second) == (
        20,
        80,
        50,
    )
    assert (figures.phases_ms["prefill"], figures.phases_ms["remote"]) == (1600, 399)


def test_a_server_cannot_claim_more_time_than_passed():
    phases = read(*steady("a", timings={"prompt_ms": 9000})).first.phases_ms
    assert (phases["prefill"], phases["remote"], phases["other"]) == (1999, 0, 1)


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
def test_reasoning_is_the_first_text(field):
    thoughts = [(500, delta(content="", **{field: "Hm"})), (600, delta(**{field: "m."}))]
    reply = read(*thoughts, (700, delta(content="Yes", **{field: None})))
    assert (reply.ttft_ms, reply.first_answer_ms, reply.split.whole()) == (
        500,
        700,
        ("Hmm.", "Yes"),
    )


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("SPLITSECOND_REMOTE_KEY", f" {KEY}\n")
    with upstream() as server:
        yield server


def asked(url, *, stop_at=None, assistant_prefix="", model=None, timeout_s=30, **options):
    async def ask():
        engine, timeline = (
            RemoteEngine(
                Remote(url, model, timeout_s=timeout_s),
                SamplingParams(prefill="batched"),
                system_clock,
            ),
            Timeline(),
        )
        request = Request(
            "r",
            None,
            (Message("user", "Hi"),),
            SamplingParams(**options),
            assistant_prefix=assistant_prefix,
        )
        async with running(engine):
            async for event in run_request(engine, request, timeline, system_clock()):
                if event.kind == stop_at:
                    engine.cancel("r")
        return timeline

    return asyncio.run(ask())


HELLO = delta(content="Hello")


@pytest.mark.parametrize(
    ("answer", "message", "text"),
    [
        (
            Refusal(401, {"error": {"message": f"Bad key {KEY}"}}),
            "did not accept the key (401)",
            "",
        ),
        (
            Refusal(429, {"error": "Slow down"}, {"Retry-After": "7"}),
            "Try again in 7 s. Slow down",
            "",
        ),
        (
            Refusal(400, {"object": "error", "message": "Too long"}),
            "refused this (400): Too long",
            "",
        ),
        (Refusal(502, "<html>nginx</html>"), "answered 502 Bad Gateway", ""),
        (Refusal(200, {"choices": []}), "did not answer with a stream", ""),
        (
            [HELLO, {"error": {"message": f"No memory for {KEY}"}}, DONE],
            "failed: No memory for [the key]",
            "Hello",
        ),
        ([HELLO, {"object": "error", "message": "Aborted"}, DONE], "failed: Aborted", "Hello"),
        ([HELLO], "closed the stream before the reply's end", "Hello"),
        ([HELLO, "{not json"], "no part of a reply", "Hello"),
        ([HELLO, delta("abort"), DONE], "cut the reply short", "Hello"),
    ],
)
def test_each_failure_has_its_message_and_keeps_the_text(server, answer, message, text):
    server.answer = answer
    reply = asked(server.url)
    assert (reply.state, reply.text) == ("failed", text)
    assert message in reply.finished.error
    assert KEY not in repr(reply.events)
    assert server.keys == [f"Bearer {KEY}"]


def test_a_stall_ends_the_reply_and_the_request(server):
    server.answer = [HELLO, HANG]
    reply = asked(server.url, timeout_s=0.5)
    assert (reply.text, reply.finished.error.split()[1]) == ("Hello", "stalled:")
    assert server.was_left.wait(10)


def test_stop_closes_the_request(server):
    server.answer = [HELLO, HANG]
    reply = asked(server.url, stop_at="emission")
    assert (reply.state, reply.text, reply.tokens) == ("stopped", "Hello", None)
    assert server.was_left.wait(10)


def test_a_stop_before_anything_is_sent_ends_it_too(server):
    assert (asked(server.url, stop_at="forwarded").state, server.requests) == ("stopped", [])


def test_a_server_that_is_away_is_named_and_found_when_it_comes():
    port = free_port()

    async def watch():
        async with running(
            RemoteEngine(Remote(f"127.0.0.1:{port}"), SamplingParams(), system_clock)
        ) as engine:
            with pytest.raises(PlainError, match=f"Cannot reach 127.0.0.1:{port}"):
                await once_ready(engine)
            with upstream(port):
                return await anext(s async for s in engine.statuses() if s.kind == "ready")

    assert asyncio.run(watch()).model.name == "far-away"


def test_only_what_was_chosen_is_sent_in_the_servers_own_terms(server):
    server.models = [{"id": "m", "owned_by": "vllm", "max_model_len": 4096}]
    reply = asked(server.url, repeat_penalty=1.5, top_k=0, assistant_prefix="Well")
    [sent] = server.requests
    assert (sent["repetition_penalty"], sent["top_k"], sent["model"]) == (1.5, -1, "m")
    assert not {"prefill", "temperature", "repeat_penalty"} & set(sent)
    assert sent["messages"][-1] == {"role": "assistant", "content": "Well"}
    assert (reply.model.software, reply.model.context) == ("vLLM", 4096)


@pytest.mark.parametrize("asking", [{"prefill": "autoregressive"}, {"assistant_prefix": "Well"}])
def test_what_a_server_cannot_do_is_refused_unsent(server, asking):
    assert (asked(server.url, **asking).finished.refused, server.requests) == (True, [])


def test_a_strict_server_is_asked_again_without_the_extras(server):
    unknown = Refusal(400, {"error": {"message": "Unknown parameter: 'return_progress'."}})
    server.answer = lambda body: unknown if "return_progress" in body else plain_reply("Yes")
    assert asked(server.url).text == "Yes"


def test_one_of_several_models_must_be_named(server):
    server.models = [{"id": "small"}, {"id": "large"}]
    assert "2 models: small, large. Name one with --model" in asked(server.url).finished.error
    assert asked(server.url, model="large").model.name == "large"
    server.models = Refusal(404, "")
    assert asked(server.url, model="unlisted").text == "Hello"
    server.models = Refusal(503, {"error": {"message": "Loading model"}})
    assert "Loading model" in asked(server.url, model="unlisted").finished.error


def test_a_template_may_have_opened_reasoning_unless_the_answer_is_constrained(server):
    server.answer = plain_reply("Hm.", "</think>", "Yes")
    assert asked(server.url).split.whole() == ("Hm.", "Yes")
    assert asked(server.url, constraint=ANY_OBJECT).answer == "Hm.</think>Yes"


def test_a_tag_after_reasoning_that_was_sent_separately_is_text():
    reply = read((1, delta(reasoning="Hm.")), (2, delta(content="So.\n</think>\nYes")))
    assert reply.split.whole() == ("Hm.", "So.\n</think>\nYes")


def test_reasoning_that_is_continued_is_not_opened_again(server):
    server.models = [{"id": "m", "owned_by": "sglang"}]
    server.answer = [delta(reasoning_content="m."), delta(content="Yes"), delta("stop"), DONE]
    assert asked(server.url, assistant_prefix="<think>Hm").text == "m.</think>Yes"


@pytest.mark.parametrize(
    ("typed", "base"),
    [
        ("localhost:8080", "http://localhost:8080/v1/"),
        (" https://a.test/v1/ ", "https://a.test/v1/"),
        ("http://[::1]:80/llm/v1/chat/completions", "http://[::1]/llm/v1/"),
        ("https://a.test/v1beta/openai", "https://a.test/v1beta/openai/"),
    ],
)
def test_an_address_may_be_typed_in_several_ways(typed, base):
    assert str(api_address(typed)) == base


@pytest.mark.parametrize(
    ("message", "fault"),
    [
        ("request (9000 tokens) exceeds the available context size (8192 tokens)", "length"),
        ("This model's maximum context length is 8192 tokens.", "length"),
        ("This prompt is 9,000 tokens, and the context holds 8,192: no reply would fit.", "length"),
        ("Unknown field.", None),
    ],
)
def test_a_servers_overflow_is_a_fault_of_length(server, message, fault):
    server.answer = Refusal(400, {"error": {"message": message}})
    assert asked(server.url).finished.fault == fault
