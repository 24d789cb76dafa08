"""Any stream from a remote server, cut at any byte."""

import asyncio
import itertools

import orjson
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from harness.fakes.clock import MS
from splitsecond.protocol.events import Event
from splitsecond.protocol.request import Message, Request
from splitsecond.timeline.consistency import first_contradiction
from splitsecond.timeline.following import whole_reply
from splitsecond.timeline.timeline import Timeline
from tests.support.events import assert_possible
from tests.support.strategies import cut_up, sizes
from tests.support.upstream import DONE, delta, engine_reading, usage

EVENTS = TypeAdapter(list[Event])
COUNTS = [1, 2, 3, 5, 20, 0, -1, 2**31 - 1, 2**63 - 1]
TEXTS = ["a", " é字🙂", "", "\u2028", "<think>", None]
FINISHES = [None, None, "stop", "length", "tool_calls", "abort"]
OTHER_LINES = [DONE, "", "{", '{"error": "full"}', "[]"]
CACHED_MOST = usage(0, 0, prompt_tokens_details={"cached_tokens": 2**63 - 1})


def chunk(text, kind, a, b, c, finish):
    """Build a chunk with some kind of text, and one of the ways in which servers count tokens."""
    extras = [
        {},
        {"timings": {"predicted_n": a}},
        {"timings": {"cache_n": a, "prompt_n": b, "prompt_ms": c}},
        {"prompt_progress": {"total": 20, "cache": a, "processed": b, "time_ms": c}},
        {"usage": {"prompt_tokens": a, "completion_tokens": b}},
        {"usage": {"prompt_tokens": a, "prompt_tokens_details": {"cached_tokens": b}}},
        {"usage": {"completion_tokens": a, "completion_tokens_details": {"reasoning_tokens": b}}},
    ]
    call = {"tool_calls": [{"index": a % 3, "function": {"name": text, "arguments": text}}]}
    said = [{"content": text}, {"reasoning": text}, call, {}][kind // len(extras) % 4]
    return delta(finish, **said) | extras[kind % len(extras)]


counts, finishes = st.sampled_from(COUNTS), st.sampled_from(FINISHES)
chunks = st.builds(chunk, st.sampled_from(TEXTS), st.integers(0, 27), *[counts] * 3, finishes)
streams = st.builds(
    lambda chunks, last: [*chunks, *last],
    st.lists(chunks, max_size=6),
    st.lists(st.sampled_from(OTHER_LINES), max_size=2),
)


def encoded(stream, line_end=b"\n"):
    lines = (one.encode() if isinstance(one, str) else orjson.dumps(one) for one in stream)
    return b"".join(line_end.join([b": alive", b"data: " + line, b"", b""]) for line in lines)


def reply_to(pieces, software="llamacpp"):
    """Read a reply from a server in this process, on a clock that gains 1 ms at each reading."""

    async def body():
        for piece in pieces:
            yield piece

    engine = engine_reading(body(), software, itertools.count(0, MS).__next__)
    return asyncio.run(whole_reply(engine, Request("r", None, (Message("user", "Hi"),)), 0))


def assert_sound(reply):
    assert [event.kind for event in reply.events].count("finished") == 1
    assert "See the log" not in (reply.finished.error or "")
    assert EVENTS.validate_json(orjson.dumps(reply.events)) == reply.events
    assert first_contradiction(reply.events) is None
    for count in range(len(reply.events)):
        assert_possible(Timeline(reply.events[: count + 1]))


@settings(max_examples=40)
@given(streams, st.sampled_from([b"\n", b"\r\n", b"\r"]), sizes(30))
def test_the_events_are_the_same_however_the_bytes_arrive(stream, line_end, sizes):
    pieces = cut_up(encoded(stream, line_end), sizes)
    assert reply_to(pieces).events == reply_to([encoded(stream)]).events


@given(streams, st.sampled_from(["llamacpp", None]))
@example([delta(content="a"), delta("stop", content="b"), usage(5, 1)], None)
@example([usage(5, 9) | delta(content="a"), delta("stop", content="b"), usage(5, 2)], None)
@example([delta("stop") | {"timings": {"prompt_n": 2**62 - 1}}, CACHED_MOST], None)
def test_whatever_is_sent_a_reply_ends_once_and_its_figures_are_possible(stream, software):
    assert_sound(reply_to([encoded(stream)], software))
