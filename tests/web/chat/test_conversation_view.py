"""Tests of what a page is sent, and when."""

import re

import pytest

from tests.support.events import (
    at,
    emission,
    finished,
    prefilled,
    queued,
    spent,
    started,
    steady_reply,
)
from tests.support.views import Watched


def values(html):
    return {k: float(v) for k, v in re.findall(r'data-metric="(\w+)" data-value="(.+?)"', html)}


def words(html):
    return " ".join(re.sub("<.*?>", " ", html).split())


def test_the_first_text_goes_out_at_once_and_alone_even_from_a_burst():
    first, rest = Watched().frames(started(0), emission(1, "One"), emission(2, " two"), finished(3))
    assert "<p>One</p>" in first
    assert values(first) == {"ttft_ms": 1, "decode_ms": 0, "tokens": 1}
    assert "<p>One two</p>" in rest


@pytest.mark.parametrize(("shared_ms", "told"), [(3200, ["3.20 s"]), (20, [])])
def test_the_note_tells_of_a_long_wait_for_other_replies(shared_ms, told):
    events = started(0), spent(3200, "shared", shared_ms), emission(3300), finished(3300)
    note = words(Watched().frames(*events)[-1])
    assert re.findall("Other replies took (.+?) of the wait", note) == told


def test_later_text_is_merged_into_thirty_frames_a_second_and_the_end_is_not_held():
    page = Watched()
    page.frames(started(0), emission(0))
    frames = [frame for ms in range(1, 1001) for frame in page.frames(emission(ms))]
    assert 28 <= len(frames) <= 30
    *_, last = page.frames(finished(1000))
    assert values(last)["tokens"] == 1001


@pytest.mark.parametrize(
    ("opening", "piece"),
    [
        ("", "Some words in a sentence. More of them.\n\n"),
        ("", "One paragraph that goes on and on, "),
        ("", "没有空格的一段很长的文字。"),
        ("```python\n", "total = add(total, 1)  # more\n"),
        ("", "- an item\n"),
        ("| a | b |\n|-|-|\n", "| 1 | 2 |\n"),
    ],
    ids=["paragraphs", "one paragraph", "unspaced", "code", "list", "table"],
)
def test_a_frame_does_not_grow_with_the_reply(opening, piece):
    page = Watched()
    page.frames(started(0), emission(0, opening + piece))
    sizes = [len(frame) for n in range(1, 400) for frame in page.frames(emission(50 * n, piece))]
    assert len(sizes) == 399
    assert max(sizes[-50:]) < 1.1 * max(sizes[:50])


def test_a_very_long_block_that_cannot_be_cut_gets_fewer_frames():
    page = Watched()
    page.frames(started(0), emission(0, "> quoted words\n" * 4000))
    frames = [frame for ms in range(10, 1001, 10) for frame in page.frames(emission(ms))]
    assert 3 <= len(frames) <= 8


@pytest.mark.parametrize("size", [1, 4, 20])
def test_figures_are_the_same_at_any_frame_size(size):
    page, events = Watched(), steady_reply(tokens=14)
    frames = [f for n in range(0, len(events), size) for f in page.frames(*events[n : n + size])]
    expected = {"ttft_ms": 2000, "decode_ms": 1300, "tokens_per_second": 10, "tokens": 14}
    assert values(frames[-1]) == expected


def test_a_queued_reply_shows_its_place_and_a_clock_that_runs_without_events():
    page = Watched()
    page.frames(queued(50, 2))
    [frame] = page.frames(now_ns=at(23_000))
    assert "Waiting 23.0 s" in words(frame)
    assert "number 2 in line" in words(frame)
    assert values(frame) == {"tokens": 0}


def test_progress_is_over_the_tokens_that_need_computing():
    page = Watched()
    events = [started(0, prompt=1544, reused=334), prefilled(500, 128, 500)]
    frames = [frame for event in events for frame in page.frames(event)]
    bars = [re.search(r'<progress.* max="(\d+)" value="(\d+)"', frame).groups() for frame in frames]
    assert bars == [("1210", "0"), ("1210", "128")]
    assert "128 of 1,210 new tokens, 1,082 to go, about 4 s left. Reused 334." in words(frames[1])


def test_the_last_chunk_rides_with_the_first_text():
    page = Watched()
    page.frames(started(0))
    assert page.frames(prefilled(100, 100, 100)) == []
    [frame] = page.frames(emission(101))
    assert "read 100 at 1,000 tok/s" in words(frame)


def test_a_finished_reply_needs_no_more_frames():
    page = Watched()
    page.frames(*steady_reply())
    assert page.view.due_ns() is None


def test_in_a_crowd_text_goes_on_and_figures_follow_within_a_second_even_of_a_stall():
    page = Watched()
    page.frames(started(0), emission(0, "One"))
    page.view.throttles_figures = True
    [frame] = page.frames(emission(100, " two"))
    assert ("One two" in frame, values(frame)) == (True, {})
    assert not page.frames(now_ns=at(900))
    [frame] = page.frames(now_ns=at(1000))
    assert values(frame)["tokens"] == 2
    assert not page.frames(now_ns=at(5000))
