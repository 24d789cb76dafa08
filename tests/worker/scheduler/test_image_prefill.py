"""Pictures in the loop and the cache. Each is two tiles of 8 tokens, as "[…|…]"."""

import pytest

from harness.fakes.backend import ScriptedProjector, ScriptedTile
from splitsecond.protocol.model import NO_PICTURES
from splitsecond.protocol.request import InlineImage
from tests.support.vision import circle
from tests.support.workers import TILE_MS, ScriptedWorker

RED, BLUE = InlineImage(circle("red").url), InlineImage(circle("blue").url)
TOKENS = 19


def showing(text, *pictures):
    return ("user", text, pictures)


@pytest.fixture(params=["full", "recurrent"])
def worker(request):
    return ScriptedWorker(300, sees=True, memory=request.param)


@pytest.mark.parametrize("prefill", ["batched", "autoregressive"])
def test_encoding_is_its_own_phase_with_progress(worker, prefill):
    round_ = worker.ask(showing("Look: what?", InlineImage(RED.url, 5)), prefill=prefill)
    assert worker.prompt_texts == ["Look:[picture] what?<end>"]
    assert (round_.text, round_.started.tiles, len(round_.encodings)) == ("ok", 2, 2)
    assert round_.computed_tokens == round_.prompt_tokens == len("Look: what?") + 1 + TOKENS
    assert (round_.phases_ms["image"], round_.phases_ms["other"]) == (2 * TILE_MS, 0)
    assert round_.computing_ms < TILE_MS


def test_a_follow_up_reuses_the_picture_and_another_picture_does_not(worker):
    worker.ask(showing("What?", RED))
    follow_up = worker.ask(showing("What?", RED), ("assistant", "ok"), "And?")
    assert (follow_up.started.tiles, follow_up.phases_ms["image"]) == (0, 0)
    other = worker.ask(showing("What?", BLUE))
    assert (len(other.encodings), other.text) == (2, "ok")
    assert other.started.cache.divergence.wanted == "[picture]"


def test_a_picture_that_left_the_cache_is_encoded_again(worker):
    worker.ask(showing("What?", RED, BLUE))
    worker.ask(showing("What?", RED, BLUE), reuse=False, conversation="other")
    assert [len(round_.encodings) for round_ in worker.timelines.values()] == [4, 4]


def test_the_same_picture_twice_with_nothing_between_is_two_tiles(worker, monkeypatch):
    monkeypatch.setattr(ScriptedProjector, "cut", lambda _self, _picture: [ScriptedTile(8)])
    round_ = worker.ask(showing("What?", RED, RED))
    assert (round_.text, len(round_.encodings)) == ("ok", 2)


def test_several_answers_encode_it_once(worker):
    rounds = [worker.submit(showing("What?", RED), group="g") for _ in range(3)]
    worker.settle()
    assert [(len(r.encodings), r.text) for r in rounds] == [(2, "ok"), (0, "ok"), (0, "ok")]


def test_a_running_reply_gets_as_much_time_as_the_tiles_do(worker):
    worker.script.reply = b"x" * 100
    writing = worker.submit("Hi", conversation="a", speculation=False)
    worker.step_until(lambda: writing.emissions)
    looking = worker.submit(showing("What?", RED), max_tokens=1)
    worker.settle()
    first, second = (encoding.at_ns for encoding in looking.encodings)
    assert sum(first < emission.at_ns < second for emission in writing.emissions) > 30
    assert looking.phases_ms["shared"] >= TILE_MS
    assert looking.phases_ms["other"] == 0


def test_stop_ends_the_encoding_and_keeps_its_time(worker):
    round_ = worker.submit(showing("What?", RED))
    worker.during_encoding = lambda: worker.cancel(round_.id)
    worker.settle()
    assert (round_.finished.finish, round_.encodings) == ("cancelled", [])
    assert round_.phases_ms["image"] == TILE_MS


def test_reading_ahead_stops_at_a_new_picture(worker):
    worker.type("Before", ("assistant", "ok"), showing("What?", RED))
    worker.settle()
    round_ = worker.ask("Before", ("assistant", "ok"), showing("What?", RED))
    assert (round_.read_ahead_tokens, len(round_.encodings)) == (len("Before.ok.["), 2)


def test_a_picture_counts_towards_the_context():
    end = ScriptedWorker(20, sees=True).ask(showing("What?", RED)).finished
    assert end.error.startswith(f"This prompt is {TOKENS + 6} tokens")


def test_a_model_without_a_projector_refuses():
    end = ScriptedWorker().ask(showing("What?", RED)).finished
    assert (end.refused, end.error) == (True, NO_PICTURES)
