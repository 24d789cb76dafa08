"""Rounds with several calls, and tools' pictures, over the socket."""

import asyncio
from dataclasses import replace

import pytest

from harness.client import chatting, get
from harness.fakes.echo_tools import PICTURE, EchoTools
from harness.fakes.engine import MODEL
from splitsecond.chat.tool_runner import DENIED, MAX_CALLS
from splitsecond.exports.archive import read_archive
from splitsecond.protocol.model import RemoteModel
from splitsecond.protocol.request import InlineImage, Message, ToolCall
from splitsecond.protocol.result_pictures import PICTURE_LEFT_OUT
from splitsecond.protocol.status import Ready
from splitsecond.timeline.tool_exchange import STOPPED_TOOL, UNRUN_TOOL
from tests.support.events import call_of, finished, several_calls, started
from tests.support.scripted_app import scripted_app


@pytest.fixture(scope="module")
def tools():
    return EchoTools()


@pytest.fixture(scope="module")
def app(tools):
    with scripted_app(tool_registry=tools) as app:
        yield app


@pytest.fixture
def chat(app, tools, monkeypatch):
    """Open a chat whose first message has been sent. Its export must be fit to import."""
    monkeypatch.setattr("splitsecond.chat.settings._compile", lambda *_: asyncio.sleep(0))
    app.engine.status = Ready(MODEL)
    tools.contexts.clear()
    with chatting(app.url) as chat:
        chat.change(action="configure", tools=list(tools.tools))
        chat.send("Hi")
        yield chat
        assert read_archive(get(f"{app.url}/c/{chat.conversation}/export.json").content).chats


def until(chat, markup):
    while markup not in (html := chat.receive().html):
        pass
    return html


def end(app, chat):
    """Answer the next round, and return its script."""
    script = app.next_script()
    script.answer("Done")
    chat.finish()
    return script


def test_calls_run_in_order_and_go_back_as_one_message_with_their_own_ids_or_ours(app, chat):
    signed = call_of(200, 1, "echo", "two", id="theirs", extra={"google": {"signature": "s"}})
    start, first, _, last = several_calls(("echo", "one"), ("echo", "two"))
    app.next_script().play(start, first, signed, last)
    app.next_script().play(*several_calls(("echo", "three")))
    one = ToolCall("echo", "one", "t0000c000")
    two = ToolCall("echo", "two", "theirs", signed.call.extra)
    messages = end(app, chat).request.messages
    assert messages[1:] == (
        Message("assistant", "", calls=(one, two)),
        Message("tool", "one", call_id=one.id),
        Message("tool", "two", call_id=two.id),
        Message("assistant", "", calls=(ToolCall("echo", "three", "t0000c002"),)),
        Message("tool", "three", call_id="t0000c002"),
    )
    assert "echo two\ntwo" in get(f"{app.url}/c/{chat.conversation}/export.md").text
    slices = get(f"{app.url}/replies/{chat.reply_id}/chrome.json").json()["traceEvents"]
    assert sum(piece["name"] == "tool" for piece in slices) == 3
    chat.act(action="inspect", reply=chat.reply_id)
    assert until(chat, "Tool: echo").count("Tool: echo") == 3
    assert app.exchange(chat, "Thanks", "Welcome").request.messages[:6] == messages


def test_each_call_has_its_own_approval_and_a_late_click_decides_nothing(app, chat):
    def decide(decision, **call):
        chat.act(action="decide", reply=chat.reply_id, round=0, decision=decision, **call)

    app.next_script().play(*several_calls(("ask", "one"), ("ask", "two"), ("echo", "three")))
    assert until(chat, 'data-index="0"').count('data-call="pending"') == 2
    decide("deny", call=0)
    until(chat, 'data-index="1"')
    decide("once")
    assert chat.receipt("refused")["refused"] == "That call is not waiting for approval."
    decide("once", call=1)
    assert end(app, chat).contents[2:] == [DENIED, "two", "three"]


def test_after_a_stop_the_model_is_told_what_became_of_every_call(app, chat):
    app.next_script().play(*several_calls(("echo", "one"), ("hang", ""), ("echo", "three")))
    until(chat, "running")
    chat.stop()
    assert chat.finish()["state"] == "stopped"
    chat.act(action="continue", reply=chat.reply_id)
    assert end(app, chat).contents[2:] == ["one", STOPPED_TOOL, UNRUN_TOOL]


def test_a_picture_is_not_sent_again_while_a_later_call_runs(app, chat):
    app.next_script().play(*several_calls(("draw", "A dot"), ("hang", "")))
    while not (PICTURE.url in (html := chat.receive().html) and "running" in html):
        pass
    app.clock.advance(2000)
    assert PICTURE.url not in until(chat, "running, 2.0 s")


def test_the_limit_counts_calls_and_not_rounds(app, chat, tools):
    app.next_script().play(*several_calls(*[("echo", "a")] * (MAX_CALLS - 1)))
    app.next_script().play(*several_calls(("echo", "b"), ("echo", "c")))
    trace = chat.finish()
    assert (trace["metrics"]["finish"], len(tools.contexts)) == ("tool_calls", MAX_CALLS)
    chat.act(action="continue", reply=chat.reply_id)
    assert end(app, chat).contents[-2:] == ["b", UNRUN_TOOL]


def test_continue_resumes_the_last_call_after_those_that_were_complete(app, chat):
    cut = call_of(100, 0, "echo", "one"), call_of(200, 1, "echo", "tw")
    app.next_script().play(started(0), *cut, finished(200, "length"))
    chat.finish()
    chat.act(action="continue", reply=chat.reply_id)
    resumed = app.next_script()
    assert resumed.request.cut_call_tokens == 10
    resumed.play(*several_calls(("echo", "one"), ("echo", "two")))
    assert end(app, chat).contents == ["Hi", "", "one", "two"]
    assert get(f"{app.url}/c/{chat.conversation}").text.count("data-call=") == 2


def test_the_calls_share_the_room_that_is_left(app, chat, tools):
    app.next_script().play(*several_calls(("echo", "x" * 300), ("echo", "")))
    app.next_script().play(
        replace(started(0), model=replace(MODEL, context=50)), *several_calls(("echo", ""))[1:]
    )
    end(app, chat)
    free = MODEL.context - 110
    assert [context.context_tokens for context in tools.contexts] == [free // 2, free - 100, 0]


@pytest.mark.parametrize("other", [MODEL, RemoteModel("far", "far:80")])
def test_a_tools_picture_goes_only_to_a_model_that_is_known_to_see_it(app, chat, tools, other):
    app.engine.status = Ready(replace(MODEL, sees_pictures=True))
    app.next_script().play(*several_calls(("draw", "A dot")))
    result = end(app, chat).request.messages[-1]
    assert (result.pictures, tools.contexts[0].sees_pictures) == ((InlineImage(PICTURE.url, 5),), 1)
    assert f'<img src="{PICTURE.url}"' in get(f"{app.url}/c/{chat.conversation}").text
    assert app.exchange(chat, "And?", "No").request.messages[2] == result
    assert not app.exchange(chat, "And?", "No", without_pictures=True).request.has_pictures

    app.engine.status = Ready(other)
    blind = app.exchange(chat, "And?", "No")
    assert not blind.request.has_pictures
    assert blind.contents[2] == f"A dot\n\n{PICTURE_LEFT_OUT}"
