"""How much longer prefill will take.

A token costs more the deeper it lies, as it attends to all before it, so the average so far
promises too much. We fit a line to cost against depth, and follow it to the prompt's end.
"""

# The slope starts flat, and is believed as the chunks spread over this many tokens and more.
# Over the first few chunks it is mostly noise.
_SPREAD_TO_BELIEVE = 150


class PrefillForecast:
    def __init__(self) -> None:
        self._tokens = 0
        self._took_ns = 0
        self._depth_squared = 0.0
        self._depth_by_time = 0.0

    def add(self, tokens: int, took_ns: int) -> None:
        depth = self._tokens + tokens / 2
        self._tokens += tokens
        self._took_ns += took_ns
        self._depth_squared += tokens * depth**2
        self._depth_by_time += depth * took_ns

    def time_to_reach(self, total_tokens: int) -> float | None:
        """In nanoseconds; unknown until a chunk has been timed."""
        done = self._tokens
        if not done:
            return None
        mean_depth, mean_cost = done / 2, self._took_ns / done
        variance = self._depth_squared / done - mean_depth**2
        covariance = self._depth_by_time / done - mean_depth * mean_cost
        slope = max(0, covariance) / (variance + _SPREAD_TO_BELIEVE**2)
        remaining_depth = (done + total_tokens) / 2
        return (total_tokens - done) * (mean_cost + slope * (remaining_depth - mean_depth))
