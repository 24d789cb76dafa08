import dataclasses
import random

import pytest

from harness.fakes.simulated_engine import Costs
from splitsecond.errors import PlainError
from splitsecond.lab.experiments import EXPERIMENTS
from splitsecond.lab.experiments.arms import AGAIN, DEFAULT, Arms
from splitsecond.lab.experiments.depth import Depth
from splitsecond.lab.experiments.load import Load
from splitsecond.lab.experiments.prefill import Prefill
from splitsecond.lab.results import as_json, circumstances, report_of
from splitsecond.lab.run_store import RunStore
from splitsecond.web.lab.views import standalone_report
from splitsecond.web.templating import Templates
from tests.support.lab import altered, run_experiment

URL = "http://127.0.0.1:9"


def test_arms_are_interleaved_and_judged_and_one_that_cannot_start_is_recorded():
    experiment = Arms.of({"arm": "--threads = 1\ntop-k=5\n\nmodel=gone.gguf\nquant=q4_0"})
    run, engines = run_experiment(experiment, Costs(noise=0.05))
    report = report_of(run)
    arms = report.results["arms"]
    slower = arms["threads=1"]["tokens_per_second"]
    assert (slower["ratio"], slower["verdict"]) == (pytest.approx(0.5, rel=0.05), "slower")
    assert {figure["verdict"] for figure in arms["top_k=5"].values()} == {"within noise"}
    assert "model=gone.gguf could not start: There is no gone.gguf." in report.findings
    assert "still Q8_0" in run.not_started["quant=q4_0"]
    rounds = [
        tuple(s.label.series for s in run.labelled(round=n)) for n in range(experiment.rounds)
    ]
    assert {frozenset(r) for r in rounds} == {frozenset([DEFAULT, AGAIN, "threads=1", "top_k=5"])}
    assert len(set(rounds)) > 5
    assert len(engines) == 4  # The second default has a process of its own too.


def test_arms_of_which_none_can_start_say_why_and_keep_nothing(tmp_path):
    experiment = Arms.of({"arm": ["model=gone.gguf", "quant=q4_0"]})
    run, _ = run_experiment(experiment, run_store=RunStore(tmp_path))
    assert "model=gone.gguf: There is no gone.gguf." in run.error
    assert "quant=q4_0: The model is still Q8_0" in run.error
    assert (run.samples, list(tmp_path.iterdir())) == ([], [])


def test_a_folder_that_cannot_be_written_fails_a_run_before_it_measures(tmp_path):
    (tmp_path / "lab").touch()
    run, _ = run_experiment(Load(), run_store=RunStore(tmp_path / "lab"))
    assert "Cannot keep the run" in run.error
    assert run.labelled() == []


@pytest.mark.parametrize(
    ("marks", "finding", "left_out"),
    [
        ({"suspended_ms": 15_000}, "suspended, so this leaves out 1 sample.", 1),
        ({"phases_ms": {"suspended": 15_000}}, "suspended, so this leaves out 1 sample.", 1),
        ({"set_aside_ms": 900}, "include the pauses of 1 sample,", 0),
        ({"is_buffered": True, "rate_is_approximate": True}, "arrived in blocks", 0),
    ],
)
@pytest.mark.parametrize("experiment", [Arms(rounds=2), Load(), Depth(rounds=2), Prefill(rounds=2)])
def test_a_disturbed_sample_is_named_and_a_suspended_one_is_left_out(
    experiment, marks, finding, left_out
):
    run, _ = run_experiment(experiment)
    count, last = len(run.labelled()), run.samples[-1]
    run.samples[-1] = dataclasses.replace(last, metrics=dataclasses.replace(last.metrics, **marks))
    assert finding in " ".join(report_of(run).findings)
    assert len(run.labelled()) == count - left_out


def test_a_run_names_each_engines_draft_model():
    run, _ = run_experiment(Arms(rounds=2))
    default = run.subjects[0]
    drafting = dataclasses.replace(default.model, draft_model="Small")
    run.subjects[0] = dataclasses.replace(default, model=drafting)
    facts = circumstances(run)
    assert "draft model Small" in facts["Default"]
    assert "draft model" not in facts["Threads=1"]


def verdicts(factor, trials):
    """Yield the verdicts of runs with 10% noise, in which the arm takes `factor` times as long."""
    rng = random.Random(0)
    experiment = Arms(arm=("top_k=5",))
    run, _ = run_experiment(experiment)

    def noisy(sample):
        slower = factor if sample.label.series == "top_k=5" else 1
        metrics = dataclasses.replace(
            sample.metrics,
            ttft_ms=300 * slower * rng.gauss(1, 0.1),
            tokens_per_second=100 / slower * rng.gauss(1, 0.1),
        )
        return dataclasses.replace(sample, metrics=metrics)

    for _ in range(trials):
        trial = dataclasses.replace(run, samples=list(map(noisy, run.labelled())))
        yield [
            figure["verdict"]
            for figure in experiment.report(trial).results["arms"]["top_k=5"].values()
        ]


