import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from splitsecond.web.markdown import MarkdownStream, render

BLOCKS = [
    "A plain **bold** paragraph\nof two lines.",
    "# Heading",
    "1. one\n\n2. two\n   - nested",
    "- a\n- `b`",
    "```python\nx = 2 ** 3\n\n# `y`\n```",
    "> quoted\r\n> twice",
    "| a | b |\n|:-|-:|\n| 1 | 2 |",
    "---",
]


def shown(*pieces):
    """The HTML after each piece."""
    stream = MarkdownStream()
    for piece in pieces:
        open_blocks = stream.extend(piece)
        yield "".join(stream.settled + open_blocks)


@given(st.lists(st.sampled_from(BLOCKS), min_size=1, max_size=6), st.integers(1, 30))
def test_however_the_text_is_cut_it_ends_as_the_whole_does(blocks, size):
    text = "\n\n".join(blocks) + "\n"
    *_, last = shown(*(text[start : start + size] for start in range(0, len(text), size)))
    assert last == "".join(render(text))


def test_finished_blocks_are_not_parsed_again():
    stream = MarkdownStream()
    assert len(stream.extend("para\n\n" * 100)) == 1
    assert len(stream.settled) == 99


@pytest.mark.parametrize(
    ("text", "flicker"),
    [
        ("Some things:\n- one\n- two", "<h2"),
        ("It is **very bold** and `co*de`, **both `at` once**.", r"\*\*|`|\*<"),
        ("It is *slanted*, as x ** 2 and a*b are not", r"\*s|2\*|b\*"),
        ("See *.py and 5 *3 there", "<em>"),
        ("Things:\n- **One**: a\n- **Two**", r"<h2|\*"),
        ("So:\n\n| **a** | b |\n|---|:-:|\n| **c d** | e |\n| f | `g` |", r"[|*`]"),
        ("```\ncode\n```\nafter", "`"),
        ("1. one\n\n2. two", "<p>2"),
    ],
)
def test_half_written_marks_never_show(text, flicker):
    assert not [html for html in list(shown(*text))[3:] if re.search(flicker, html)]


@pytest.mark.parametrize("first", ["1", "Hi", "<"])
def test_the_first_text_is_never_held_back(first):
    assert re.fullmatch(r"<p>.+</p>\n", next(shown(first)))


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script>",
        "a <img src=x onerror=alert(1)>",
        "![a](http://example.com/a.png)",
        "[a](javascript:alert(1))",
        '</hx-partial><hx-partial hx-target="body">',
        '```"><img src=x>\ncode',
    ],
)
def test_a_models_text_can_make_no_active_element(text):
    assert not re.search(r'<(script|img|/?hx-)|href="javascript', "".join(render(text)))


def test_tables_align_without_inline_styles():
    html = "".join(render("| a |\n|-:|\n| 1 |"))
    assert '<td class="align-right">' in html
    assert "style=" not in html
