"""What the request log keeps, and what it logs."""

import logging
from unittest.mock import Mock

from splitsecond.protocol.request import ApiCall, Request
from splitsecond.protocol.sampling_params import Constraint, SamplingParams
from splitsecond.request_log import log
from tests.request_log.logged import QUESTION, Logged, rendered, round_events, system
from tests.support.events import finished, started


def test_the_oldest_ended_requests_go_first_and_open_ones_stay(monkeypatch):
    logged = Logged()
    running = logged.play(Request("r", None, (QUESTION,), api_call=ApiCall("/")), [])
    monkeypatch.setattr(log, "MAX_ENDED_REQUESTS", 3)
    entries = [logged.ask(system(), QUESTION) for _ in range(5)]
    assert list(logged.log.requests.values()) == [running, *entries[2:]]

    monkeypatch.setattr(log, "MAX_LOG_BYTES", 2.5 * entries[0].size_bytes)
    last = logged.ask(system(), QUESTION)
    assert list(logged.log.requests.values()) == [running, entries[4], last]


def test_clearing_drops_the_prompt_of_an_open_request_and_its_row_at_the_end():
    logged = Logged()
    logged.ask(system("A."), QUESTION)
    request = Request("r", None, (system("B."), QUESTION), api_call=ApiCall("/"))
    events = round_events(rendered(request))
    running = logged.play(request, events[:2])
    assert running.miss
    logged.log.clear()
    assert list(logged.log.requests.values()) == [running]
    assert (running.prompt, running.miss, running.has_text) == (None, None, False)
    logged.add(running, events[2:])
    assert not logged.log.requests


def test_an_api_request_logs_one_line_with_no_text(caplog):
    logged = Logged()
    logged.ask(system("A."), QUESTION)
    call = ApiCall("/v1/messages", "claude-cli/2.1 (external)\nforged line")
    caplog.clear()
    with caplog.at_level(logging.INFO):
        entry = logged.ask(system("B."), QUESTION, reused=1, api_call=call)
    assert caplog.messages == [
        f"request {entry.id} done route=/v1/messages client=claude-cli/2.1 finish=stop "
        "ttft_ms=2250.0 decode_ms=0 tokens=1 tokens_per_second=- reused_tokens=1 "
        "read_ahead_tokens=0 computed_tokens=225 prefill_tokens_per_second=100.0 "
        "avoidable_ms=2240.0"
    ]


def test_a_request_that_is_too_large_to_keep_takes_no_other_with_it(monkeypatch):
    logged = Logged()
    small = logged.ask(system(), QUESTION)
    monkeypatch.setattr(log, "MAX_LOG_BYTES", 100_000)
    options = SamplingParams(constraint=Constraint("grammar", "a" * 100_000))
    request = Request("r", None, (QUESTION,), api_call=ApiCall("/"))
    logged.play(request, [started(0, options=options), finished(1)])
    assert list(logged.log.requests.values()) == [small]


def test_a_fault_in_the_comparison_leaves_only_its_cost_unknown(monkeypatch, caplog):
    monkeypatch.setattr(log, "explain_miss", Mock(side_effect=ValueError("secret")))
    entry = Logged().ask(system(), QUESTION)
    assert (entry.round.state, entry.open_request, entry.avoidable_ms) == ("done", None, None)
    assert "ValueError" in caplog.text
    assert "secret" not in caplog.text
