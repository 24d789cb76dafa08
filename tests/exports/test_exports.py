import csv
import gzip
import io
import json
import re
import zipfile
from dataclasses import replace
from itertools import pairwise

import pytest
from markdown_it import MarkdownIt

from harness.client import chatting, fetch_trace, get, post
from harness.fakes.clock import MS
from splitsecond.protocol.sampling_params import SamplingParams
from tests.support.events import emission, finished, started, steady_reply
from tests.support.scripted_app import scripted_app


@pytest.fixture
def exported(app):
    """Make a chat with settings, an attachment, two branches and reasoning."""
    with chatting(app.url, "c") as chat:
        chat.change(action="configure", system="Be kind.", options={"top_k": 5}, as_default=True)
        notes = {"name": "notes.txt", "text": "Zürich"}
        chat.request(action="send", message="Where?", id="t1", attachments=[notes])
        app.next_script().play(*steady_reply())
        chat.finish()
        app.exchange(chat, "Why?", "Hidden", id="t2")
        app.exchange(chat, "How?", "<think>Hmm</think>```\nopen", id="t3", instead_of="t2")
    return get(f"{app.url}/export.json").content


@pytest.fixture
def other():
    with scripted_app() as other:
        yield other


def imported(app, data):
    return post(f"{app.url}/import", data).json()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_import_restores_everything(app, exported, other, encoding):
    saved_again = exported.decode().replace("\n", "\r\n").encode(encoding)
    assert imported(other, saved_again) == {"added": 1, "copied": 0, "present": 0}
    assert get(f"{other.url}/export.json").content == exported
    assert fetch_trace(other.url, "t1") == fetch_trace(app.url, "t1")
    assert "/c/c#turn-t1" in get(f"{other.url}/parts/search?q=zurich").text


def test_an_import_never_doubles_or_replaces_a_chat(app, exported, other):
    imported(other, exported)
    assert imported(other, exported) == {"added": 0, "copied": 0, "present": 1}
    with chatting(app.url, "c") as chat:
        app.exchange(chat, "Later", "News")
    later = get(f"{app.url}/c/c/export.json").content
    assert imported(other, later)["copied"] == 1
    assert imported(other, later)["present"] == 1
    chats = get(f"{other.url}/export.json").json()["conversations"]
    assert sorted(len(chat["turns"]) for chat in chats) == [3, 4]


def test_a_reply_exported_while_it_runs_comes_back_as_interrupted(app, other):
    with chatting(app.url) as chat:
        chat.send("Hi")
        app.next_script().play(started(0), emission(10, "Half"))
        chat.until("decoding")
        imported(other, get(f"{app.url}/c/{chat.conversation}/export.json").content)
    assert fetch_trace(other.url, chat.reply_id)["metrics"]["finish"] == "interrupted"


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (b"\n]}", b"", "cut short"),
        (b"splitsecond-chats", b"other", "not an export"),
        (b'"version":1', b'"version":2', "newer splitsecond"),
        (b'"parent":"t1"', b'"parent":"t9"', "before its parent"),
        (b'"id":"t3"', b'"id":"t3\\" onclick"', "turn 3, in this file is damaged at question.id"),
        (b'"at_ns":2500000000', b'"at_ns":5', "out of order"),
        (b'"temperature":null', b'"temperature":NaN', "options.temperature"),
        (b'"leaf":"t3"', b'"leaf":"t9"', "last turn"),
    ],
)
def test_a_bad_export_is_refused_whole_with_the_cause(exported, other, old, new, reason):
    assert reason in imported(other, exported.replace(old, new))["error"]
    assert get(f"{other.url}/export.json").json()["conversations"] == []


