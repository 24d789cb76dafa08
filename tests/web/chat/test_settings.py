"""Saving a chat's settings checks them, and changes only the fields that were edited."""

import asyncio
import json
import threading
from dataclasses import replace

import pytest
from playwright.sync_api import expect
from splitsecond.chat.settings_checker import SettingsChecker

from harness.client import chatting
from splitsecond.chat import settings_checker
from splitsecond.errors import FieldError
from splitsecond.protocol.model import RemoteModel
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.protocol.status import Loading, Ready
from splitsecond.store.history import History
from splitsecond.store.records import ChatSettings
from splitsecond.tools.registry import ToolRegistry
from tests.support.access import assert_usable
from tests.support.events import MODEL
from tests.support.pages import button, exchange
from tests.support.scripted_app import ScriptedCache

UNIQUE = '{"type": "array", "uniqueItems": true}'
SLIP = '{"properties": {"a": "string"}}'
VLLM = Ready(RemoteModel("m", "far:8000", "vLLM"))


def constrained(kind, source):
    return {"action": "configure", "options": {"constraint": {"kind": kind, "source": source}}}


def saved(app, conversation):
    record = History(app.database).conversation(conversation)
    return record and record.setup


@pytest.mark.parametrize(
    ("status", "kind", "source", "reason"),
    [
        (Ready(MODEL), "json_schema", "{", "not JSON"),
        (Ready(MODEL), "regex", "(a", "unclosed group"),
        (Ready(MODEL, state="cold"), "grammar", "root ::= missing", "not GBNF"),
        (Loading("Loading"), "json_schema", UNIQUE, "uniqueItems"),
        (VLLM, "json_schema", SLIP, "at #/properties/a: "),
        (VLLM, "regex", "a", "not known to enforce a regex"),
    ],
)
def test_a_broken_constraint_is_not_saved_whatever_the_model_does(
    app, status, kind, source, reason
):
    app.engine.status, app.engine.cache = status, ScriptedCache()
    with chatting(app.url) as chat:
        chat.act(**constrained(kind, source))
        receipt = chat.receipt("refused")
    assert reason in receipt["refused"]
    assert (receipt["field"], saved(app, chat.conversation)) == ("options.constraint", None)


def test_another_server_may_know_more_keywords_and_the_next_action_waits_for_the_check(app):
    app.engine.status = VLLM
    with chatting(app.url) as chat:
        chat.act(**constrained("json_schema", UNIQUE))
        chat.send("Hi")
        assert app.next_script().request.options.constraint.source == UNIQUE


def test_a_check_delays_neither_a_stop_nor_the_next_messages_clock(app, monkeypatch):
    is_checked = threading.Event()
    monkeypatch.setattr(SettingsChecker, "check", lambda *_: asyncio.to_thread(is_checked.wait, 30))
    with chatting(app.url) as chat:
        chat.send("First")
        first = chat.receipt("accepted")["accepted"]
        app.next_script()
        chat.act(**constrained("regex", "a+"))
        chat.send("Second")
        chat.act(action="stop", reply=first)
        assert chat.receipt("over")["over"] == first
        sent_ns = app.clock()
        app.clock.advance(300)
        is_checked.set()
        assert app.next_script().request.t0_ns == sent_ns


def test_what_waits_for_a_check_is_done_though_its_sender_leaves(app):
    with chatting(app.url) as chat:
        chat.act(**constrained("regex", "a+"))
        chat.send("Hi")
    assert app.next_script().request.options.constraint.source == "a+"


def test_a_check_that_takes_too_long_does_not_hold_up_the_save(app, monkeypatch):
    monkeypatch.setattr(settings_checker, "TIMEOUT_S", 0)
    with chatting(app.url) as chat:
        chat.change(**constrained("regex", "a+"))
    assert saved(app, chat.conversation).options.constraint.source == "a+"


def test_a_servers_tool_that_cannot_be_enforced_is_named(app):
    clock = ToolRegistry(None).tools["clock"]
    odd = replace(clock, server="far", tool=replace(clock.tool, parameters=json.loads(SLIP)))
    with pytest.raises(FieldError, match=r"of clock cannot be enforced, at #/properties/a: "):
        asyncio.run(
            SettingsChecker().check(ChatSettings(tools=("clock",)), {"clock": odd}, app.engine)
        )


def test_configure_replaces_all_unless_it_says_what_it_saw(app):
    with chatting(app.url) as chat:
        chat.change(action="configure", system="A", options={"top_k": 1}, tools=["clock", "x"])
        seen = {"tools": ["x"]}
        chat.change(action="configure", options={"seed": 2}, tools=["calculator"], before=seen)
        both = ChatSettings("A", SamplingParams(top_k=1, seed=2), ("clock", "calculator"))
        assert saved(app, chat.conversation) == both
        chat.change(action="configure", options={"seed": 3})
        assert saved(app, chat.conversation) == ChatSettings(options=SamplingParams(seed=3))


