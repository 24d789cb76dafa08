"""An estimate of the prefill time that is left.

A token attends to all before it, so later tokens cost more and the average so far is too low. The
estimate fits a line to cost against depth, and extrapolates it to the end of the prompt.
"""

# The first chunks' slope is mostly noise, so it is damped until they spread over this many tokens.
_DAMPING_TOKENS = 150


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
        """Return the nanoseconds until that many tokens are done, or None before any chunk."""
        done = self._tokens
        if not done:
            return None
        mean_depth = done / 2
        mean_cost = self._took_ns / done
        variance = self._depth_squared / done - mean_depth**2
        covariance = self._depth_by_time / done - mean_depth * mean_cost
        slope = max(0, covariance) / (variance + _DAMPING_TOKENS**2)
        remaining_depth = (done + total_tokens) / 2
        return (total_tokens - done) * (mean_cost + slope * (remaining_depth - mean_depth))
