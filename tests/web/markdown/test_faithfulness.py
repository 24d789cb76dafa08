"""No character that a model wrote disappears or changes its meaning."""

import re
from html import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from splitsecond.web.markdown import maths
from splitsecond.web.markdown.parser import PARSER

AS_WRITTEN = r"""
It costs $5 or $10, US$5 or A$6, 5$ or 6$.
$5-$10, $5/$6, $5–$6, $1,000,$2,000
10 $ + 5 $ = 15 $
$ 5 and $ 10 or $ 5 - $ 10
between $5 and 10$ in all, in $ or $ terms
$10 \times 3 = $30
Enter the price ($) and the tax ($), in ($M) and ($M), or ($/kg) and ($/lb).
$$ or $$$, from $$ to $$$$. Price: $$, Other: $$
价格是$5。折扣后是$4。
Use $HOME/my_dir and $PATH, ${a}/${b}, ${a}${b}, $(a)$(b), $foo$bar
$my_var = $other_var; $a=$b; $_GET/$_POST
=SUM($A$1:$B$2)+A$1*B$2
Match ^foo$|^bar$ or "$" and "$"
Put it in shop/__init__.py
__init__ and __name__ == "__main__", __FILE__, obj.__dict__, a/__pycache__/b
_config.yml and _posts/ or my_var_ and _x_y_ and lib/_a_/b
src/**/*.py and tests/**/*.js, **/node_modules/** and *.py, test_*.py, *_test.go, a_*
2*3*4 and (a)*(b)*c, 长*宽*高
2**3 + 4**5 and x**n + y**n and (a+b)**(c) + (d)**(e)
COUNT(*) and COUNT(*), "*" and "*", [*] [*], .*foo.* and /* a */ b /* c */
f(*args, **kwargs) and g(*args, **kwargs), {**a,**b}
Fill in (___) and (___)
Copy C:\Tools\.cache\_old\app.ini to \\nas\backup
C:\My Files\_old
C:\_x D:\$Recycle.Bin C:\*.txt
src\__init__.py docs\*.md .\_build %TEMP%\_x
\d+\.\d+ example\.com ^\$\d+$ \\n a\-b \(optional\)
handlers[i](event) and [the guide](docs/guide.md), [^abc] and [^0-9]
Write &amp; and &lt; and <br> here
>50% passed
>= 5
>>> print(1)
\begin{document} x \end{document}
df$col_1 + df$col_2 and $dir_1.$ext
From $ 5 → $ 10, or $ € £ $. Both $ (USD) and $ (CAD). Type $
Ignore **/*.log and build/** or -name "*test*"
char *name or char* name, __toString__
base**exp and other**exp2, π**2 + τ**2
~\_vimrc and DOMAIN\$user
sed s/\(ab\)*/x/ or \[(.*?)\] or the class [^1] here
%APPDATA%\.cache\_x
* * * * * backup.sh
12500.
2024. That was the year.
"""


@pytest.fixture(autouse=True)
def bracketed_formulas(monkeypatch):
    def formula(tex, as_written, is_block):
        return as_written if not tex else f"⟦{tex}⟧" if is_block else f"⟨{tex}⟩"

    monkeypatch.setattr(maths, "formula_html", formula)


def render(text):
    html = PARSER.render(text)
    return re.sub(r' (target|rel|dir|tabindex)="[^"]*"|</?p>|(?<=>)\n', "", html).strip()


