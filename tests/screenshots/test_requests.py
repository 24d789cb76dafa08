"""The Requests page, with a cache miss explained and a request that is still being read."""

from datetime import datetime

from playwright.sync_api import expect

from splitsecond.web.api import routes
from tests.request_log.logged import rendered, round_events
from tests.support.api import calling
from tests.support.events import prefilled, started
from tests.support.scripted_app import scripted_app

RULES = "Read a file before you change it. Run the tests after each change. " * 30


def asking(time):
    system = {"role": "system", "content": f"The time is {time}. {RULES}"}
    return [system, {"role": "user", "content": "Why does the build fail?"}]


def test_requests(page, matches, monkeypatch):
    monkeypatch.setattr(routes, "new_id", lambda: "example")
    with scripted_app(calendar=datetime(2026, 3, 2, 10, 2).astimezone) as app:
        for time, reused in (("10:01", 0), ("10:02", 4)):
            with calling(app, messages=asking(time), metadata={"a": "b"}) as (script, line):
                script.play(*round_events(rendered(script.request), reused, "A test fails."))
                line.recv(100)
        with calling(app) as (script, _):
            script.play(
                started(0, 2400, 400), prefilled(2000, 200, 2000), prefilled(4000, 200, 2000)
            )
            page.goto(f"{app.url}/requests")
            expect(page.locator("progress")).to_be_visible()
            page.locator("[data-request]").nth(1).click()
            expect(page.locator("ins")).to_be_visible()
            page.mouse.move(0, 0)
            matches("requests")
