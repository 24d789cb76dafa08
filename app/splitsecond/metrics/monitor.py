"""Running totals for Prometheus, under OpenTelemetry's names for generative AI where it has any."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from splitsecond.metrics.figures import figures_of_round, is_cache_hit
from splitsecond.protocol.quantities import NS_PER_S
from splitsecond.protocol.request import Request
from splitsecond.timeline.round import Round

# These are OpenTelemetry's buckets, but its first-token buckets end at 10 s, too soon for a CPU.
_DURATION_S = [0.01 * 2**n for n in range(14)]
_FIRST_TOKEN_S = [0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5]
_FIRST_TOKEN_S += [7.5, 10, 20, 40, 80]
_PER_TOKEN_S = [0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5]
_LABELS = ("gen_ai_operation_name", "gen_ai_provider_name", "gen_ai_response_model")


class Monitor:
    def __init__(self) -> None:
        self.begun = 0
        self._open: dict[Round, Request] = {}
        self.open_requests = self._open.values()
        self._registry = registry = CollectorRegistry()

        def histogram(name: str, meaning: str, buckets: list[float], *more: str) -> Histogram:
            name = f"gen_ai_server_{name}_seconds"
            return Histogram(name, meaning, (*_LABELS, *more), registry=registry, buckets=buckets)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"splitsecond_{name}", meaning, labels, registry=registry)

        self._first_token = histogram("time_to_first_token", "Of whole replies.", _FIRST_TOKEN_S)
        self._per_token = histogram("time_per_output_token", "After the first.", _PER_TOKEN_S)
        self._duration = histogram("request_duration", "To the end.", _DURATION_S, "error_type")
        self._requests = counter("requests", "Requests that have ended.", "finish")
        self._output = counter("output_tokens", "Tokens written.")
        self._computed = counter("computed_tokens", "Prompt tokens computed.")
        self._reused = counter("reused_tokens", "Prompt tokens taken from the cache.")
        self._hits = counter("cache_hits", "Prompts of which the cache held half or more.")
        self._misses = counter("cache_misses", "Prompts of which it held less.")
        depth = Gauge("splitsecond_queue_depth", "Requests not yet taken up.", registry=registry)
        depth.set_function(lambda: self.waiting)
        running = Gauge("splitsecond_running_requests", "Those taken up.", registry=registry)
        running.set_function(lambda: len(self._open) - self.waiting)

    @property
    def ended(self) -> int:
        return self.begun - len(self._open)

    @property
    def waiting(self) -> int:
        return sum(not round_.started for round_ in self._open)

    @property
    def cache_hits(self) -> int:
        return self._total("cache_hits")

    @property
    def cache_misses(self) -> int:
        return self._total("cache_misses")

    def exposition(self) -> bytes:
        return generate_latest(self._registry)

    def begin(self, round_: Round, request: Request) -> None:
        self.begun += 1
        self._open[round_] = request

    def drop(self, round_: Round) -> None:
        """Forget a request without counting its figures, because a recording answered it."""
        self._open.pop(round_, None)

    def end(self, round_: Round) -> None:
        if not (request := self._open.pop(round_, None)):
            return
        end = round_.finished
        assert end
        finish = "refused" if end.refused else end.finish
        self._requests.labels(finish).inc()
        self._count_tokens(round_)
        operation = "chat" if request.raw is None else "text_completion"
        labels = (operation, "splitsecond", round_.started.model.name if round_.started else "")
        is_complete = round_.state == "done"
        took_s = (end.at_ns - round_.t0_ns) / NS_PER_S
        self._duration.labels(*labels, "" if is_complete else finish).observe(took_s)
        if is_complete and round_.ttft_ms is not None:
            self._first_token.labels(*labels).observe(round_.ttft_ms / 1000)
        is_measured = round_.tokens is not None and not round_.arrivals.is_buffered
        if is_complete and is_measured and round_.tokens_per_second and not round_.suspended_ms:
            self._per_token.labels(*labels).observe(1 / round_.tokens_per_second)

    def _total(self, counter: str) -> int:
        return int(self._registry.get_sample_value(f"splitsecond_{counter}_total") or 0)

    def _count_tokens(self, round_: Round) -> None:
        figures = figures_of_round(round_)
        self._output.inc(figures.tokens or 0)
        self._computed.inc(figures.computed_tokens or 0)
        self._reused.inc(figures.reused_tokens or 0)
        is_hit = None if round_.shares_sibling_prompt else is_cache_hit(figures)
        if figures.ttft_ms is not None and is_hit is not None:
            (self._hits if is_hit else self._misses).inc()
