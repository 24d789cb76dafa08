import pytest

from splitsecond.metrics.figures import figures_of_round
from splitsecond.protocol.cache import CacheCheck
from splitsecond.protocol.request import InlineImage
from splitsecond.worker import input_processor
from splitsecond.worker.prompt.images import digest_of
from splitsecond.worker.prompt.preprocess_pool import READ_AHEAD, PreprocessPool
from tests.support.workers import SAMPLE_MS, ScriptedWorker


@pytest.fixture
def worker():
    return ScriptedWorker(context=300)


def counts(reply):
    figures = figures_of_round(reply)
    return figures.reused_tokens, figures.read_ahead_tokens, figures.computed_tokens


def typed(worker, *said, **choices):
    """Type a message, and return how many tokens were prefilled for it."""
    before = len(worker.steps)
    worker.type(*said, **choices)
    worker.settle()
    return sum(len(entry.tokens) for [entry] in worker.steps[before:])


def test_enter_needs_no_step_and_the_reply_says_what_was_read_ahead(worker):
    worker.ask("hello")
    typed(worker, "hello", "ok", "more")
    reply = worker.ask("hello", "ok", "more")
    assert (counts(reply), reply.ttft_ms) == ((8, 6, 0), SAMPLE_MS)
    assert reply.prefill_tokens_per_second is None
    assert worker.held == ["hello.ok.more.ok"]


@pytest.mark.parametrize(("memory", "again"), [("full", 0), ("recurrent", 4)])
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
    assert [entry.tokens[0] for [entry] in worker.steps] == list(b"xxyokxxx")
    assert worker.timelines["0"].phases_ms["queue"] < 16  # The step was aborted.
    assert counts(worker.ask("x" * 30)) == (0, 31, 0)


def test_its_own_message_lets_the_step_under_way_finish(worker):
    worker.type("x" * 30)
    worker.at_step(2, lambda: worker.submit("x" * 30))
    worker.settle()
    assert counts(worker.timelines["0"]) == (0, 16, 15)


def test_an_unsent_message_is_never_offloaded_shown_or_lent(tmp_path):
    worker = ScriptedWorker(context=300, folder=tmp_path)
    worker.ask("hello", may_persist=True)
    typed(worker, "hello", "ok", "my secret", may_persist=True)
    assert worker.ask("hello", "ok", "my secret", conversation="other").reused_tokens == 8
    assert worker.ask("hello", "ok", "my plan").started.cache == CacheCheck("read_ahead", 12, 12)
    worker.ask("hello", may_persist=True)
    typed(worker, "hello", "ok", "my secret", may_persist=True)
    worker.shut_down()
    back = ScriptedWorker(folder=tmp_path).ask("hello", "ok", "my secret", may_persist=True)
    assert back.reused_tokens == 8


def test_an_unsent_message_that_is_withdrawn_leaves_its_chat_as_it_was(worker):
    worker.ask("hello")
    typed(worker, "an edit")
    typed(worker)
    assert worker.held == ["hello.ok"]


@pytest.mark.parametrize(
    "choices",
    [{"seed": 1}, {"reuse": False}, {"prefill": "autoregressive"}, {"assistant_prefix": "x" * 300}],
)
def test_nothing_is_read_that_the_message_could_not_use(worker, choices):
    assert typed(worker, "hello", **choices) == 0


def test_a_step_that_a_correction_has_made_useless_is_aborted(worker):
    worker.type("teh" + "x" * 30)
    worker.at_step(2, lambda: worker.submit("the" + "x" * 30))
    worker.settle()
    assert worker.timelines["0"].phases_ms["queue"] < 16


@pytest.fixture
def held_back(worker, monkeypatch):
    """Collect long work instead of doing it. Text is long from 30 characters on."""
    monkeypatch.setattr(input_processor, "LONG_TEXT", input_processor.MESSAGE_COST + 29)
    works = []
    worker.submit_work = lambda work, is_long: works.append(work) if is_long else work()
    return works


def test_a_long_unsent_message_is_built_apart_from_short_requests(worker, held_back):
    worker.type("x" * 30)
    assert worker.ask("y", conversation="other").text == "ok"
    [build] = held_back
    build()
    worker.settle()
    assert "x" * 30 + "." in worker.held


def test_a_long_unsent_message_is_not_in_line_before_a_request_with_a_schema():
    pool = PreprocessPool()
    pool("unsent", is_long=True, client=READ_AHEAD)
    pool("schema", is_long=True, client="page")
    assert (pool.next_long(), pool.next_unsent()) == ("schema", "unsent")


def while_it_is_built(worker, action):
    """Run the action once, while the next prompt's template is rendered."""
    prompts = worker.parts.input_processor.preprocessor.prompts

    def render(*arguments):
        del prompts.render
        action()
        return prompts.render(*arguments)

    prompts.render = render


@pytest.mark.parametrize("is_being_built", [False, True])
@pytest.mark.parametrize(
    ("overtake", "held"),
    [
        (lambda worker: worker.forget("c"), []),
        (lambda worker: worker.type(), []),
        (lambda worker: worker.type("newer"), ["newer."]),
        (lambda worker: worker.ask("sent"), ["sent.ok"]),
    ],
    ids=["deleted", "withdrawn", "replaced", "sent"],
)
def test_a_long_unsent_message_that_is_overtaken_is_never_read(
    worker, held_back, overtake, held, is_being_built
):
    worker.type("x" * 30)
    if is_being_built:
        while_it_is_built(worker, lambda: overtake(worker))
    else:
        overtake(worker)
    held_back.pop()()
    worker.settle()
    assert worker.held == held
    assert not any(ord("x") in entry.tokens for [entry] in worker.steps)


def test_a_picture_of_an_unsent_message_is_not_remembered_past_a_deletion_that_came_meanwhile():
    worker, url = ScriptedWorker(context=300, sees=True), "data:image/png;base64,iVBORw=="
    image_cache = worker.parts.input_processor.preprocessor.image_cache

    def tokens_of(digest):
        del image_cache.tokens_of
        worker.forget("c")
        worker.settle()
        return image_cache.tokens_of(digest)

    image_cache.tokens_of = tokens_of
    worker.type(("user", "Look", (InlineImage(url),)))
    worker.settle()
    assert (worker.held, image_cache.tokens_of(digest_of(url))) == ([], [])