@pytest.mark.parametrize("text", AS_WRITTEN.strip().split("\n"))
def test_prices_paths_and_operators_stay_as_written(text):
    assert render(text) == escape(text)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (r"$x^2$, \(x^2\), $$x^2$$ and \[ x \]", "⟨x^2⟩, ⟨x^2⟩, ⟦x^2⟧ and ⟦x⟧"),
        (r"$ \sqrt{x} $, $ x + 1 $ and $x = \pi $.", r"⟨\sqrt{x}⟩, ⟨x + 1⟩ and ⟨x = \pi⟩."),
        (r"CO$_2$, 3$\times$4, 10$^{-3}$m, $n$th", r"CO⟨_2⟩, 3⟨\times⟩4, 10⟨^{-3}⟩m, ⟨n⟩th"),
        (r"$5 buys $\pi$ at $\$2$", r"$5 buys ⟨\pi⟩ at ⟨\$2⟩"),
        ("其中$x$是 $[0,1)$ $f'$ $Na^+$ $x, y$", "其中⟨x⟩是 ⟨[0,1)⟩ ⟨f'⟩ ⟨Na^+⟩ ⟨x, y⟩"),
        (r"\[a \\[2pt] b\] \[1\]", r"⟦a \\[2pt] b⟧ [1]"),
        ("$v_{平均}$、$P(正面)=1$ $O(n log n)$", "⟨v_{平均}⟩、⟨P(正面)=1⟩ ⟨O(n log n)⟩"),
        ("It is: \\[\nx\n=\na\n- b\n\\] *so*", "It is: ⟦x\n=\na\n- b⟧ <em>so</em>"),
        ("1. It is $$2x\n- 3y$$", '<ol><li value="1">It is ⟦2x\n- 3y⟧</li></ol>'),
        (r"\(1+...+n\) m/\(s^2\) \(a\)\(b\)", "⟨1+...+n⟩ m/⟨s^2⟩ ⟨a⟩⟨b⟩"),
        ("$H_2$SO$_4$, $10^3$kg, $C = £20 + 5n$", "⟨H_2⟩SO⟨_4⟩, ⟨10^3⟩kg, ⟨C = £20 + 5n⟩"),
        ("Price: $$\n- Thai food", "Price: $$<ul><li>Thai food</li></ul>"),
        ("It is\n\\[42\\]", "It is<br>⟦42⟧"),
        (r"So \begin{cases}a\end{cases}.", r"So ⟦\begin{cases}a\end{cases}⟧."),
        ("So:\n\\begin{align*}\n- a\n\\end{align*}", "So:⟦\\begin{align*}\n- a\n\\end{align*}⟧"),
        ("$$ a = 1\n- b\n\n+ c $$ where *b*", "⟦a = 1\n- b\n\n+ c⟧where <em>b</em>"),
        ("$$\nx\n\nThis is *prose*.\n\n$$\ny\n$$", "$$\nx\nThis is <em>prose</em>.⟦y⟧"),
    ],
)
def test_maths_is_found_in_each_way_that_models_write_it(text, shown):
    assert render(text) == shown


@pytest.mark.parametrize(
    "text",
    [
        "请先阅读**《安装指南》**。",
        "**注意:**请备份。**注意。**这是",
        "**캐시(cache)**는 これは**「重要」**です",
        "API**「接口」**是**a**、**b**",
        "**Yes**/**No**, **src/**, **.env**, **/help**, **$5**, **C++**, (**-5**)",
        "st**r**awbe**r**ry, **A**pple, **Note:**Text, **x**(y)",
        "使用Python**3.12**版本、共有**3**个、H**2**O",
        "使用**Python**3.12或**Java**17版本、**2*3**",
    ],
)
def test_bold_is_bold_beside_any_character(text):
    assert render(text) == re.sub(r"\*\*(.+?)\*\*", r"<strong>\1</strong>", text)


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("*a* _b c_ (_d._) __Big__", "<em>a</em> <em>b c</em> (<em>d.</em>) <strong>Big</strong>"),
        ("**a *b* c** **_d_**", "<strong>a <em>b</em> c</strong> <strong><em>d</em></strong>"),
        (r"snake\_case, \*a\* and \$5", "snake_case, *a* and $5"),
        ("1\\. docker run \\\n    -d", '1. docker run \\<br><span class="indent">    </span>-d'),
        ("Yes.[^1]\n\n[^1]: Unconfirmed", "Yes.<sup>[1]</sup><span>[1]</span>: Unconfirmed"),
        ('[1]: https://a.org "A"', '[1]: <a href="https://a.org">https://a.org</a> &quot;A&quot;'),
        ("![](https://a.org/b.png)", '!<a href="https://a.org/b.png">https://a.org/b.png</a>'),
        ("[www.a.org](https://b.org)", '<a href="https://b.org">www.a.org</a>'),
        ("www.a.org", '<a href="https://www.a.org">www.a.org</a>'),
        ("3. a\n1. b", '<ol start="3"><li value="3">a</li><li value="1">b</li></ol>'),
        ("1) a", '<ol class="brackets"><li value="1">a</li></ol>'),
        ("- > 90%\n- # of rows", "<ul><li>&gt; 90%</li><li># of rows</li></ul>"),
        ("  52\n- 17\n----\n  35", "52<br>- 17<hr>35"),
        ("1. a\n\n42.", '<ol><li value="1">a</li></ol>42.'),
        ("Roots:\n- 2\n- 3", "Roots:<ul><li>2</li><li>3</li></ul>"),
        ("1.\n    * a", '<ol><li value="1"><ul><li>a</li></ul></li></ol>'),
        (r"**It is \$18.**", "<strong>It is $18.</strong>"),
        ("An *int* is *null and void*", "An <em>int</em> is <em>null and void</em>"),
        ("Yes [^1].", "Yes <sup>[1]</sup>."),
        ("Result\n=\n7", "Result<br>=<br>7"),
        ("Title\n=====", "<h1>Title</h1>"),
        ("+ 456", '<ul class="plus"><li>456</li></ul>'),
    ],
)
def test_marks_keep_their_meaning(text, html):
    assert render(text) == html


