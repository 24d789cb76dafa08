import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from splitsecond.web.markdown import code, parser
from splitsecond.web.markdown.stream import MarkdownStream

BLOCKS = [
    "A plain **bold** paragraph\nof two lines.",
    "# Heading",
    "1. one\n\n2. two\n   - nested",
    "- a\n- `b`",
    "```python\nx = 2 ** 3\n\n# `y`\n```",
    "> quoted\r\n> twice",
    "| a | b |\n|:-|-:|\n| 1 | 2 |",
    "---",
    "$$\n- x^2\n$$",
    "Inline $a_1$ and \\(b\\).",
    "```js\n" + "let x = 'a'; // b\n" * 25 + "```",
    "".join(f"{n}. item **{n}**\n" for n in range(1, 12)).strip(),
    "| a |\n|-|" + "\n| `1` |" * 9,
    "| a | b |\n|-|-|" + "\n| 1<br>2 | $|x|$ | surplus |" * 4,
    "```markdown\n"
    + "# Step\n```sh\nmake\nmake test\n```\nOr:\n```\nninja\n```\nDone.\n" * 4
    + "```",
    "\\begin{align}\na &= 1 \\\\\n\n- b &= 2\n\\end{align} and so on",
    "See www.example.org/a_b, https://example.org/x. The $n$th CO$_2$ is $ x + 1 $ or $5.",
    "Otters.[^1] See [2] in a/__init__.py\n\n[^1]: Unconfirmed\n[2]: https://example.org",
    "请先阅读**《安装指南》**。**캐시(cache)**는 빠릅니다",
    "".join(f"{n}. item\n" for n in (10, 9, 8, 3, 2, 1)).strip(),
    "def f():\n    return C:\\a\\_b",
]


def render(text):
    return "".join(block.html() for block in parser.render(text))


def shown(*pieces):
    """Yield the HTML after each piece."""
    stream = MarkdownStream()
    for piece in pieces:
        stream.extend(piece)
        yield "".join(block.html() for block in stream.blocks())


def cut_up(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


@given(st.lists(st.sampled_from(BLOCKS), min_size=1, max_size=6), st.integers(1, 30))
def test_however_the_text_is_cut_it_ends_as_the_whole_does(chosen, size):
    text = "\n\n".join(chosen) + "\n"
    *_, last = shown(*cut_up(text, size))
    assert last == render(text)


@given(st.lists(st.sampled_from(["word ", "**bold words** ", "`co de` ", "1. ", "$x y$ "])))
@pytest.mark.slow
def test_a_long_paragraph_keeps_its_text_and_marks_across_cuts(words):
    text = "Start " + "".join(words * 8) + "end " * 120 + "end"
    *_, last = shown(*cut_up(text, 7))
    assert "<span>" in last
    assert re.sub("</?span>", "", last) == render(text)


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
    assert re.fullmatch("<p>.+</p>", next(shown(first)))


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script>",
        "a <img src=x onerror=alert(1)>",
        "![a](http://example.com/a.png)",
        "[a](javascript:alert(1))",
        '</hx-partial><hx-partial hx-target="body">',
        '```"><img src=x>\ncode',
        "```html\n<script>alert(1)</script>",
        r"$\text{<img src=x onerror=alert(1)>}$",
        r"$\text{&lt;script&gt;}$",
        r"$$\href{javascript:alert(1)}{x}$$",
    ],
)
def test_a_models_text_can_make_no_active_element(text):
    assert not re.search(r'<(script|img|/?hx-)|href="javascript', render(text))


def test_tables_align_without_inline_styles():
    html = render("| a |\n|-:|\n| 1 |")
    assert '<td class="align-right">' in html
    assert "style=" not in html


def test_code_is_highlighted_only_in_a_known_language():
    assert '<span class="keyword">def</span>' in render("```Python\ndef f(): ...\n```")
    assert 'class="keyword"' not in render("```nonesuch\ndef f(): ...\n```")


@pytest.mark.parametrize("gap", ["\n" * 1001, (" " * 600 + "\n") * 2])
def test_code_with_a_long_gap_stays_plain(gap):
    assert 'class="keyword"' in render(f"```c\nint a;{gap[:50]}int b;\n```")
    [block] = parser.render(f"```c\nint a;{gap}int b;\n```")
    assert re.sub("</?span>", "", "".join(block.parts)) == f"int a;{gap}int b;\n"


def test_code_that_its_lexer_has_no_time_for_is_kept_as_text(monkeypatch):
    monkeypatch.setattr(code, "MAX_LEXING_S", -1)
    [block] = parser.render("```python\ndef f():\n    return a < b\n```")
    assert block.parts == [
        '<span><span class="keyword">def</span> f():\n</span>',
        "<span>    return a &lt; b\n</span>",
    ]
