"""A server that makes 20 tok/s, behind something that holds its text back."""

import asyncio
from unittest.mock import patch

import orjson
import pytest

from harness.fakes.clock import T0, ManualClock
from splitsecond import suspension
from splitsecond.engines.remote import remote_call
from splitsecond.metrics.figures import figures_of
from splitsecond.protocol.request import Message, Request, ToolCall
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.timeline.consistency import first_contradiction
from splitsecond.timeline.following import whole_reply
from splitsecond.web.api.timings import timings_of
from tests.support.upstream import DONE, delta, engine_reading, usage

TOKENS, TOKEN_MS = 100, 50


def line(chunk):
    return b"data: %s\n\n" % (chunk.encode() if isinstance(chunk, str) else orjson.dumps(chunk))


def written(count=TOKENS, finish="length", is_counted=False):
    """Return the stream's lines, each with the time in ms at which the server wrote it."""
    lines = []
    for n in range(1, TOKENS + 1):
        counts = {"timings": {"predicted_n": n}} if is_counted else {}
        lines.append((n * TOKEN_MS, line(delta(content=f"w{n:03} ") | counts)))
    end = line(delta(finish)) + line(usage(20, count)) + line(DONE)
    return [*lines, (TOKENS * TOKEN_MS, end)]


def in_blocks(lines, size):
    held = b""
    for ms, data in lines:
        held += data
        while len(held) >= size:
            yield ms, held[:size]
            held = held[size:]
    yield ms, held


def reply_to(reads, software=None, suspended_at_ms=None, **options):
    clock, cpu = ManualClock(), ManualClock()
    running = suspension.RunningClock(clock, cpu)

    async def body():
        for ms, data in reads:
            await asyncio.sleep(0)
            running()
            gap_ms = ms - (clock() - T0) / 10**6
            clock.advance(gap_ms)
            cpu.advance(0 if ms == suspended_at_ms else gap_ms)
            yield data

    engine = engine_reading(body(), software, clock)
    request = Request("r", None, (Message("user", "Hi"),), SamplingParams(**options))
    with patch.object(remote_call, "running_clock", lambda: running):
        reply = asyncio.run(whole_reply(engine, request, T0))
    assert first_contradiction(reply.events) is None
    return reply


def test_a_stream_that_is_not_held_back_is_exact():
    figures = figures_of(reply_to(written()))
    assert (figures.tokens_per_second, figures.rate_is_approximate) == (20, False)
    assert (figures.is_buffered, figures.tokens_are_approximate) == (False, False)


WHOLE_BODY = {
    "one read": lambda lines: in_blocks(lines, 10**6),
    "reads of 2 KB": lambda lines: (
        (5000 + 3 * n, data) for n, (_, data) in enumerate(in_blocks(lines, 2048))
    ),
    "a read for each line": lambda lines: (
        (5000 + n / 10, data) for n, (_, data) in enumerate(lines)
    ),
}


@pytest.mark.parametrize("is_counted", [False, True])
@pytest.mark.parametrize("way", WHOLE_BODY)
def test_a_whole_body_has_no_speed(way, is_counted):
    reply = reply_to(WHOLE_BODY[way](written(is_counted=is_counted)))
    figures, timings = figures_of(reply), timings_of(reply.first)
    assert (figures.tokens_per_second, figures.decode_ms, figures.tokens) == (None, None, TOKENS)
    assert (figures.is_buffered, figures.rate_is_approximate) == (True, True)
    assert (timings["predicted_per_second"], timings["predicted_ms"]) == (None, None)


@pytest.mark.parametrize("is_counted", [False, True])
@pytest.mark.parametrize("size", [512, 1024, 4096])
def test_blocks_give_a_speed_that_is_near_and_marked(size, is_counted):
    reads = list(in_blocks(written(is_counted=is_counted), size))
    reply = reply_to(reads)
    assert reply.tokens_per_second == pytest.approx(20, rel=0.03)
    assert (reply.rate_is_approximate, reply.is_buffered, reply.tokens) == (True, True, TOKENS)
    assert len(reply.emissions) <= len(reads)
    assert reply.text == "".join(f"w{n:03} " for n in range(1, TOKENS + 1))


def test_two_chunks_in_one_read_in_mid_stream_change_nothing():
    lines = written()
    lines[40:42] = [(lines[41][0], lines[40][1] + lines[41][1])]
    reply = reply_to(lines)
    assert (reply.tokens_per_second, reply.rate_is_approximate) == (20, False)
    assert len(reply.emissions) == TOKENS - 1


def test_the_parts_of_a_call_in_one_read_are_one_call():
    parts = [{"name": "add"}, {"arguments": '{"a"'}, {"arguments": ": 1}"}]
    chunks = [delta(tool_calls=[{"function": part}]) for part in parts]
    reply = reply_to([(50, b"".join(map(line, [*chunks, delta("tool_calls"), DONE])))])
    assert (reply.first.calls, len(reply.emissions)) == ([ToolCall("add", '{"a": 1}')], 1)


@pytest.mark.parametrize(
    ("software", "finish", "count", "stop", "shown"),
    [
        (None, "stop", 101, None, (101, True)),
        (None, "stop", 100, None, (100, False)),
        (None, "length", 101, None, (101, False)),
        ("vllm", "stop", 101, None, (100, False)),
        ("vllm", "stop", 103, ("The end",), (102, True)),
    ],
)
def test_a_count_that_may_be_too_high_is_marked(software, finish, count, stop, shown):
    figures = figures_of(reply_to(written(count, finish), software, stop=stop))
    assert (figures.tokens, figures.tokens_are_approximate) == shown


def test_a_pause_of_this_process_is_named_and_marks_the_speed():
    lines = written()
    backlog = (20_000, b"".join(data for _, data in lines[95:]))
    figures = figures_of(reply_to([*lines[:95], backlog], suspended_at_ms=20_000))
    assert figures.suspended_ms == pytest.approx(20_000 - 95 * TOKEN_MS)
    assert figures.rate_is_approximate


def test_a_pause_before_the_first_text_is_not_blamed_on_the_server():
    late = [(15_000 + ms, data) for ms, data in written()]
    phases = reply_to(late, suspended_at_ms=15_050).first.phases_ms
    assert (phases["suspended"], round(phases["remote"])) == (pytest.approx(15_050), 0)
