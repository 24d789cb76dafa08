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


@given(st.lists(st.sampled_from([*"-*`$|>#[]( \n\r\t", "```", "1.", "a" * 50, "\n\n", "\\["])))
def test_no_run_of_marks_loses_a_word(marks):
    text = "".join(marks) + "\n\nend"
    *_, last = shown(*cut_up(text, 3))
    assert "end" in last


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
    assert "".join(block.parts) == f"int a;{gap}int b;\n"


def test_code_that_its_lexer_has_no_time_for_is_kept_as_text(monkeypatch):
    monkeypatch.setattr(code, "MAX_LEXING_S", -1)
    [block] = parser.render("```python\ndef f():\n    return a < b\n```")
    assert block.parts == ['<span class="keyword">def</span> f():\n', "    return a &lt; b\n"]


@pytest.mark.parametrize(
    ("text", "display"),
    [
        ("So $x^2$.", "inline"),
        (r"So \(x^2\).", "inline"),
        ("$$x^2$$", "block"),
        ("So:\n\\[\nx^2\n\\]", "block"),
    ],
)
def test_maths_is_drawn_in_each_way_that_models_write_it(text, display):
    assert f'<math display="{display}"><mrow><msup><mi>x</mi><mn>2</mn>' in render(text)


@pytest.mark.parametrize("text", ["It costs $5 or $10.", "Run `echo $a$`", r"$\frac{$", "US$5 A$6"])
def test_what_is_not_maths_keeps_its_dollars(text):
    assert render(text).count("$") == 2


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("2*3*4 and (a)*(b)*c are *products*", "2*3*4 and (a)*(b)*c are <em>products</em>"),
        ("**注意。**这是", "<strong>注意。</strong>这是"),
        ("| a | b |\n|-|-|\n| `x|y` | 2 |", "<td><code>x|y</code></td>\n<td>2</td>"),
        ("| a | b |\n|-|-|\n| $|x|$ | 2 |", "</math></td>\n<td>2</td>"),
        ("| a | b |\n|-|-|\n| $5 | $6 |", "<td>$5</td>\n<td>$6</td>"),
    ],
)
def test_what_models_write_against_the_specification_loses_nothing(text, html):
    assert html in render(text)
