import csv
import io
import re
import shutil
import threading
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlencode

import orjson
import pytest
from playwright.sync_api import expect

from harness.client import chatting, get, post
from harness.fakes.simulated_engine import Costs, SimulatedEngine, conducted
from harness.server import wait_for
from splitsecond.lab.experiments.ladder import Ladder
from splitsecond.lab.run_store import RunStore
from tests.support.access import assert_usable
from tests.support.events import ManualClock
from tests.support.formats import projected
from tests.support.pages import button
from tests.support.scripted_app import ScriptedCache, scripted_app


@pytest.fixture
def lab():
    clock = ManualClock()
    with scripted_app(engine=SimulatedEngine(clock, Costs(noise=0.05)), clock=clock) as app:
        yield app


def saved_run(app, **costs):
    return conducted(
        Ladder(rounds=3), Costs(noise=0.05, **costs), run_store=RunStore(app.folder / "lab")
    )[0]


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


@pytest.mark.parametrize(
    ("name", "choice", "typed", "reason"),
    [
        ("ladder", "sizes", "64, 1,024", "these are 64; 1024"),
        ("ladder", "sizes", "128, 9,000, 10,000", "that the context holds"),
        ("depth", "depths", "9000", "needs a context of"),
        ("load", "prompt_tokens", "9,000", "needs a context of"),
        ("prefill", "prompt_tokens", "9000", "needs a context of"),
        ("arms", "prompt_tokens", "9000", "needs a context of"),
    ],
)
def test_an_impossible_choice_is_refused_on_the_form(lab, name, choice, typed, reason):
    answer = post(f"{lab.url}/lab", urlencode({"lab": name, choice: typed}).encode())
    assert answer.status_code == 400
    assert reason in answer.text
    assert f'name="{choice}" value="{typed}"' in answer.text
    assert not (lab.folder / "lab").exists()


def test_a_failed_run_leads_back_to_its_choices(lab):
    run, _ = conducted(Ladder(rounds=2, sizes=(128, 256, 1024)))
    run.state, run.error = "failed", "It crashed."
    RunStore(lab.folder / "lab").save(run)
    assert f'href="/lab?like={run.id}"' in get(f"{lab.url}/lab/runs/{run.id}").text
    assert 'value="128, 256, 1024"' in get(f"{lab.url}/lab?like={run.id}").text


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


def test_the_csv_has_every_sample_and_no_formula(lab):
    run = saved_run(lab)
    path = lab.folder / "lab" / f"{run.id}.json"
    path.write_text(path.read_text().replace('"role":"ruler"', '"role":"=1+1"'))
    text = get(f"{lab.url}/lab/runs/{run.id}.csv").content.decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [float(row["ttft_ms"]) for row in rows] == [
        round(s.metrics.ttft_ms, 3) for s in run.samples
    ]
    assert rows[0]["role"] == "'=1+1"


def test_sizes_that_another_program_put_in_quotes_give_the_same_fit(lab):
    run = saved_run(lab)
    path, address = lab.folder / "lab" / f"{run.id}.json", f"{lab.url}/lab/runs/{run.id}.json"
    before = get(address).json()
    path.write_text(re.sub(r'"setting":(\d+)', r'"setting":"\1"', path.read_text()))
    assert get(address).json() == before


def test_a_file_that_cannot_be_opened_is_named_and_hides_no_other(lab):
    run, folder = saved_run(lab), lab.folder / "lab"
    whole = (folder / f"{run.id}.json").read_bytes()
    (folder / "cut.json").write_bytes(whole[:500])
    (folder / "newer.json").write_bytes(whole.replace(b'"version":1', b'"version":2'))
    (folder / "other.json").write_bytes(b"{}")
    html = get(f"{lab.url}/lab").text
    for expected in (f"/lab/runs/{run.id}", "cut.json is not JSON", "from a newer", "not a run"):
        assert expected in html


@pytest.mark.parametrize(
    "path",
    sorted(Path(__file__).parents[2].glob("formats/lab/*/*.json")),
    ids=lambda p: f"{p.parent.name}-{p.stem}",
)
def test_a_released_run_opens_whole(lab, path):
    (lab.folder / "lab").mkdir()
    shutil.copy(path, lab.folder / "lab")
    then, now = orjson.loads(path.read_bytes()), get(f"{lab.url}/lab/runs/{path.stem}.json").json()
    for key in ("plan", "hardware", "versions", "subjects", "samples"):
        assert projected(now[key], then[key]) == then[key]
    assert "<table>" in get(f"{lab.url}/lab/runs/{path.stem}").text


def test_a_run_stops_a_draft_that_is_being_read_ahead(app):
    cache = app.engine.cache = ScriptedCache()
    with chatting(app.url, "c") as chat:
        chat.act(action="draft", message="A long paste")
        wait_for(lambda: cache.read_ahead_requests)
        post(f"{app.url}/lab", b"lab=load")
        assert cache.dropped == ["c"]
