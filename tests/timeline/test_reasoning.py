import re
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from splitsecond.timeline.reasoning import ReasoningSplit
from tests.support.events import emission, started, timeline


def split(pieces, is_open=False):
    splitter = ReasoningSplit(is_open=is_open)
    for piece in pieces:
        splitter.add(piece)
    return splitter.whole()


@pytest.mark.parametrize(
    ("text", "is_open", "expected"),
    [
        ("\n<think>a < b</think>\n\nYes", False, ("a < b", "Yes")),
        ("a</think>Yes</think>", True, ("a", "Yes</think>")),
        ("<think>a</think>b", True, ("a", "b")),
        ("Use <think>a</think>", False, ("", "Use <think>a</think>")),
        ("<think>cut </thi", False, ("cut </thi", "")),
        (" <thi", False, ("", " <thi")),
    ],
)
def test_only_a_leading_block_is_reasoning(text, is_open, expected):
    assert split([text], is_open) == expected


@given(st.lists(st.sampled_from(["<think>", "</think>", "<", "</", " ", "a"])), st.booleans())
def test_the_split_does_not_depend_on_how_the_text_is_cut(pieces, is_open):
    text = "".join(pieces)
    assert split(pieces, is_open) == split(text, is_open) == split([text], is_open)


@given(
    st.lists(st.sampled_from(["<think>", "</think>", "<th", "</t", "\n", "a"])).map("".join),
    st.sets(st.integers(0, 60)),
    st.booleans(),
)
def test_nor_on_cuts_inside_a_tag_and_only_tags_and_space_are_lost(text, cuts, is_open):
    pieces = [text[start:end] for start, end in pairwise([0, *sorted(cuts), None])]
    reasoning, answer = split(pieces, is_open)
    assert (reasoning, answer) == split([text], is_open)
    assert re.fullmatch(rf"(\s*<think>)?{reasoning}(</think>\s*)?{answer}", text)


def test_reasoning_is_timed_from_the_first_text_even_if_its_tag_comes_in_pieces():
    pieces = ["\n", "<", "think>", "a", "</think>", "\n", "b"]
    reply = timeline(started(0), *(emission(100 * n, text) for n, text in enumerate(pieces, 1)))
    assert (reply.reasoning_ms, reply.first_answer_ms) == (400, 700)
