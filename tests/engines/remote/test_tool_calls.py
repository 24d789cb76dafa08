"""Several calls in a round, in each of the ways that servers stream them."""

import asyncio

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.fakes.clock import T0, ManualClock
from splitsecond.timeline.consistency import first_contradiction
from splitsecond.timeline.following import whole_reply
from tests.support.upstream import chat_request, delta, engine_reading

ADD, NOW = ("add", '{"a": 1}'), ("now", '{"b": 2}')


def part(name=None, arguments=None, **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


def reply_to(chunks, **fields):
    """Read chunks that arrive 100 ms apart and have one token each. A list is a chunk of calls."""
    clock = ManualClock()

    async def body():
        for number, chunk in enumerate([*chunks, delta("tool_calls")], 1):
            await asyncio.sleep(0)
            clock.advance(100)
            said = delta(tool_calls=chunk) if isinstance(chunk, list) else chunk
            yield b"data: %s\n\n" % orjson.dumps(said | {"timings": {"predicted_n": number}})

    engine = engine_reading(body(), None, clock)
    reply = asyncio.run(whole_reply(engine, chat_request(**fields), T0))
    assert first_contradiction(reply.events) is None
    assert [emission.at_ns / 10**8 for emission in reply.emissions] == [*range(1, len(chunks) + 1)]
    assert reply.tokens == len(chunks)
    return reply


def calls_of(reply):
    return [(call.name, call.arguments) for call in reply.first.calls]


STREAMS = {
    "in order": [[part("add", index=0)], [part(None, ADD[1], index=0)], [part(*NOW, index=1)]],
    "in one chunk": [[part(*ADD, index=0), part(*NOW, index=1)]],
    "all at index 0": [[part(*ADD, index=0, id="x")], [part(*NOW, index=0, id="y")]],
    "with no index": [[part("add")], [part(None, ADD[1])], [part("now")], [part(None, NOW[1])]],
    "with one id": [[part(*ADD, id="null"), part(*NOW, id="null")]],
    "from index 1": [[part(*ADD, index=1)], [part(*NOW, index=2)]],
    "as objects": [[part("add", {"a": 1}), part("now", {"b": 2})]],
    "with the name repeated": [
        [part("add", '{"a"', index=0, id="x")],
        [part("add", ": 1}", index=0, id="x")],
        [part("add", "", index=0, id="x")],
        [part(*NOW, index=1, id="y")],
    ],
    "interleaved by id": [
        [part("add", index=0, id="x"), part("now", index=0, id="y")],
        [part(None, NOW[1], index=0, id="y")],
        [part(None, ADD[1], index=0, id="x")],
    ],
    "with a late space": [[part(*ADD, index=0)], [part(*NOW, index=1)], [part(None, " ", index=0)]],
}


@pytest.mark.parametrize("way", STREAMS)
def test_two_calls_come_out_whole_with_the_times_of_their_chunks(way):
    reply = reply_to(STREAMS[way])
    calls = [(name, orjson.loads(arguments)) for name, arguments in calls_of(reply)]
    assert calls == [("add", {"a": 1}), ("now", {"b": 2})]
    assert reply.finished.finish == "tool_calls"


def test_one_tool_may_be_called_twice_with_nothing_to_tell_the_calls_apart():
    assert calls_of(reply_to([[part(*ADD)], [part(*ADD)]])) == [ADD, ADD]


def test_a_call_with_no_arguments_does_not_swallow_the_next():
    reply = reply_to([[part("stop", "", index=0)], [part(*NOW, index=1)]])
    assert calls_of(reply) == [("stop", ""), NOW]


@settings(max_examples=15)
@given(st.permutations([0, 1, 2] * 3))
def test_any_interleaving_gives_the_same_calls(order):
    pieces = [iter([(f"f{n}", "{"), (None, f'"a": {n}'), (None, "}")]) for n in range(3)]
    reply = reply_to([[part(*next(pieces[n]), index=n)] for n in order])
    assert calls_of(reply) == [(f"f{n}", f'{{"a": {n}}}') for n in dict.fromkeys(order)]
    assert reply.tokens_per_second == 10


def test_a_call_that_was_not_allowed_is_dropped_but_still_took_its_time():
    reply = reply_to(STREAMS["in order"], parallel_calls=False)
    assert (calls_of(reply), reply.decode_ms) == ([ADD], 200)


def test_each_call_keeps_its_id_and_extra_content():
    extra = {"google": {"thought_signature": "c2ln"}}
    reply = reply_to([[part(*ADD, id="x", extra_content=extra), part(*NOW, id="y")]])
    assert [(call.id, call.extra) for call in reply.emissions[0].calls] == [
        ("x", extra),
        ("y", None),
    ]


def test_a_call_closes_the_reasoning():
    reply = reply_to([delta(reasoning_content="Hm."), [part(*ADD)]])
    assert (reply.text, reply.split.is_reasoning) == ("<think>Hm.</think>", False)
