import pytest

from splitsecond.metrics.units import (
    byte_size,
    duration,
    estimate,
    precise,
    rate,
    seconds,
    share,
    stopwatch,
)


@pytest.mark.parametrize(
    ("show", "value", "text"),
    [
        (duration, None, "–"),
        (duration, 412.4, "412 ms"),
        (duration, 999.6, "1.00 s"),
        (duration, 9996, "10.0 s"),
        (duration, 0, "0 ms"),
        (duration, 0.3, "0.3 ms"),
        (duration, 0.01, "<0.1 ms"),
        (precise, 0.04, "<0.1 ms"),
        (seconds, 2, "0.002 s"),
        (seconds, 0.2, "<0.001 s"),
        (seconds, 666, "0.67 s"),
        (share, 0, "0%"),
        (share, 0.004, "<1%"),
        (share, 0.999, "99%"),
        (byte_size, 20_000, "<0.1 MB"),
        (rate, 0.004, "<0.01 tok/s"),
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
