"""A reply becomes the same run of items, whole or streamed, and only one is open at a time."""

import pytest

from splitsecond.protocol.events import CallPart, Emission, Finished, Started
from splitsecond.protocol.model import RemoteModel
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.timeline.timeline import Timeline
from splitsecond.web.api.output_items import ItemSplitter

MODEL = RemoteModel("far", "localhost", None)


def timeline_of(pieces, finish="stop", **started):
    emissions = [
        Emission(1, piece, 1) if isinstance(piece, str) else Emission(1, "", 1, call=piece)
        for piece in pieces
    ]
    start = Started(0, 5, 0, MODEL, SamplingParams(), **started)
    return Timeline([start, *emissions, Finished(2, finish)])


def whole(timeline):
    items = ItemSplitter(timeline, "", "call_").whole()
    return [(item.name or item.kind, item.text) for item in items]


def streamed(timeline):
    splitter = ItemSplitter(timeline, "", "call_")
    steps = [step for emission in timeline.emissions for step in splitter.add(emission)]
    ended = []
    text = None
    for kind, item, delta in [*steps, *splitter.finish()]:
        assert item.index == len(ended)
        assert (text is None) == (kind == "start")
        text = (text or "") + delta
        if kind == "end":
            ended.append((item.name or item.kind, text))
            text = None
    assert text is None
    return ended


@pytest.mark.parametrize(
    ("pieces", "items"),
    [
        ([], []),
        ([" ", "\n"], [("text", " \n")]),
        (["\n", "A", " "], [("text", "\nA ")]),
        (["<think>", "\nA", "\n</think>\n\nB"], [("reasoning", "A"), ("text", "B")]),
        (["<think>\n\n</think>", "B"], [("text", "B")]),
        (["\n", CallPart(), CallPart("f", "{"), CallPart("", "}"), "\n"], [("f", "{}")]),
        (["A", CallPart("f"), CallPart("g", "", 1)], [("text", "A"), ("f", "{}"), ("g", "{}")]),
        ([CallPart("get"), CallPart("_time"), CallPart("", "{}")], [("get_time", "{}")]),
        ([CallPart("", "{"), CallPart("f", "}")], [("f", "{}")]),
        ([CallPart("", "[]"), CallPart("g", "{}", 1)], [("g", "{}")]),
        (
            [CallPart("f", "{"), "A", CallPart("", "}"), CallPart("g", "{}", 1)],
            [("f", "{}"), ("text", "A"), ("g", "{}")],
        ),
    ],
)
def test_items_come_one_after_another(pieces, items):
    timeline = timeline_of(pieces)
    assert whole(timeline) == streamed(timeline) == items


def test_a_template_may_open_the_reasoning():
    timeline = timeline_of(["A", "</think>", "B"], opens_reasoning=True)
    assert whole(timeline) == streamed(timeline) == [("reasoning", "A"), ("text", "B")]


def test_a_whole_reply_shows_reasoning_that_a_server_never_opened():
    pieces = ["Hm.\n", "</think>\n", "Yes.", CallPart("f", "{}")]
    timeline = timeline_of(pieces, may_open_reasoning=True)
    assert whole(timeline) == [("reasoning", "Hm."), ("text", "Yes."), ("f", "{}")]


def test_only_the_last_item_is_cut():
    timeline = timeline_of([CallPart("f", "{}"), CallPart("g", "", 1)], "length")
    first, second = ItemSplitter(timeline, "", "call_").whole()
    assert (first.is_cut, second.is_cut, second.text) == (False, True, "")
    assert first.call_id != second.call_id
