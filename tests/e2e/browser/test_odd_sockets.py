"""A socket that is turned away, a frame that is too large, and characters that are no text."""

from playwright.sync_api import expect

from harness.browser import message_box
from splitsecond.web.server import MAX_FRAME_BYTES
from tests.support.pages import button, texts

# A box takes seconds to lay out this much, so the message goes straight to the outbox.
ASK_FOR_LONG = """async (length) => {
  const { ask } = await import(document.querySelector("[href$='/outbox.js']").href);
  ask({ action: "send", message: "a".repeat(length), attachments: [] }, 0);
}"""


def test_the_page_says_why_and_goes_on(page, app, monkeypatch):
    offline = page.locator("#offline")
    with monkeypatch.context() as full:
        full.setattr("splitsecond.web.sockets.MAX_SOCKETS", 0)
        page.goto(app.url)
        expect(offline).to_contain_text("pages open, which is its limit. Trying again…")
    expect(offline).to_be_empty(timeout=30_000)

    with page.expect_websocket():
        page.evaluate(ASK_FOR_LONG, MAX_FRAME_BYTES)
    assert f"limit of {MAX_FRAME_BYTES // 2**20} MB" in page.locator("#notice").text_content()
    expect(offline).to_be_empty()

    message_box(page).evaluate(r"(box) => (box.value = 'a\0b \ud83d')")
    message_box(page).press("Enter")
    script = app.next_script()
    assert script.contents == ["a\0b \ufffd"]
    script.answer("c\0d")
    expect(button(page, "Send")).to_be_visible()
    expect(message_box(page)).to_have_value("")
    expect(texts(page)).to_have_text(["ab \ufffd", "c\ufffdd"])
    page.reload()
    expect(texts(page)).to_have_text(["ab \ufffd", "c\ufffdd"])