@pytest.mark.parametrize(
    ("before", "address", "after"),
    [
        ("At ", "https://example.org/ferry/times", "."),
        ("(", "https://example.org/a_b_c?d=1&e[]=2#f", ")"),
        ("", "https://example.org/wiki/Mole_(unit)", ", then"),
        ("**", "http://localhost:8000/__init__.py", "**"),
        ("访问", "https://example.org/docs", "获取"),
        ("", "https://example.org/wiki/東京", "。次"),
        ("", "https://example.org/#object.__init__", ""),
        ("", "https://example.org", "'s page"),
        ("<", "https://example.org/a%20b", ">"),
    ],
)
def test_a_bare_address_is_a_link_without_the_text_around_it(before, address, after):
    assert re.findall("<a [^>]*>(.*?)</a>", render(before + address + after)) == [escape(address)]


@pytest.mark.parametrize(
    ("row", "cells"),
    [
        ("| 1 | 2 | surplus |", ["1", "2", "surplus"]),
        ("| 1 |", ["1", ""]),
        ("| `x|y` | $|x|$ |", ["<code>x|y</code>", "⟨|x|⟩"]),
        ("| $5 | $6 | ($) | ($) |", ["$5", "$6", "($)", "($)"]),
        (r"a \| b | `", ["a | b", "`"]),
        (r"| $\|x\|$ | `a\|b` |", [r"⟨\|x\|⟩", "<code>a|b</code>"]),
        (r"| $P(A\|B)$ | $KL(P\|Q)$ |", ["⟨P(A|B)⟩", r"⟨KL(P\|Q)⟩"]),
        ("| Weed<br>Water | a <BR /> b |", ["Weed<br>Water", "a<br>b"]),
        ("| <br> | Use `<br>` here |", ["&lt;br&gt;", "Use <code>&lt;br&gt;</code> here"]),
    ],
)
def test_a_row_keeps_each_cell(row, cells):
    assert re.findall("<td>(.*?)</td>", render(f"| a | b |\n|-|-|\n{row}")) == cells


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("markdown", "# Setup\n```sh\nmake\n```\nThen open the page.\n"),
        ("md", "Run:\n```\nmake\n```\n\n```md\n```c\n```\n```\n"),
        ("sh", "cat >README.md <<END\n```python\nimport a\n```\nEND\n"),
        ("python", "never_closed()\n```python\nstarted_again()\n"),
        ("markdown", "Ends with a blank line.\n\n"),
        ("python", "never_closed()\n```sh\nls\n"),
    ],
)
@pytest.mark.parametrize("indent", ["", "   "])
def test_a_fence_ends_at_its_own_closing_line(language, code, indent):
    lines = f"```{language}\n{code}```\n\nThat is all.".split("\n")
    text = ("1. Item\n" if indent else "") + "\n".join(indent + line for line in lines)
    contents = [token.content for token in PARSER.parse(text) if token.content]
    assert contents[-2:] == [code, "That is all."]


@pytest.mark.parametrize("code", ["# Title\n", "Name:\n", "- a\n\n"])
def test_text_may_follow_a_block_of_markdown_at_once(code):
    contents = [token.content for token in PARSER.parse(f"```md\n{code}```\nThat is all.")]
    assert contents == [code, "", "That is all.", ""]


NAMES = st.sampled_from(["a", "src", "my_app", "_old", "__init__", "__tests__", "$x", ".git", "v2"])
FILES = st.tuples(NAMES | st.just("*"), st.sampled_from([".py", ".d.ts"])).map("".join)
PATHS = st.builds(
    lambda root, folders, file: root + root[-1].join([*folders, file]),
    st.sampled_from(["/", "./", "src/", "C:\\", "\\\\nas\\", ".\\"]),
    st.lists(NAMES, max_size=3),
    FILES,
)
SUMS = st.tuples(
    st.sampled_from(["x", "2", "base", "(a+b)", "v[0]"]),
    st.sampled_from(["*", "**", " * ", " ** "]),
    st.sampled_from(["y", "3", "exp", "(n-1)"]),
).map("".join)


@settings(max_examples=300)
@given(st.lists(PATHS | SUMS | st.sampled_from(["$5", "US$6", "($)"]), min_size=2, max_size=4))
def test_any_sentence_of_paths_operators_and_prices_keeps_each_character(items):
    text = f"Use {' and '.join(items)}."
    assert render(text) == escape(text)


@pytest.mark.parametrize(
    ("text", "directions"),
    [
        ("Python היא שפה קלה.", ["rtl"]),
        ("- **API** نظام جديد.\n- نظام API", ["rtl", "auto"]),
        ("- ספריית React Native\n- Hello: שלום לך", ["auto", "auto"]),
        ("שלום means peace.", ["ltr"]),
        ("It means שלום.\n\nשלום לך", []),  # noqa: RUF001
        ("Hello\nשלום לך חבר", []),  # noqa: RUF001
    ],
)
def test_a_foreign_first_word_does_not_turn_its_paragraph(text, directions):
    assert re.findall('dir="(.*?)"', PARSER.render(text)) == directions


def test_all_of_a_fences_first_line_is_shown():
    assert "python title=app.py" in render("```python title=app.py\npass\n```")