@pytest.mark.parametrize("order", [1, -1])
def test_of_a_required_call_and_the_last_tool_turned_off_the_later_stands(app, order):
    changes = [{"tools": ("clock",), "must_call": True}, {"tools": ()}][::order]
    with chatting(app.url) as chat:
        chat.change(action="configure", tools=["clock"])
        for change in changes:
            chat.change(action="configure", **change, before={"tools": ["clock"]})
        assert saved(app, chat.conversation) == ChatSettings(**changes[-1])


def settings_of(page, address):
    page.goto(address)
    button(page, "Settings").click()
    expect(page.get_by_role("dialog")).to_be_visible()
    return page.get_by_role("dialog")


def save(dialog):
    button(dialog, "Save").click()
    expect(dialog).to_be_hidden()


@pytest.mark.parametrize("second_chat", ["one", "two"])
def test_two_tabs_each_save_only_what_was_changed_in_them(browser, page, app, second_chat):
    for name in ("one", "two"):
        with chatting(app.url, name) as chat:
            chat.change(action="configure", options={"reuse": False, "stop": ["\r"]})
    with browser.new_page() as other:
        first = settings_of(page, f"{app.url}/c/one")
        second = settings_of(other, f"{app.url}/c/{second_chat}")
        for dialog, label, text, tool in (
            (first, "System prompt", "Be brief.", "clock"),
            (second, "Temperature", "0.5", "calculator"),
        ):
            dialog.get_by_label(label).fill(text)
            dialog.locator(f"[value={tool}]").check()
            dialog.get_by_label("Use these for new chats too").check()
            save(dialog)
    options = SamplingParams(temperature=0.5, reuse=False, stop=("\r",))
    both = ChatSettings("Be brief.", options, ("clock", "calculator"))
    assert History(app.database).default_setup() == both
    assert (saved(app, "one") == both) == (second_chat == "one")


def test_a_field_that_is_emptied_is_saved_as_empty(page, app):
    with chatting(app.url, "one") as chat:
        options = constrained("regex", "a")["options"] | {"top_k": 1, "prefill": "batched"}
        chat.change(action="configure", system="A", options=options, tools=["clock"])
    dialog = settings_of(page, f"{app.url}/c/one")
    for label in ("System prompt", "Top-k"):
        dialog.get_by_label(label).fill("")
    for label in ("Answer as", "Prefill"):
        dialog.get_by_label(label).select_option("")
    dialog.locator("[value=clock]").uncheck()
    save(dialog)
    assert saved(app, "one") == ChatSettings()


def test_each_problem_stands_beside_its_field_until_that_is_mended(page, app):
    dialog = settings_of(page, app.url)
    dialog.get_by_label("Answer as").select_option("json_schema")
    dialog.get_by_label("Begin each reply").check()
    for label, wrong, reason, right in (
        ("Stop strings", "x\n" * 17, "Stop strings may have at most 16 items, not 17.", ""),
        ("Stop strings", "x\n" + "y" * 201, "Item 2 of Stop strings may have at most 200 ", ""),
        ("Begin each reply", None, "no tool is on", None),
        ("Schema, grammar or regex", SLIP, "at #/properties/a: ", "{}"),
    ):
        dialog.get_by_label("Schema, grammar or regex").fill("{}")
        field = dialog.get_by_label(label)
        if wrong:
            field.fill(wrong)
        button(dialog, "Save").click()
        expect(dialog.get_by_role("alert")).to_contain_text(reason)
        expect(field).to_have_accessible_description(dialog.get_by_role("alert").inner_text())
        expect(field).to_be_focused()
        assert_usable(page)
        field.fill(right) if wrong else field.uncheck()
        expect(dialog.get_by_role("alert")).to_have_count(0)
    save(dialog)


def test_a_save_that_failed_offline_is_not_blamed_once_the_server_is_back(page, app):
    sockets = []

    def connect(socket):
        sockets.append(socket)
        socket.connect_to_server()

    page.route_web_socket("**", connect)
    dialog = settings_of(page, app.url)
    page.route(f"{app.url}/", lambda route: route.abort())
    sockets[0].close(code=1001)
    expect(page.locator("#offline")).to_contain_text("Offline")
    button(dialog, "Save").click()
    expect(page.locator("#dialog-notice")).to_contain_text("cannot be reached")
    page.unroute_all()
    expect(page.locator("#dialog-notice")).to_be_empty()


@pytest.mark.parametrize(
    ("title", "reason"),
    [("x" * 250, "Title may have at most 200 characters, not 250."), (" ", "The title is empty.")],
    ids=["long", "blank"],
)
def test_a_bad_title_is_refused_beside_its_field(page, app, opened, title, reason):
    exchange(page, app)
    page.locator("li:has([data-dialog$=rename])").hover()
    button(page, "Rename").click()
    page.get_by_label("Title", exact=True).fill(title)
    button(page, "Save").click()
    expect(page.get_by_label("Title", exact=True)).to_have_accessible_description(reason)
