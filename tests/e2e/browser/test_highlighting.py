"""The highlighting of long code, in Chromium."""

from playwright.sync_api import expect

from harness.client import chatting
from tests.support.events import emission, finished, started
from tests.support.pages import begin
from tests.support.views import CODE, LINES


def test_an_opened_chat_gets_all_of_its_code_highlighted(page, app):
    with chatting(app.url, "c") as chat:
        app.exchange(chat, "Hi", f"```python\n{CODE}```\n> ```python\n> def f(): ...")
    page.goto(f"{app.url}/c/c")
    expect(page.locator("code .keyword")).to_have_count(len(LINES) + 1, timeout=30_000)
    assert page.locator(".code code").first.text_content() == CODE


def test_streamed_code_keeps_its_colours_and_its_selection_at_the_end(page, app):
    held = []
    page.route("**/parts/highlight", lambda route: held.append(route))
    page.goto(app.url)
    reply, script = begin(page, app)
    keywords = reply.locator("code .keyword")
    script.play(started(0), emission(1, "```python\n"))
    expect(reply.locator(".code")).to_be_visible()
    for first in range(0, len(LINES), 100):
        script.play(emission(1000 + 10 * first, "".join(LINES[first : first + 100])))
        expect(keywords).to_have_count(first + 100)
    keywords.last.dblclick()
    with page.expect_request("**/parts/highlight"):
        script.play(finished(10_000))
    expect(reply).to_have_attribute("data-state", "done")
    assert keywords.count() == len(LINES)
    held[0].continue_()
    expect(reply.locator("[data-highlight]")).to_have_count(0, timeout=30_000)
    assert keywords.count() == len(LINES)
    assert page.evaluate("getSelection().toString()") == "if"
