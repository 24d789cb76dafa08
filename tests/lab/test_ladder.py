import asyncio
import random
import time
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import orjson
import pytest

from harness.fakes.clock import ManualClock
from harness.fakes.simulated_engine import Costs, SimulatedEngine
from splitsecond.engines.remote.engine import RemoteEngine
from splitsecond.lab.experiments.ladder import Ladder
from splitsecond.lab.experiments.ladder_costs import Legs, ttft_ms
from splitsecond.lab.results import as_json, report_of
from splitsecond.lab.runner import LabRunner
from splitsecond.launcher import running
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.settings import Remote
from tests.support.lab import UnsavedRunStore, finished, no_wait, run_experiment
from tests.support.upstream import DONE, delta, plain_reply, upstream, usage


def over_http(answer, clock, experiment):
    async def run_against(server):
        async with running(RemoteEngine(Remote(server.url), SamplingParams(), clock)) as engine:
            lab_runner = LabRunner(
                UnsavedRunStore(), None, clock, lambda: datetime.now(UTC), engine, sleep=no_wait
            )
            return await finished(lab_runner, experiment)

    with upstream() as server:
        server.answer = answer
        return asyncio.run(run_against(server))


def assert_recovered(results):
    for terms, key, truth in [
        (results, "fixed_ms", 243),
        (results, "per_token_ms", 0.77),
        (results["fits"]["server"], "fixed_ms", 21),
    ]:
        low, high = terms[f"{key}_interval"]
        assert terms[key] == pytest.approx(truth, rel=0.1)
        assert (high - low) / 2 <= 0.1 * truth


def test_it_recovers_a_servers_costs_past_a_first_byte_that_comes_at_once():
    clock = ManualClock()
    rng = random.Random(0)

    def answer(request):
        tokens = 20 + len(request["messages"][0]["content"].split())
        yield delta(role="assistant", content="")
        time.sleep(0.003)  # This lets the byte arrive before the clock moves.
        prefill_ms = (222 + 0.77 * tokens) * rng.gauss(1, 0.1)
        clock.advance(prefill_ms + 21 * rng.gauss(1, 0.1))
        yield from [delta(content="a")] * 8
        timings = {"cache_n": 0, "prompt_n": tokens, "prompt_ms": prefill_ms}
        yield from [delta("length"), usage(tokens, 8) | {"timings": timings}, DONE]

    assert_recovered(orjson.loads(as_json(over_http(answer, clock, Ladder()))))


def test_it_recovers_an_engines_costs_and_names_their_phases():
    run, [engine] = run_experiment(Ladder(), Costs(noise=0.1))
    results = report_of(run).results
    assert_recovered(results)
    phases = results["fixed_ms_by_phase"]
    assert phases == pytest.approx({"tokenize": 21, "prefill": 222}, rel=0.1)
    assert sum(phases.values()) == pytest.approx(results["fixed_ms"])
    assert results["cache_hits"] == 0

    samples = run.labelled()
    assert len({request.messages for request in engine.requests}) == len(engine.requests)
    assert all(0 <= s.metrics.prompt_tokens - s.label.setting < 10 for s in samples)
    assert {s.metrics.tokens for s in samples} == {8}
    orders = {tuple(s.label.setting for s in run.labelled(round=n)) for n in range(12)}
    assert len(orders) == 12
    assert [leg["size"] for leg in results["legs"] if not leg["is_fitted"]] == [64]


@pytest.mark.parametrize("drift", [0, 0.2])
def test_its_intervals_hold_the_truth_also_when_the_machine_drifts(drift):
    rng = random.Random(0)
    run, _ = run_experiment(Ladder(rounds=4))
    held = []
    for _ in range(150):
        slowdowns = [rng.gauss(1, drift) for _ in range(4)]

        def noisy(sample, slowdowns=slowdowns):
            ms = sample.metrics.ttft_ms * slowdowns[sample.label.round] * rng.gauss(1, 0.05)
            return replace(sample, metrics=replace(sample.metrics, ttft_ms=ms))

        line = Legs({n: list(map(noisy, run.labelled(setting=n))) for n in run.settings()}).fit(
            ttft_ms
        )
        held += [not line.term(0).excludes(243), not line.term(1).excludes(0.77)]
    assert sum(held) / len(held) >= 0.9


def test_noise_alone_seldom_rejects_a_line():
    def fits(seed):
        run, _ = run_experiment(
            Ladder(rounds=4), engine=partial(SimulatedEngine, costs=Costs(noise=0.1), seed=seed)
        )
        return report_of(run).results["line_fits"]

    assert sum(map(fits, range(20))) >= 18


def test_it_says_when_attention_bends_the_line():
    report = report_of(run_experiment(Ladder(rounds=4), Costs(noise=0.02, per_depth_ms=0.001))[0])
    assert report.results["line_fits"] is False
    assert report.results["fixed_ms"] < 200
    assert report.results["curve"]["fixed_ms"] == pytest.approx(243, rel=0.05)
    curve = report.results["curve"]
    assert sum(curve["fixed_ms_by_phase"].values()) == pytest.approx(curve["fixed_ms"])
    assert "A line does not fit" in report.findings[0]


def test_a_salted_prompt_that_hits_a_cache_is_counted_and_left_out():
    class OneSizeCached(SimulatedEngine):
        def reused_of(self, prompt):
            return len(prompt) - 1 if 500 < len(prompt) < 600 else 0

    report = report_of(run_experiment(Ladder(rounds=3), engine=OneSizeCached)[0])
    assert report.results["cache_hits"] == 3
    assert report.results["fixed_ms"] == pytest.approx(243)
    assert "3 of 45 salted prompts hit a cache" in report.findings[-1]


def test_repeated_prompts_measure_the_cache():
    report = report_of(run_experiment(Ladder(mode="repeat", rounds=2, sizes=(512, 1024)))[0])
    assert report.results["cache_hits"] == 4
    assert [leg["ttft_ms"] for leg in report.results["legs"]] == pytest.approx([243.77] * 2)


def test_a_slow_machine_gets_fewer_rounds_and_ends_in_time():
    run, _ = run_experiment(Ladder(), Costs(per_token_ms=7))
    assert {sample.label.round for sample in run.labelled()} == {0, 1, 2}
    assert run.took_s < 150


def test_a_small_context_drops_legs_or_refuses():
    run, _ = run_experiment(Ladder(rounds=2), context=600)
    assert "too small for the legs of 1,024, 2,048" in report_of(run).findings[-1]
    run, _ = run_experiment(Ladder(), context=200)
    assert (run.state, run.samples) == ("failed", [])
    assert "three sizes" in run.error


def test_what_a_server_does_not_report_is_unknown():
    clock = ManualClock()

    def answer(request):
        tokens = 20 + len(request["messages"][0]["content"].split())
        clock.advance(100 + tokens)
        return [delta(content="a"), delta("stop"), usage(tokens, 1), DONE]

    results = report_of(over_http(answer, clock, Ladder(rounds=2))).results
    assert results["fixed_ms"] == pytest.approx(100)
    assert (results["fits"]["prefill"], results["fits"]["server"], results["cache_hits"]) == (
        None,
    ) * 3
    assert "does not count" in over_http([*plain_reply("a")[:-2], DONE], clock, Ladder()).error
