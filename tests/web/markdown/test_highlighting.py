"""Long code is highlighted in a child process, when a page asks."""

import json

import pytest
from bs4 import BeautifulSoup
from pygments.lexers import PythonLexer

from harness.client import chatting, get, post
from splitsecond.web.chat.text_view import TextView
from splitsecond.web.markdown.code import MAX_INLINE_CHARACTERS
from tests.support.views import CODE, LINES


@pytest.mark.parametrize(
    "text",
    [
        f"```python\n{CODE}```",
        "".join(f"```python\n{line}```\n" for line in LINES),
        "- ```python\n" + "".join(f"  {line}" for line in LINES),
    ],
    ids=["one block", "many blocks", "in a list"],
)
def test_drawing_a_text_lexes_only_the_start_of_its_code(text, monkeypatch):
    lengths, lex = [], PythonLexer.get_tokens
    monkeypatch.setattr(
        PythonLexer, "get_tokens", lambda self, code: lengths.append(len(code)) or lex(self, code)
    )
    for draw in (TextView("a").finished, lambda text: TextView("b").so_far([text])):
        lengths.clear()
        html = draw(text)
        assert 0 < sum(lengths) < 1.1 * MAX_INLINE_CHARACTERS
        assert 'data-highlight="python"' in html
        assert "if a &lt; 599: b = '&lt;i&gt;'" in html


@pytest.mark.parametrize("filler", ["\n" * 200, "a\n" * 400])
def test_code_that_lexers_are_slow_on_is_left_to_the_child(filler):
    html = TextView("a").finished(f"```c\n{filler}return;\n```")
    assert 'data-highlight="c"' in html
    assert "keyword" not in html


def test_short_code_and_code_in_no_known_language_ask_for_nothing():
    text = f"```python\n{LINES[0]}```\n```nonesuch\n{CODE}```"
    assert "data-highlight" not in TextView("a").finished(text)


def test_the_child_gives_each_line_and_refuses_what_is_no_code(app):
    address = f"{app.url}/parts/highlight"
    asked = [["python", '"""\nif <b>\n"""\n'], ["nonesuch", "<b>\n"]]
    python, unknown = post(address, json.dumps(asked).encode()).json()
    assert python[1] == '<span class="string">if &lt;b&gt;</span>\n'
    assert unknown == ["&lt;b&gt;\n"]
    assert "is not a JSON list" in post(address, b"[1]").json()["error"]


def test_a_frozen_replay_has_all_of_its_code_highlighted_without_a_script(app):
    with chatting(app.url, "c") as chat:
        app.exchange(chat, "Hi", f"```python\n{CODE}```")
    html = get(f"{app.url}/replay?trace={chat.reply_id}&at=100000").text
    code = BeautifulSoup(html, "html.parser").select_one(".code code")
    assert (code.text, len(code.select(".keyword"))) == (CODE, len(LINES))
