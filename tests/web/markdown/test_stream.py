"""The Markdown stream handles any text, wherever it is cut."""

import re
from operator import add

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from splitsecond.web.chat.text_view import TextView
from splitsecond.web.markdown.parser import PARSER, render
from splitsecond.web.markdown.stream import MarkdownStream
from tests.support.strategies import cut_up, sizes
from tests.support.views import follow, parsed

WORDS = [
    " word",
    "word",
    "It's",
    " 1",
    ",",
    ".",
    ":",
    "字。",
    " שלום",
    "a line of enough words to be decided " * 2,
]
MARKS = [
    *"-*_~`$|>#=[]()\\&; \n\t",
    *("\n\n", "\r\n", "**", "```", "```py\n", "\n- ", "\n1. ", "\n    ", "\n> ", "$$\n", "\\("),
    *("\n|a|b|\n|-|-|\n", "](b)", "](https://b)", "https://", "www.", "<br>", "[^1]", "\n[1]: "),
    *("```md\n", "\\begin{align}", "\\end{align}", "\\[", "\\]", "__", "![", "> " * 60, "&amp;"),
]
ACTIVE = [
    *(
        "<script>",
        "<img src=x onerror=a>",
        "</hx-partial>",
        "<!--",
        "![a](b)",
        '"',
        "&lt;",
        "<",
        ">",
    ),
    *(
        "[a](",
        "[a]: ",
        "[a]",
        "javascript:",
        "JavaScript&#58;",
        "java\tscript:",
        "data:text/html,",
        "a)",
    ),
    *("$\\text{", "$\\href{", "$\\style{", "$\\class{", "\\color{", "}{x}$", "}$", "\n```", "\n\n"),
]
# Each block has a start, and a text that repeats until it is too long to parse for each frame.
LONG_BLOCKS = [
    ("", "> Some **quoted** words, line {}\n"),
    ("", "> A paragraph, number {}.\n>\n> - and `an` item\n>\n"),
    ("> | a | b |\n> |-|-|\n", "> | row | {} |\n"),
    ("- one\n- Two:\n", "  1. inner item {}\n"),
    ("1. Run:\n\n   ```python\n", '   """Text\n   of lines."""\n   total = {}\n'),
    ("- ", "One *line* of words, {}. "),
    ("$$\n", "x + {} \\\\\n"),
    ("", "    indented({})\n\n"),
    ("Words", "\n" * 30),
    ("Words\n", "-" * 30),
]


def texts(*kinds, max_size=30):
    return st.lists(st.one_of(*map(st.sampled_from, kinds)), max_size=max_size).map("".join)


def html_after(*pieces):
    stream = MarkdownStream()
    for piece in pieces:
        stream.extend(piece)
    return "".join(block.html() for block in stream.blocks())


@given(texts(WORDS, MARKS), sizes(12))
def test_swaps_bring_a_page_to_what_it_would_be_given_whole(text, sizes):
    follow(cut_up(text, sizes))


@given(texts(ACTIVE, max_size=12) | texts(ACTIVE, MARKS, max_size=12))
def test_any_text_stays_text(text):
    parsed(TextView("text").finished(text))
    follow(cut_up(text, [20]))


@settings(max_examples=300)
@given(st.lists(texts(MARKS, max_size=3), min_size=1, max_size=12), sizes(12))
def test_no_word_is_lost_and_the_stream_ends_as_the_whole_does(marks, sizes):
    words = [f"word{letter}" for letter in "abcdefghijkl"[: len(marks)]]
    text = "".join(map(add, marks, words)) + "\n\nEnd.\n"
    html = html_after(*cut_up(text, sizes))
    whole = "".join(block.html() for block in render(text))
    env = {}
    PARSER.parse(text, env)
    # Only the end of a text shows that a fence was never closed.
    assert html == (html_after(text) if env.get("is_unbalanced") else whole)
    assert re.findall("word[a-l]", "".join(parsed(whole).itertext())) == words
    assert re.findall("word[a-l]", "".join(parsed(html).itertext())) == words


@settings(max_examples=200)
@given(texts(WORDS[:-1], MARKS, max_size=12), st.lists(st.sampled_from(WORDS[:-1]), min_size=2))
def test_a_word_at_a_time_shows_what_all_at_once_does(start, words):
    assert html_after(start, *words) == html_after(start + "".join(words))


