import pytest

from splitsecond.metrics.units import duration, estimate, rate, stopwatch


@pytest.mark.parametrize(
    ("show", "value", "text"),
    [
        (duration, None, "–"),
        (duration, 412.4, "412 ms"),
        (duration, 999.6, "1.00 s"),
        (duration, 9996, "10.0 s"),
        (stopwatch, 4999, "4.9 s"),
        (rate, None, "–"),
        (rate, 0.04, "0.04 tok/s"),
        (rate, 35, "35.0 tok/s"),
        (rate, 99.96, "100 tok/s"),
        (estimate, 300, "under 1 s"),
        (estimate, 4200, "about 4 s"),
        (estimate, 200_000, "about 3 min"),
    ],
)
def test_readings(show, value, text):
    assert str(show(value)) == text
