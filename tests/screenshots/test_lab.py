"""The lab's pages are drawn for seeded runs on a simulated engine."""

from dataclasses import replace
from datetime import datetime

from harness.fakes.simulated_engine import Costs
from splitsecond.lab.experiments.arms import Arms
from splitsecond.lab.experiments.ladder import Ladder
from splitsecond.lab.run_store import RunStore
from splitsecond.protocol.model import Hardware
from tests.support.lab import run_experiment


def keep(app, plan):
    """Save a run whose date, hardware and versions look the same everywhere. Return its URL."""
    run = replace(
        run_experiment(plan, Costs(noise=0.05))[0],
        id=plan.name,
        started_at=datetime(2026, 12, 26, 12).astimezone(),
        hardware=Hardware("Linux", "Some CPU", 2, 2**33),
        versions={"splitsecond": "1"},
    )
    RunStore(app.folder / "lab").save(run)
    return f"{app.url}/lab/runs/{run.id}"


def test_the_experiments(page, app, matches):
    keep(app, Ladder(rounds=4))
    page.goto(f"{app.url}/lab")
    matches("lab")


def test_a_ladder(page, app, matches):
    page.goto(keep(app, Ladder(rounds=4)))
    matches("lab-ladder")


def test_arms(page, app, matches):
    page.goto(keep(app, Arms(arm=("threads=1", "top_k=5", "model=gone.gguf"))))
    matches("lab-arms")
