"""A round's several calls, and the orders in which their events can come."""

from dataclasses import replace

import pytest

from splitsecond.metrics.figures import figures_of_round
from splitsecond.protocol.events import (
    CallPart,
    Emission,
    ReasoningCut,
    ToolAnswered,
    ToolAsked,
    ToolStarted,
)
from splitsecond.protocol.request import ToolCall
from splitsecond.timeline.consistency import first_contradiction
from splitsecond.timeline.timeline import interruption
from splitsecond.timeline.tool_exchange import STOPPED_TOOL, UNRUN_TOOL
from tests.support.events import at, call_of, continued, finished, several_calls, started, timeline

TWO = several_calls(("a", "{}"), ("b", "{}"))


def used(ms, took_ms):
    return ToolAsked(at(ms)), ToolStarted(at(ms)), ToolAnswered(at(ms + took_ms), "ok")


def test_calls_are_joined_by_their_indexes_and_last_markup_is_no_call():
    first = CallPart("a", "{", id="x", extra={"signature": "s"})
    later = CallPart("b", "{}", 1), CallPart("", "}"), CallPart(index=2)
    reply = timeline(started(0), Emission(at(1), "", 9, call=first, later_calls=later))
    whole = [ToolCall("a", "{}", "x", {"signature": "s"}), ToolCall("b", "{}")]
    assert reply.first.calls == [*whole, ToolCall("", "")]
    reply.add(finished(2, "tool_calls"))
    assert reply.first.calls == whole


def test_a_rounds_tools_are_timed_together():
    reply = timeline(*TWO, *used(200, 30), *used(230, 40), continued(270))
    assert (reply.tools_ms, figures_of_round(reply.first).tools_ms) == (70, 70)
    assert first_contradiction(reply.events) is None


def test_a_crash_leaves_every_call_with_a_result():
    three = several_calls(("a", "{}"), ("b", "{}"), ("c", "{}"))
    reply = timeline(*three, *used(300, 30), *used(330, 0)[:2])
    reply.add(interruption(reply))
    [exchange] = reply.exchanges
    assert [result.text for result in exchange.results] == ["ok", STOPPED_TOOL, UNRUN_TOOL]
    assert (reply.state, reply.tools_ms) == ("failed", None)
    assert first_contradiction(reply.events) is None


@pytest.mark.parametrize(
    "events",
    [
        [*TWO, *used(200, 0), continued(200)],
        [*TWO, ToolAsked(at(200)), ToolAsked(at(200))],
        [*TWO, *used(200, 0), *used(200, 0), ToolAsked(at(200))],
        [*TWO, *used(200, 0), *used(200, 0), finished(200, "tool_calls")],
        [*TWO, ReasoningCut(at(200), "user")],
        [ReasoningCut(at(0), "budget")],
        [started(0), replace(call_of(1, 0, "a", ""), call=None, later_calls=(CallPart("b"),))],
        [started(0), call_of(1, 0, "a", "", extra={"n": 2**70})],
    ],
)
def test_an_import_refuses_calls_and_cuts_that_cannot_have_happened(events):
    assert f"event {len(events)}," in first_contradiction(timeline(*events).events)
