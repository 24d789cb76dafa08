"""Reasoning's share of a reply's tokens and time."""

from dataclasses import replace

import pytest

from harness.fakes.clock import MS
from splitsecond.metrics.diagnosis import largest_part
from splitsecond.protocol.events import Branched, CallPart, Forwarded, SetAside
from splitsecond.web.bar import time_segments
from tests.support.events import at, call_of, emission, finished, spoken, started, timeline

FORWARDED = Forwarded(at(0), "far:80")


@pytest.mark.parametrize(
    ("start", "texts", "counts"),
    [
        (started(0), ["<think>", "Hm", "</think>", "Yes", "."], (3, 2)),
        (started(0), ["\n", "<", "think>", "a", "</", "think>", "b"], (6, 1)),
        (started(0), ["<", "b>", "Hi"], (0, 3)),
        (started(0), ["<think>", "Never", " ends"], (3, 0)),
        (started(0, opens_reasoning=True), ["Hm", "</think>", "Yes"], (2, 1)),
        (started(0, may_open_reasoning=True), ["Hm", ".\n", "</think>", "\n", "Yes"], (3, 2)),
    ],
)
def test_reasoning_has_the_tokens_up_to_its_closing_tag(start, texts, counts):
    reply = timeline(start, *spoken(100, *texts))
    assert (reply.reasoning_tokens, reply.answer_tokens) == counts
    assert not reply.reasoning_tokens_are_approximate


def test_a_call_and_a_branchs_given_start_are_no_reasoning_tokens():
    events = *spoken(100, "m", "</think>"), call_of(300, 0, "clock", "{}")
    reply = timeline(Branched(at(0), "<think>H"), started(0), *events)
    assert (reply.reasoning_tokens, reply.answer_tokens) == (2, 5)


@pytest.mark.parametrize(
    "last",
    [
        emission(200, "</think>The moon", 4),
        replace(emission(200, "</think>", 4), call=CallPart("sundials")),
    ],
)
def test_tokens_that_came_together_across_the_end_of_reasoning_are_an_estimate(last):
    reply = timeline(started(0), emission(100, "<think>"), last)
    assert (reply.reasoning_tokens, reply.reasoning_tokens_are_approximate) == (3, True)


def test_a_server_gives_a_count_only_for_reasoning_that_it_shows_and_counts():
    def counted(*emissions):
        return timeline(FORWARDED, started(0), *emissions).reasoning_tokens

    assert counted(*spoken(100, "<think>Hm", "m", "</think>Yes")) == 2
    assert counted(emission(100, "<think>Hm", None), emission(200, "</think>Yes")) is None
    assert counted(*spoken(100, "Yes", ".")) is None


def test_the_bar_and_the_verdict_tell_reasoning_from_answering_and_from_pauses():
    reply = timeline(
        started(0),
        *spoken(100, "<think>", "a", "b", "c"),
        SetAside(at(450)),
        *spoken(700, "</think>", "Yes", "."),
        finished(900),
    )
    parts = {segment.meaning: segment.ms for segment in time_segments(reply)}
    assert parts == {"waiting": 100, "thinking": 350, "decode": 200, "paused": 250}
    assert largest_part(reply, 900 * MS) == ("reasoning", 350 / 900, 900)
