"""The lab's page in Chromium, over a simulated engine."""

import threading
from datetime import timedelta

from playwright.sync_api import expect

from harness.client import get, post
from splitsecond.lab.run_store import RunStore
from tests.support.lab import saved_run
from tests.support.pages import assert_usable, button


def test_a_run_is_drawn_as_it_goes_outlives_its_page_and_can_be_stopped(page, lab):
    lab.engine.gate = threading.Semaphore(12)
    page.goto(f"{lab.url}/lab")
    assert_usable(page)
    button(page, "Run ladder").click()
    dots = page.locator(".whole circle")
    expect(dots.first).to_be_attached()
    assert "under way" in post(f"{lab.url}/lab", b"lab=depth").text
    page.reload()
    lab.engine.gate.release(14)
    expect(dots.nth(15)).to_be_attached(timeout=20_000)
    button(page, "Stop").click()
    expect(page.locator("#run-state")).to_contain_text("stopped")
    assert dots.count() > 15
    assert get(f"{page.url}.json").json()["state"] == "stopped"
    assert "splitsecond_requests_total{" not in get(f"{lab.url}/metrics").text


def test_a_bad_choice_keeps_what_was_typed(page, lab):
    page.goto(f"{lab.url}/lab")
    page.get_by_label("Arms, one on each line").fill("<b>=1")
    button(page, "Run arms").click()
    problem = page.get_by_role("form", name="Arms").get_by_role("alert")
    expect(problem).to_contain_text('"<b>" is none of')
    expect(problem).to_be_in_viewport()
    expect(page.get_by_label("Arms, one on each line")).to_have_value("<b>=1")


def test_two_runs_are_compared_and_one_is_deleted(page, lab):
    saved_run(lab)
    later = saved_run(lab, per_token_ms=2)
    later.started_at += timedelta(hours=1)
    RunStore(lab.folder / "lab").save(later)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{lab.url}/lab")
    assert_usable(page)
    for box in page.get_by_role("checkbox").all():
        box.check()
    button(page, "Compare the two that are ticked").click()
    row = page.get_by_role("row", name="First token at 2,048 tokens")
    expect(row.get_by_role("cell").last).to_have_text("slower")
    expect(page.get_by_role("row", name="The line's cost per token")).to_contain_text("0.7")
    assert_usable(page)
    page.get_by_role("link", name="ladder").first.click()
    page.wait_for_load_state()
    assert_usable(page)
    page.get_by_text("Delete", exact=True).click()
    button(page, "Delete this run for good").click()
    expect(page.get_by_role("checkbox")).to_have_count(1)


def test_the_report_needs_nothing_but_itself(page, lab, tmp_path):
    report = tmp_path / "report.html"
    report.write_bytes(get(f"{lab.url}/lab/runs/{saved_run(lab).id}.html").content)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(report.as_uri())
    expect(page.locator(".whole circle")).to_have_count(45)
    expect(page.locator(".prefill circle").first).to_have_css("fill", "rgb(217, 119, 6)")
    assert asked == [report.as_uri()]