@pytest.mark.parametrize("line_end", ["\r", "\r\n"])
def test_any_line_end_is_one_even_when_it_is_cut(line_end):
    text = "| a row that is too long to be left undecided |\n word\n\nThings:\n-"
    assert html_after(*text.replace("\n", line_end)) == html_after(text)


@pytest.mark.parametrize(("start", "repeated"), LONG_BLOCKS)
def test_a_long_block_lags_by_at_most_a_tenth_of_its_text(start, repeated):
    pieces = cut_up(start + "".join(map(repeated.format, range(90))), [53])
    recent = range(len(pieces) * 9 // 10, len(pieces) + 1)
    assert html_after(*pieces) in [html_after("".join(pieces[:count])) for count in recent]


@pytest.mark.parametrize("text", ["- " + "An *odd **one. " * 400, "[a]: /b\n\n" * 700])
def test_a_block_that_needs_parsing_whole_is_parsed_less_as_it_grows(text, monkeypatch):
    def parses_of(pieces):
        lengths.clear()
        for piece in pieces:
            stream.extend(piece)
        return sum(lengths)

    lengths, parse, stream = [], PARSER.parse, MarkdownStream()
    monkeypatch.setattr(
        PARSER, "parse", lambda text, *env: lengths.append(len(text)) or parse(text, *env)
    )
    first, second = parses_of(cut_up(text, [50])), parses_of(cut_up(text[2:], [50]))
    assert 0 < second < 1.5 * first  # Quadratic parsing would give 3.
    parses_of(cut_up("\n\n" + "More words. " * 60 + "The end", [50]))
    assert "The end" in stream.blocks()[-1].html()


@pytest.mark.parametrize("words", range(900, 1000, 20))
def test_what_follows_such_a_block_is_not_held_back(words):
    after = "\n\nThen comes a paragraph of ordinary words, and they show"
    stream = MarkdownStream()
    for piece in cut_up("|a|\n|-|\n|" + "word " * words + "|", [200]) + cut_up(after, [5]):
        stream.extend(piece)
    assert stream.blocks()[-1].html() == f"<p>{after.strip()}</p>"


def test_a_block_is_cut_inside_an_inner_fence_and_still_ends_at_its_own():
    text = "```md\n```text\n" + "x = 1\n" * 40 + "```\n\nWords.\n```\n\nEnd.\n"
    stream = MarkdownStream()
    for piece in cut_up(text[:200], [4]):
        stream.extend(piece)
    assert stream.tail.first_part > 20
    for piece in cut_up(text[200:], [4]):
        stream.extend(piece)
    assert [len(block.parts) for block in stream.blocks()] == [44, 0]


@pytest.mark.parametrize(
    "text",
    [
        "It is: \\[\nx = a\n- b\n- c\n- d\n\\]\n\nEnd.\n",
        "- `$$` is the process\n- Joe's ($$) is cheap\n- So is this\n",
        "It costs $$\n```\n" + "a line of code, one of many\n" * 30 + "```\n",
    ],
    ids=["formula", "list", "code"],
)
def test_an_opener_inside_a_line_holds_only_a_formulas_lines(text):
    assert html_after(*text) == "".join(block.html() for block in render(text))


def test_one_long_line_of_code_is_never_held_back():
    stream = MarkdownStream()
    stream.extend("```json\n" + "[0], " * 300)
    for number in range(600):
        assert stream.extend(f"[{number}], ").blocks[0].end.endswith(f"[{number}], \n</span>")


@given(texts(WORDS, MARKS, ["<b>", "&amp;", '"', "\t", "\0"]), sizes(12))
def test_a_long_line_of_code_grows_as_if_it_were_parsed(text, sizes):
    start = "```json\n" + "[0], " * 210
    assert html_after(start, *cut_up(text, sizes)) == html_after(start + text)


@pytest.mark.parametrize("repeated", ["*a **b ", "🙂", "$ "])
def test_a_paragraph_is_cut_whatever_it_holds(repeated):
    stream = MarkdownStream()
    for piece in cut_up(repeated * (4000 // len(repeated)), [400]):
        stream.extend(piece)
    assert stream.tail.first_part >= 2


def test_words_at_the_end_of_a_paragraph_are_not_parsed(monkeypatch):
    stream = MarkdownStream()
    stream.extend("- It is **very** simple")
    monkeypatch.delattr(type(PARSER), "parse")
    assert stream.extend(", isn't it?").blocks[0].parts == [
        """<li dir="auto">It is <strong>very</strong> simple, isn't it?</li>"""
    ]
