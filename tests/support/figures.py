import dataclasses
import math

import orjson

from splitsecond.metrics.figures import figures_of, figures_of_round


def assert_possible(timeline):
    """Assert that no figure is negative, infinite or too big to export, and text has tokens."""
    for figures in (figures_of(timeline), *map(figures_of_round, timeline.rounds)):
        assert all(0 <= number < math.inf for number in _numbers(dataclasses.astuple(figures)))
        assert figures.tokens_per_second != 0
        assert figures.decode_ms is None or figures.tokens != 0
        orjson.dumps(figures)


def _numbers(value):
    if isinstance(value, tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _numbers(item)
    elif isinstance(value, int | float):
        yield value
