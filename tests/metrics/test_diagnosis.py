import pytest

from splitsecond.metrics.diagnosis import Diagnosis, diagnose
from splitsecond.protocol.cache import CacheCheck
from splitsecond.protocol.sampling_params import SamplingParams
from tests.support.events import emission, prefilled, spent, started, timeline


def test_the_largest_phase_is_the_cause():
    reply = timeline(spent(750, "queue", 750), started(750), prefilled(990, 9, 240), emission(1000))
    assert diagnose(reply.first, "none") == Diagnosis("queue", 0.75, None)


@pytest.mark.parametrize(
    ("start", "past", "remedy"),
    [
        ({"options": SamplingParams(prefill="autoregressive")}, "none", "batching"),
        ({"reused": 490}, "same", "faster"),
        ({"cache": CacheCheck("cold")}, "none", "shorter"),
        ({"cache": CacheCheck("cold")}, "same", "reuse"),
        ({"cache": CacheCheck("evicted")}, "same", "more_context"),
        ({"cache": CacheCheck("diverged", 480, 0)}, "new_system", "same_start"),
        ({"cache": CacheCheck("diverged", 480, 0)}, "other_branch", "same_branch"),
        ({"cache": CacheCheck("diverged", 480, 0)}, "same", "shorter"),
        ({"cache": CacheCheck("diverged", 50, 45)}, "new_system", "shorter"),
    ],
)
def test_the_remedy_for_prefill_follows_from_why_there_was_so_much(start, past, remedy):
    reply = timeline(started(0, prompt=500, **start), prefilled(990, 500, 990), emission(1000))
    assert diagnose(reply.first, past).prefill_remedy == remedy
