import re
from dataclasses import replace

import pytest

from harness.fakes.simulated_engine import Costs, SimulatedEngine
from splitsecond.lab.experiments.agent import Agent
from splitsecond.lab.experiments.agent_script import SIDE
from splitsecond.lab.results import report_of
from splitsecond.lab.run import MEASURED
from splitsecond.protocol.events import Finished
from splitsecond.protocol.request import RoutedRequest
from tests.support.lab import altered, run_experiment

URL = "http://127.0.0.1:9"
COSTS = Costs()


def agent(theirs=None, **choices):
    choices = {"url": theirs and URL, "system_tokens": 300, "rounds": 3} | choices
    return run_experiment(Agent(**choices), theirs=theirs)


def routed(engine):
    return [request for request in engine.requests if isinstance(request, RoutedRequest)]


def results(run, protocol="chat"):
    return report_of(run).results["protocols"][protocol]


def test_the_defaults_fit_the_starter_model_and_need_no_other_server():
    run, [ours] = run_experiment(Agent(billing="none", sessions=1))
    report = report_of(run)
    assert "Our server reused at least 95% in every round: chat, messages, responses." in (
        report.findings
    )
    assert [len(table.header) for table in report.tables[1:]] == [2, 2]
    roles = [sample.label.role for sample in run.samples if sample.label.setting == "chat"]
    assert roles[2:-1] == [SIDE, MEASURED] * 10
    routes = {request.route for request in routed(ours)}
    assert routes == {"/v1/chat/completions", "/v1/messages", "/v1/responses"}


def test_both_servers_get_the_same_texts_in_turns_and_the_ratio_is_of_total_waits():
    slower = replace(COSTS, server_ms=42, prefill_ms=444, per_token_ms=1.54)
    run, (theirs, ours) = agent(slower, sessions=4, protocols=("chat",))
    sent = [[(r.messages, r.tools) for r in routed(e)] for e in (ours, theirs)]
    assert sent[0] == sent[1]
    assert [run.labelled(round=n)[0].label.series for n in range(4)] == ["ours", "theirs"] * 2
    found = results(run)
    assert (found["ratio"], found["verdict"]) == (pytest.approx(0.5, rel=0.01), "faster")
    expected_ms = 7 * (21 + 222) + 0.77 * found["ours"]["read_tokens"]
    assert found["ours"]["wait_ms"] == pytest.approx(expected_ms, rel=0.01)


def test_the_block_changes_as_claude_codes_does_and_only_where_it_is_sent():
    _, [ours] = agent(sessions=1)
    blocks = [
        (request, re.match(r"x-anthropic-billing-header: (.+) cch=(\w{5});$", first.content))
        for request in ours.requests
        if (first := request.messages[0]).content.startswith("x-")
    ]
    assert {request.route for request, _ in blocks} == {"/v1/messages"}
    assert len({block[2] for _, block in blocks}) == len(blocks) == 8
    *session, following = (block[1] for request, block in blocks if request.tools)
    assert len(set(session)) == 1
    assert following != session[0]


def test_what_the_block_costs_a_server_that_keeps_it_is_named():
    run, _ = agent(sessions=1)
    plain, billed = (results(run, name)["ours"] for name in ("chat", "messages"))
    assert (plain["meets_target"], billed["meets_target"]) == (True, False)
    more = billed["read_tokens"] - plain["read_tokens"]
    assert more > 3 * 250
    assert f"block cost our server {more:,.0f} tokens" in " ".join(report_of(run).findings)
    run, _ = agent(COSTS, sessions=1, billing="all")
    assert "any gain may be only that a server drops it" in " ".join(report_of(run).findings)


def test_side_requests_that_evict_the_session_miss_the_target():
    found = results(agent(Costs(chats_kept=1), protocols=("chat",))[0])
    assert (found["ours"]["reused"], found["ours"]["worst_round"]) == (1, 1)
    assert found["theirs"]["reused"] < 0.1


@pytest.mark.parametrize(
    ("reused", "shown", "meets_target"),
    [(9499, "94.9%", False), (9500, "95%", True), (10_001, "100%", True), (None, "–", None)],
)
def test_the_worst_round_decides_and_is_never_rounded_up(reused, shown, meets_target):
    run, _ = agent(protocols=("chat",))
    run = altered(run, lambda _: True, prompt_tokens=10_000, reused_tokens=10_000)
    run = altered(run, lambda at: (at.role, at.round) == (MEASURED, 1), reused_tokens=reused)
    assert report_of(run).tables[0].rows[0][2] == shown
    assert results(run)["ours"]["meets_target"] is meets_target


def test_an_unfinished_session_is_in_no_figure():
    run, _ = agent(COSTS, protocols=("chat",))
    found = results(replace(run, samples=run.samples[:-2], state="stopped"))
    assert (found["ours"]["sessions"], found["theirs"]["sessions"]) == (1, 2)
    assert (found["ratio_interval"], found["verdict"]) == (None, None)


def test_prompts_that_the_servers_count_differently_are_named():
    run, _ = agent(COSTS, protocols=("messages", "chat"))
    run = altered(
        run, lambda at: (at.series, at.setting) == ("theirs", "messages"), prompt_tokens=9
    )
    assert "render tools differently" not in " ".join(report_of(run).findings)
    run = altered(run, lambda label: label.series == "theirs", prompt_tokens=100)
    assert "and 700 on the other, so the waits are of unequal" in " ".join(report_of(run).findings)


def test_a_protocol_that_a_server_lacks_is_skipped_there_alone(monkeypatch):
    reply = SimulatedEngine._reply

    def refusing(engine, request):
        is_lacking = engine._costs.step_ms == 1 and request.route == "/v1/responses"
        return [Finished(0, "error", "No such route.")] if is_lacking else reply(engine, request)

    monkeypatch.setattr(SimulatedEngine, "_reply", refusing)
    run, _ = agent(Costs(step_ms=1))
    assert "Responses, theirs was skipped. No such route." in report_of(run).findings
    found = results(run, "responses")
    assert (found["ours"]["sessions"], found["ratio"], run.state) == (2, None, "done")