def test_a_wrong_file_is_named_for_what_it_is(app, exported):
    zipped = io.BytesIO()
    with zipfile.ZipFile(zipped, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("chats.json", exported)
    files = {
        "a zip archive. Unpack it first": zipped.getvalue(),
        "an archive. Unpack it first": gzip.compress(exported),
        "a database": (app.folder / "history.sqlite3").read_bytes(),
        "a picture": b"\x89PNG\r\n\x1a\n",
        "another kind of file": bytes(range(128, 256)),
        "another kind of text": get(f"{app.url}/export.md").content,
        "a reply's trace": get(f"{app.url}/replies/t1.json").content,
        "it is empty": b"\xef\xbb\xbf\r\n",
        "Save it as UTF-8": exported.decode().encode("cp1252", "replace"),
        "cut short": exported[: exported.index("ü".encode()) + 1],
    }
    for cause, data in files.items():
        assert cause in imported(app, data)["error"]


def test_markdown_marks_the_turns_that_are_left_out(app):
    with chatting(app.url, "c") as chat:
        app.exchange(chat, "First", "a")
        app.exchange(chat, "Second", "b")
        app.exchange(chat, "Third", "c", leave_out=1)
    turns = get(f"{app.url}/c/c/export.md").text.split("## You")[1:]
    assert ["Left out: the model no longer" in turn for turn in turns] == [True, False, False]
    assert ["without the oldest 1 turn." in turn for turn in turns] == [False, False, True]


def test_a_chat_that_has_only_settings_is_exported_with_them(app):
    with chatting(app.url, "c") as chat:
        chat.change(action="configure", system="Be kind.")
    assert "/c/c/export.md" in get(f"{app.url}/parts/c/export").text
    for path in ("export.md", "export.json", "c/c/export.md", "c/c/export.json"):
        assert "Be kind." in get(f"{app.url}/{path}").text
    assert get(f"{app.url}/c/c/figures.csv").status_code == 200


def test_markdown_names_the_pauses_in_its_figures(app):
    with chatting(app.url, "c") as chat:
        chat.send("Hi")
        first = replace(emission(3000), suspended_ns=2000 * MS)
        second = replace(emission(19_000), suspended_ns=15_000 * MS)
        app.next_script().play(started(0), first, second, finished(19_000))
        chat.finish()
    text = get(f"{app.url}/c/c/export.md").text
    assert "suspended for 2.00 s of the wait · the speed includes a pause of 15.0 s" in text


def test_markdown_has_the_shown_branch_with_its_figures(app, exported):
    text = get(f"{app.url}/c/c/export.md").text
    for part in ("# Where?", "Be kind.", "Zürich", "speed 10.0 tok/s", "> Hmm", "```\nopen\n```"):
        assert part in text
    assert "Hidden" not in text
    assert get(f"{app.url}/export.md").text == text


def test_a_title_cannot_leave_the_file_name(app):
    with chatting(app.url, "c") as chat:
        app.exchange(chat, '../é"; x\r\nSet-Cookie: a', "x")
    disposition = get(f"{app.url}/c/c/export.md").headers["content-disposition"]
    assert disposition == "attachment; filename*=UTF-8''%C3%A9-x-Set-Cookie-a.md"


def test_the_table_has_a_row_of_figures_for_each_reply(app, exported):
    table = get(f"{app.url}/c/c/figures.csv").content.decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(table)))
    assert [(row["reply"], row["is_shown"]) for row in rows] == [
        *(("t1", "True"), ("t2", "False"), ("t3", "True"))
    ]
    assert [row["tokens_per_second"] for row in rows] == ["10.0", "", ""]


def test_the_table_lists_a_replys_biases(app):
    options = SamplingParams(logit_bias=((5, -100.0), (6, 0.5)))
    with chatting(app.url, "c") as chat:
        chat.request(action="send", message="Hi")
        app.next_script().play(started(0, options=options), emission(1, "Yes"), finished(2))
        chat.receipt("over")
    table = get(f"{app.url}/c/c/figures.csv").content.decode("utf-8-sig")
    assert next(csv.DictReader(io.StringIO(table)))["logit_bias"] == "5:-100 6:0.5"


@pytest.mark.parametrize("separator", ",;\t")
def test_no_cell_can_be_a_formula(app, separator):
    with chatting(app.url, "c") as chat:
        for text in ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " \r=1", "a;=1", 'a",=1', "a\n=1"]:
            app.exchange(chat, text, "x", id=f"-{len(chat.reply_id)}{text.encode().hex()}")
    rows = csv.reader(io.StringIO(get(f"{app.url}/c/c/figures.csv").text), delimiter=separator)
    cells = [cell for row in rows for cell in row]
    assert any("SUM(A1)" in cell for cell in cells)
    assert not [cell for cell in cells if cell.lstrip(' "').startswith(tuple("=+-@"))]


def test_the_chrome_trace_has_the_same_times_in_slices_that_do_not_overlap(app, exported):
    events = json.loads(get(f"{app.url}/replies/t1/chrome.json").content)["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    reply = {s["name"]: (s["ts"], s["dur"]) for s in slices if s["cat"] == "reply"}
    assert reply == {"wait": (0, 2e6), "decode": (2e6, 1e6), "end_of_turn": (3e6, 1e5)}
    tokens = [s for s in slices if s["cat"] == "tokens"]
    assert "".join(s["name"] for s in tokens) == fetch_trace(app.url, "t1")["text"]
    assert all(a["ts"] + a["dur"] == b["ts"] for a, b in pairwise(tokens))


def test_markdown_gives_a_viewer_no_html_to_run_and_no_picture_to_fetch(app):
    with chatting(app.url, "c") as chat:
        app.exchange(chat, "<b>Hi</b>\x1b[2J", "<think><img src=x></think>![a](http://a.test/a)")
        app.exchange(chat, "And `<b>`?", "It is **bold**:\n\n```html\n<b>\n```")
    text = get(f"{app.url}/c/c/export.md").text
    html = MarkdownIt("commonmark").render(text)
    assert not re.search("<b>|<img|\x1b", html)
    assert "&lt;b&gt;Hi&lt;/b&gt;" in html
    assert "<strong>bold</strong>" in html
