"""Constraints, tools, pictures and probabilities in Chromium, over a scripted engine."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from harness.browser import message_box
from harness.fakes.engine import MODEL
from harness.pictures import circle_png
from splitsecond.protocol.sampling_params import ANY_OBJECT, Constraint, SamplingParams
from splitsecond.protocol.status import Ready
from tests.support.events import emission, finished, started, weighed
from tests.support.pages import assert_usable, begin, button, exchange, texts
from tests.support.scripted_app import app_with_mcp
from tests.support.tools import calling


def configure(page, change):
    button(page, "Settings").click()
    change(page.get_by_role("dialog"))
    assert_usable(page)
    button(page, "Save").click()
    expect(page.get_by_role("dialog")).to_be_hidden()


def test_a_constraint_reaches_the_engine_and_comes_back_as_typed(page, app, opened):
    typed = "\n</textarea>[a-z]+"

    def constrain(dialog):
        dialog.get_by_label("Answer as").select_option("regex")
        dialog.get_by_label("Schema, grammar or regex").fill(typed)

    configure(page, constrain)
    assert exchange(page, app)[1].request.options.constraint == Constraint("regex", typed)
    button(page, "Settings").click()
    expect(page.get_by_label("Schema, grammar or regex")).to_have_value(typed)


def test_a_constrained_answer_is_shown_as_it_is(page, app, opened):
    reply, script = begin(page, app)
    begun = replace(started(0), options=SamplingParams(constraint=ANY_OBJECT))
    pieces = ['{"a": "__init__', ' *b* C:\\\\d"}']
    script.play(begun, emission(10, pieces[0]))
    expect(reply.locator("[data-text] pre")).to_have_text(pieces[0])
    script.play(emission(200, pieces[1]))
    expect(reply.locator("[data-text] pre")).to_have_text("".join(pieces))
    script.play(finished(210))
    expect(reply).to_have_attribute("data-state", "done")
    expect(reply.locator("[data-text] pre")).to_have_text("".join(pieces))


def test_text_and_calls_keep_their_order(page, app, opened):
    configure(page, lambda dialog: dialog.get_by_label("calculator").check())
    reply, script = begin(page, app)
    for words, sum_ in (("First.", "1 + 1"), ("Next.", "2 + 2")):
        begun, *call = calling("calculator", f'{{"expression": "{sum_}"}}')
        script.play(begun, emission(10, words), *call)
        script = app.next_script()
    script.play(started(0), emission(900, "Do"))
    parts = reply.locator(".prose, .result")
    expect(parts).to_have_text(["First.", "2", "Next.", "4", "Do"])
    script.play(emission(910, "ne."), finished(920))
    expect(parts).to_have_text(["First.", "2", "Next.", "4", "Done."])
    expect(reply.locator(".note")).to_contain_text("later rounds waited 910 ms")


def test_the_wait_after_continue_is_among_the_later_rounds_waits(page, app, opened):
    reply, _ = exchange(page, app, finish="length")
    button(page, "Continue").click()
    app.next_script().play(started(0), emission(700, " there"), finished(710))
    expect(reply.locator(".note")).to_contain_text("Later rounds waited 700 ms")


def test_a_servers_call_is_approved_trusted_and_distrusted(page, tmp_path):
    with app_with_mcp(tmp_path) as app:
        page.goto(app.url)
        configure(page, lambda dialog: dialog.get_by_label("demo__echo").check())
        reply, script = begin(page, app)
        script.play(*calling("demo__echo", '{"text": "<b>once</b>"}'))
        expect(page.locator("#announcer")).to_contain_text("waiting for your approval")
        assert_usable(page)
        page.reload()
        button(page, "Always allow this tool").click()
        app.next_script().play(*calling("demo__echo", '{"text": "twice"}'))
        app.next_script().answer("Done")
        expect(reply.locator(".result")).to_have_text(["<b>once</b>", "twice"])
        expect(reply).to_have_attribute("data-state", "done")

        configure(page, lambda dialog: dialog.get_by_label("without asking").uncheck())
        reply, script = begin(page, app)
        script.play(*calling("demo__echo", '{"text": "thrice"}'))
        button(page, "Deny").click()
        app.next_script().play(*calling("demo__echo", '{"text": "please"}'))
        expect(button(page, "Deny")).to_be_visible()
        button(page, "Stop").click()
        expect(reply.locator(".call > p")).to_contain_text(["not allowed", "not run"])


@pytest.mark.parametrize("way", ["paste", "drop"])
def test_a_picture_is_sent_shown_and_kept_through_an_edit(page, app, way):
    app.engine.status = Ready(replace(MODEL, sees_pictures=True))
    page.goto(app.url)
    message_box(page).evaluate(
        """(box, [way, bytes]) => {
            const data = new DataTransfer();
            data.items.add(new File([new Uint8Array(bytes)], "a.png", { type: "image/png" }));
            const init = { dataTransfer: data, clipboardData: data, bubbles: true };
            box.dispatchEvent(new (way === "drop" ? DragEvent : ClipboardEvent)(way, init));
        }""",
        [way, list(circle_png())],
    )
    expect(page.locator("#chips")).to_contain_text("a.png 400 × 200")
    [sent] = exchange(page, app, "What?")[1].request.messages
    assert len(sent.pictures) == 1
    page.reload()
    expect(page.get_by_alt_text("a.png")).to_have_js_property("naturalWidth", 400)
    assert_usable(page)
    button(page, "Edit").click()
    message_box(page).press("Enter")
    assert app.next_script().request.messages == (sent,)


def test_a_text_only_model_refuses_a_picture_before_it_is_sent(page, app, opened):
    page.locator("#files").set_input_files(
        {"name": "a.png", "mimeType": "", "buffer": circle_png()}
    )
    expect(page.get_by_role("alert")).to_contain_text("a.png is a picture.")
    expect(page.locator("#chips li")).to_have_count(0)


def test_a_reply_is_weighed_and_branched_from_an_alternative(page, app, opened):
    exchange(page, app)
    button(page, "Details").click()
    button(page, "Regenerate with probabilities").click()
    script = app.next_script()
    assert script.request.options.alternatives == 5
    tokens = [weighed(10, {"It": 0.95}), weighed(20, {" is": 0.25, " <b>was": 0.7})]
    script.play(started(0), *tokens, finished(30))
    expect(page.locator(".tokens > span")).to_have_class(["sure", "unsure"])
    page.locator(".tokens > span").first.click()
    expect(page.locator(".alternatives caption")).to_contain_text("Token 1 of 2")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".alternatives tr")).to_contain_text(["70", "25"])
    assert_usable(page)
    page.get_by_role("button", name="Branch from").click()
    script = app.next_script()
    assert script.request.assistant_prefix == "It <b>was"
    script.answer(" so")
    expect(texts(page)).to_have_text(["Hi", "It <b>was so"])
