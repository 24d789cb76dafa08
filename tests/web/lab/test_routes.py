import csv
import io
import re
import shutil
from pathlib import Path
from urllib.parse import urlencode

import orjson
import pytest

from harness.client import chatting, get, post
from harness.fakes.scripted_engine import ScriptedCache
from harness.server import wait_for
from splitsecond.lab.experiments.ladder import Ladder
from splitsecond.lab.run_store import RunStore
from tests.support.formats import projected
from tests.support.lab import run_experiment, saved_run


@pytest.mark.parametrize(
    ("name", "choice", "typed", "reason"),
    [
        ("ladder", "sizes", "64, 1,024", "these are 64; 1024"),
        ("ladder", "sizes", "128, 9,000, 10,000", "that the context holds"),
        ("depth", "depths", "9000", "needs a context of"),
        ("load", "prompt_tokens", "9,000", "needs a context of"),
        ("prefill", "prompt_tokens", "9000", "needs a context of"),
        ("arms", "prompt_tokens", "9000", "needs a context of"),
        ("agent", "protocols", "chat, grpc", "is none of chat"),
    ],
)
def test_an_impossible_choice_is_refused_on_the_form(lab, name, choice, typed, reason):
    answer = post(f"{lab.url}/lab", urlencode({"lab": name, choice: typed}).encode())
    assert answer.status_code == 400
    assert reason in answer.text
    assert f'name="{choice}" value="{typed}"' in answer.text
    assert not (lab.folder / "lab").exists()


def test_a_failed_run_leads_back_to_its_choices(lab):
    run, _ = run_experiment(Ladder(rounds=2, sizes=(128, 256, 1024)))
    run.state, run.error = "failed", "It crashed."
    RunStore(lab.folder / "lab").save(run)
    assert f'href="/lab?like={run.id}"' in get(f"{lab.url}/lab/runs/{run.id}").text
    assert 'value="128, 256, 1024"' in get(f"{lab.url}/lab?like={run.id}").text


def test_the_csv_has_every_sample_and_no_formula(lab):
    run = saved_run(lab)
    path = lab.folder / "lab" / f"{run.id}.json"
    path.write_text(path.read_text("utf-8").replace('"role":"ruler"', '"role":"=1+1"'), "utf-8")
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
    path.write_text(re.sub(r'"setting":(\d+)', r'"setting":"\1"', path.read_text("utf-8")), "utf-8")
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
