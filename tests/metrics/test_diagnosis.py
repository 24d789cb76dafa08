import pytest

from splitsecond.metrics.diagnosis import Diagnosis, diagnose
from splitsecond.protocol import CacheCheck, Options
from tests.support.events import emission, prefilled, spent, started, timeline


def test_the_largest_phase_is_the_cause():
    reply = timeline(spent(750, "queue", 750), started(750), prefilled(990, 9, 240), emission(1000))
    assert diagnose(reply.first, has_history=False) == Diagnosis("queue", 0.75, None)


@pytest.mark.parametrize(
    ("start", "has_history", "remedy"),
    [
        ({"options": Options(prefill="autoregressive")}, False, "batching"),
        ({"reused": 490}, True, "faster"),
        ({"cache": CacheCheck("cold")}, False, "shorter"),
        ({"cache": CacheCheck("cold")}, True, "reuse"),
        ({"cache": CacheCheck("evicted")}, True, "more_context"),
        ({"cache": CacheCheck("diverged", 480, 0)}, True, "same_start"),
        ({"cache": CacheCheck("diverged", 50, 45)}, True, "shorter"),
    ],
)
def test_the_remedy_for_prefill_follows_from_why_there_was_so_much(start, has_history, remedy):
    reply = timeline(started(0, prompt=500, **start), prefilled(990, 500, 990), emission(1000))
    assert diagnose(reply.first, has_history=has_history).prefill_remedy == remedy