@pytest.mark.slow
def test_identical_arms_are_seldom_called_different():
    mistakes = sum(outcomes != ["within noise"] * 2 for outcomes in verdicts(1, 400))
    assert mistakes / 400 <= 0.05


def test_a_true_tenth_is_mostly_found():
    found = [outcomes.count("slower") for outcomes in verdicts(1.1, 200)]
    assert sum(found) / 400 >= 0.8


def test_prefill_gives_each_gain_and_counts_texts_that_differ():
    run, _ = run_experiment(Prefill(rounds=3, chunks=(8, 128)), Costs(prefill_ms=0, per_token_ms=2))
    ways = report_of(run).results["ways"]
    assert ways["autoregressive"]["prefill_tokens_per_second"] == pytest.approx(100)
    assert ways["batched, 128"]["gain"] == pytest.approx(5)
    assert [ways[f"batched, {n}"]["same_texts"] for n in (8, 128)] == [0, 3]


def test_depth_times_only_the_tokens_at_that_depth():
    costs = Costs(prefill_ms=0, per_token_ms=1, per_depth_ms=0.001)
    depths = report_of(run_experiment(Depth(rounds=2), costs)[0]).results["depths"]
    for found in depths:
        middle = found["depth"] + 64
        assert found["prefill_tokens_per_second"] == pytest.approx(
            1000 / (1 + middle / 1000), rel=0.02
        )
        assert found["tokens_per_second"] == pytest.approx(1000 / (10 + middle / 1000), rel=0.02)
    assert [found["depth"] for found in depths] == [0, 256, 512, 1024, 2048]


def test_load_shows_the_queue_in_the_first_token_and_no_gain_in_the_total():
    experiment = Load(users=3, reply_tokens=11, ttft_limit=350)
    costs = Costs(server_ms=0, prefill_ms=100, per_token_ms=0)
    report = report_of(run_experiment(experiment, costs)[0])
    levels = {
        key: [level[key] for level in report.results["levels"]]
        for key in report.results["levels"][0]
    }
    assert levels["users"] == [1, 2, 3]
    assert levels["ttft_p50_ms"] == pytest.approx([100, 300, 500])
    assert levels["gap_p95_ms"] == pytest.approx([10] * 3)
    assert levels["tokens_per_second"] == pytest.approx([55] * 3)
    assert levels["within_limits"] == pytest.approx([1, 1, 2 / 15])
    assert "first missed with 3 users" in report.findings[0]


def test_a_depth_whose_prompt_was_cut_is_left_out_and_said():
    run, _ = run_experiment(Depth(rounds=2, depths=(0, 2048)))
    report = report_of(altered(run, lambda label: label.setting == 2048, prompt_tokens=512))
    assert report.results["depths"][1]["tokens_per_second"] is None
    assert report.findings == ["The server cut the prompts short from 2,048 deep."]


@pytest.mark.parametrize("name", EXPERIMENTS)
@pytest.mark.slow
def test_a_run_can_be_shown_at_any_point_and_gives_no_early_verdict(name):
    choices = {"url": URL, "pairs": 2} if name == "versus" else {"rounds": 2}
    costs = Costs(noise=0.05)
    run, _ = run_experiment(EXPERIMENTS[name].of(choices), costs, theirs=costs)
    assert run.state == "done"
    templates, samples = Templates(is_starter_model=False), run.samples
    for count in range(0, len(samples), 1 + len(samples) // 25):
        partial = dataclasses.replace(run, samples=samples[:count], state="stopped")
        assert b'"verdict":"' not in as_json(partial)
        assert b'"line_fits":true' not in as_json(partial)
        assert "None" not in standalone_report(templates, partial)


@pytest.mark.parametrize(
    ("name", "choices", "reason"),
    [
        ("ladder", {"users": "4"}, 'takes no "users"'),
        ("ladder", {"sizes": "128, many"}, 'sizes: it must be a whole number, not "many"'),
        ("arms", {"arm": ["thread=1"]}, '"thread" is none of model'),
        ("arms", {"arm": ["threads=0"]}, "threads: it must be at least 1, not"),
        ("arms", {"arm": ["threads"]}, "as NAME=VALUE"),
        ("arms", {"arm": ["top_k=1", "top-k=1"]}, "twice"),
        ("agent", {"protocols": "chat, grpc"}, '"grpc" is none of chat'),
        ("agent", {"url": "http://me:secret@host"}, "url: Give the server's address without"),
        ("versus", {}, "needs a url"),
        ("versus", {"url": "my server"}, "in this form"),
        ("versus", {"url": "http://me:secret@host"}, "without a password"),
        ("versus", {"url": URL, "pairs": "3"}, "multiple of 2"),
        ("versus", {"url": URL, "workloads": "fast"}, '"fast" is none of fresh'),
    ],
)
def test_a_bad_choice_is_refused_with_its_cause(name, choices, reason):
    with pytest.raises(PlainError, match=reason):
        EXPERIMENTS[name].of(choices)
