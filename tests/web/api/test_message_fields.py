"""Reasoning and content come apart alike, however the text is cut or continued."""

from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from splitsecond.web.api.message_fields import SeparateReasoning

PIECES = st.lists(st.sampled_from(["<think>", "</think>", "<", "/think>", "\n", " ", "a"]))


def streamed(pieces, prefix="", is_open=False):
    fields = SeparateReasoning(prefix, is_open=is_open)
    message = defaultdict(str)
    for delta in [*map(fields.add, pieces), fields.add("", is_last=True)]:
        for name, text in delta.items():
            message[name] += text
    return message["reasoning_content"], message["content"]


@pytest.mark.parametrize(
    ("prefix", "text", "reasoning", "content"),
    [
        ("", "<think>\nA\n\nB\n</think>\n\nC\n", "A\n\nB", "C\n"),
        ("", "<think>A\n\n</think>C", "A\n", "C"),
        ("", "<think>\n\n</think>\n\nC", "", "C"),
        ("", "<think>A\n", "A\n", ""),
        ("", "<think>A</thi", "A</thi", ""),
        ("", " C <think>A</think>", "", " C <think>A</think>"),
        ("", " <thi", "", " <thi"),
        ("<think>A", " B\n</think>\nC", " B", "C"),
        ("<think>A <", " B", " B", ""),
        ("<think>A</think>C", " D", "", " D"),
        ("C", "<think>D", "", "<think>D"),
        ("<", "p>", "", "p>"),
        ("<", "", "", ""),
    ],
)
def test_each_field_gets_what_is_new_and_its_own(prefix, text, reasoning, content):
    assert streamed([text], prefix) == streamed(text, prefix) == (reasoning, content)


@settings(max_examples=50)
@given(PIECES, st.sampled_from(["", "<think>a", "<think>a<", "<", " "]), st.booleans())
def test_a_stream_adds_up_to_the_whole_message(pieces, prefix, is_open):
    whole = SeparateReasoning(prefix, is_open=is_open).add("".join(pieces), is_last=True)
    expected = whole.get("reasoning_content", ""), whole.get("content", "")
    assert streamed(pieces, prefix, is_open) == expected
