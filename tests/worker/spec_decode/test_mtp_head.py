"""The real worker, drafting with each kind of MTP head."""

from collections import Counter
from unittest.mock import Mock

import numpy as np
import pytest

from harness.fakes.clock import ManualClock
from harness.mtp_models import qwen
from splitsecond.protocol.events import SetAside
from splitsecond.protocol.sampling_params import Constraint, SamplingParams
from splitsecond.settings import CacheSettings
from splitsecond.worker.backend import BatchEntry, ComputeError
from splitsecond.worker.llama.mtp_context import MtpContext
from splitsecond.worker.spec_decode.mtp_head import TRIAL_INTERVAL
from splitsecond.worker.spec_decode.ngram_proposer import NgramProposer
from splitsecond.worker.spec_decode.step_costs import SIZES, StepCosts
from tests.support.workers import RealWorker

pytestmark = pytest.mark.slow

LONG = {"max_tokens": 60, "ignore_eos": True}


def only_mtp(**arguments):
    worker = RealWorker(**{"threads": 1} | arguments).with_free_drafts()
    worker.loop.scheduler.spec_decoder.factories.remove(NgramProposer)
    return worker


@pytest.fixture(scope="module")
def strong(mtp_files):
    return mtp_files()


@pytest.fixture(scope="module")
def agreeing(mtp_files):
    return mtp_files(0.7)


def plain_text(worker, *said, **choices):
    reply = worker.ask(*said, seed=1, **choices)
    assert not reply.drafts
    return reply.text


def test_every_token_comes_from_the_logits_of_a_fresh_read(strong):
    worker = only_mtp(**strong)
    reply = worker.ask("the cat " * 20, **LONG)
    assert {draft.proposer for draft in reply.drafts} == {"mtp"}
    fresh = worker.backend.isolated_context(512)
    entry = BatchEntry(0, 0, worker.prompt, 1)
    for logits in worker.logits:
        np.testing.assert_allclose(logits, fresh.decode([entry], 1)[0], rtol=0, atol=1e-3)
        logits[list(worker.vocabulary.turn_ends)] = -np.inf
        entry = BatchEntry(0, entry.position + len(entry.tokens), [int(logits.argmax())], 1)


def test_a_head_that_agrees_writes_most_of_the_reply(mtp_files):
    reply = only_mtp(**mtp_files(1)).ask("the cat", **LONG)
    assert all(draft.accepted == draft.tokens for draft in reply.drafts)
    assert sum(draft.accepted for draft in reply.drafts) > 40


def test_a_mixture_of_experts_drafts_too(tmp_path):
    worker = only_mtp(path=qwen(agreement=1, experts=2).write(tmp_path / "experts.gguf"))
    assert sum(draft.accepted for draft in worker.ask("the cat", **LONG).drafts) > 40


def test_replies_that_are_drafted_together_preempted_and_stopped_stay_right(strong):
    worker = only_mtp(context=256, **strong)
    choices = {"max_tokens": 110, "ignore_eos": True}
    said = ["the cat", "sat on", "a mat", "why"]
    stopped, *replies = [worker.submit(text, **choices) for text in said]
    worker.step_until(lambda: all(reply.drafts for reply in (stopped, *replies)))
    worker.cancel(stopped.id)
    worker.settle()
    assert any(isinstance(event, SetAside) for reply in replies for event in reply.events)
    assert [reply.text for reply in replies] == [plain_text(worker, s, **choices) for s in said[1:]]
    assert plain_text(worker, said[0], **choices).startswith(stopped.text)


def test_a_follow_up_from_disk_is_drafted_and_stays_right(strong, tmp_path):
    settings = {"cache": CacheSettings(folder=tmp_path), **strong}
    chat = {"conversation": "c", "may_persist": True, **LONG}
    worker = only_mtp(**settings)
    said = ["the cat " * 9, ("assistant", worker.ask("the cat " * 9, **chat).text), "why"]
    worker.shut_down()
    worker = only_mtp(**settings)
    reply = worker.ask(*said, **chat)
    assert (reply.started.cache.restored_from, bool(reply.drafts)) == ("disk", True)
    assert reply.text == plain_text(worker, *said, **LONG)


