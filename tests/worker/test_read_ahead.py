import pytest

from splitsecond.metrics.figures import figures_of_round
from splitsecond.protocol.cache import CacheCheck
from tests.support.scripted_backend import SAMPLE_MS, ScriptedWorker


@pytest.fixture
def worker():
    return ScriptedWorker(context=300)


def counts(reply):
    figures = figures_of_round(reply)
    return figures.reused_tokens, figures.read_ahead_tokens, figures.computed_tokens


def typed(worker, *said, **choices):
    """How many tokens that took."""
    before = len(worker.steps)
    worker.type(*said, **choices)
    worker.settle()
    return sum(len(span.tokens) for [span] in worker.steps[before:])


def test_enter_needs_no_step_and_the_reply_says_what_was_read_ahead(worker):
    worker.ask("hello")
    typed(worker, "hello", "ok", "more")
    reply = worker.ask("hello", "ok", "more")
    assert (counts(reply), reply.ttft_ms) == ((8, 6, 0), SAMPLE_MS)
    assert reply.prefill_tokens_per_second is None
    assert worker.held == ["hello.ok.more.ok"]


@pytest.mark.parametrize(("memory", "again"), [("whole", 0), ("running", 4)])
def test_an_edit_rolls_back_only_what_it_changed(memory, again):
    worker = ScriptedWorker(context=300, memory=memory)
    assert typed(worker, "x" * 40) == 41
    assert typed(worker, "x" * 40 + "yz") == len("yz.") + again
    assert counts(worker.ask("x" * 40 + "yz!")) == (0, 42 - again, 2 + again)


def test_opening_an_old_chat_brings_its_state_back(worker):
    worker.ask("hello")
    worker.ask("z" * 296, conversation="large")
    assert typed(worker, "hello", "ok", "") == 2
    assert worker.ask("hello", "ok", "b").started.cache.restored_from is None


def test_it_gives_way_to_a_request_at_once_and_goes_on_afterwards(worker):
    worker.type("x" * 30)
    worker.at_step(2, lambda: worker.submit("y", conversation="other"))
    worker.settle()
    assert [span.tokens[0] for [span] in worker.steps] == list(b"xxyokxxx")
    assert worker.timelines["0"].phases_ms["queue"] < 16  # the step was aborted
    assert counts(worker.ask("x" * 30)) == (0, 31, 0)


def test_its_own_message_lets_the_step_under_way_finish(worker):
    worker.type("x" * 30)
    worker.at_step(2, lambda: worker.submit("x" * 30))
    worker.settle()
    assert counts(worker.timelines["0"]) == (0, 16, 15)


def test_a_draft_is_never_parked_shown_or_lent(tmp_path):
    worker = ScriptedWorker(context=300, folder=tmp_path)
    worker.ask("hello", is_saved=True)
    typed(worker, "hello", "ok", "my secret", is_saved=True)
    assert worker.ask("hello", "ok", "my secret", conversation="other").reused_tokens == 8
    assert worker.ask("hello", "ok", "my plan").started.cache == CacheCheck("read_ahead", 12, 12)
    worker.ask("hello", is_saved=True)
    typed(worker, "hello", "ok", "my secret", is_saved=True)
    worker.shut_down()
    back = ScriptedWorker(folder=tmp_path).ask("hello", "ok", "my secret", is_saved=True)
    assert back.reused_tokens == 8


def test_a_draft_that_is_withdrawn_leaves_its_chat_as_it_was(worker):
    worker.ask("hello")
    typed(worker, "an edit")
    typed(worker)
    assert worker.held == ["hello.ok"]


@pytest.mark.parametrize(
    "choices", [{"seed": 1}, {"reuse": False}, {"prefill": "autoregressive"}, {"begun": "x" * 300}]
)
def test_nothing_is_read_that_the_message_could_not_use(worker, choices):
    assert typed(worker, "hello", **choices) == 0


def test_a_step_that_a_correction_has_made_useless_is_aborted(worker):
    worker.type("teh" + "x" * 30)
    worker.at_step(2, lambda: worker.submit("the" + "x" * 30))
    worker.settle()
    assert worker.timelines["0"].phases_ms["queue"] < 16