def test_a_draft_never_gets_past_a_grammar(agreeing):
    worker = only_mtp(**agreeing)
    choices = {"constraint": Constraint("regex", "([a-z]{14}:::){3}"), "max_tokens": 60}
    reply = worker.ask("the cat", **choices)
    assert 0 < sum(d.accepted for d in reply.drafts) < sum(d.tokens for d in reply.drafts)
    assert reply.text == plain_text(worker, "the cat", **choices)
    assert reply.text.count(":::") == 3


def test_sampling_keeps_its_distribution(agreeing, monkeypatch):
    """The same random numbers give the same text, so no token's chance can have moved."""
    worker = only_mtp(**agreeing)
    seen = Counter()
    for seed in range(8):
        monkeypatch.setattr("secrets.randbits", lambda _bits, seed=seed: seed)
        choices = {"temperature": 1.5, "ignore_eos": True, "max_tokens": 16}
        plain, drafted = (worker.ask("a cat", speculation=s, **choices) for s in (False, True))
        assert drafted.text == plain.text
        seen.update(draft.accepted > 0 for draft in drafted.drafts)
    assert seen[True]
    assert seen[False]


def on_a_manual_clock(files, step_ms):
    """Return a worker whose steps take `step_ms(tokens)`, and whose head takes 1 ms a call."""
    clock = ManualClock()
    worker = only_mtp(clock=lambda: clock.advance(0.000_001) or clock(), **files)
    vars(worker.loop.step_costs).update(vars(StepCosts({n: 1e6 * step_ms(n) for n in SIZES})))
    decode, draft = worker.backend.decode, worker.backend.draft

    def timed_decode(entries, *rest):
        clock.advance(step_ms(sum(len(entry.tokens) for entry in entries)))
        return decode(entries, *rest)

    worker.backend.decode = timed_decode
    worker.backend.draft = lambda *arguments: clock.advance(1) or draft(*arguments)
    return worker


def test_the_time_saved_counts_the_heads_catching_up(agreeing):
    worker = on_a_manual_clock(agreeing, lambda tokens: 10 + tokens)
    plain, reply = (worker.ask("the cat " * 40, speculation=s, **LONG) for s in (False, True))
    saved_ms = sum(draft.saved_ns for draft in reply.drafts) / 1e6
    assert saved_ms == pytest.approx(plain.decode_ms - reply.decode_ms, abs=0.1)
    assert saved_ms > 100


def test_a_head_that_does_not_pay_is_only_tried_now_and_then(mtp_files):
    worker = on_a_manual_clock(mtp_files(0), lambda tokens: 10 * tokens)
    reply = worker.ask("the cat", max_tokens=TRIAL_INTERVAL + 20, ignore_eos=True)
    assert [draft.saved_ns < 0 for draft in reply.drafts] == [True, True]


def test_the_head_computes_nothing_before_the_first_token_or_for_a_plain_request(strong):
    worker = only_mtp(**strong)
    worker.backend.draft = Mock(wraps=worker.backend.draft)
    worker.ask("the cat " * 20, speculation=False, **LONG)
    reply = worker.submit("sat on " * 20, **LONG)
    worker.step_until(lambda: reply.text)
    worker.backend.draft.assert_not_called()


def test_with_speculation_off_no_head_is_loaded_and_no_snapshot_is_kept(strong):
    worker = RealWorker(threads=1, defaults=SamplingParams(speculation=False), **strong)
    assert (isinstance(worker.backend, MtpContext), worker.backend.max_rollback) == (False, 0)


def test_a_head_that_fails_is_reported_once_and_the_reply_goes_on(strong):
    worker = only_mtp(**strong)
    worker.backend.draft = Mock(side_effect=ComputeError("it broke"))
    assert worker.ask("the cat", **LONG).text == plain_text(worker, "the cat", **LONG)
    assert worker.log == ["Multi-token prediction is off: it broke."]
