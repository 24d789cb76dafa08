"""Warming the engine up, and learning from those steps what suits this model on this machine."""

from splitsecond.protocol import Clock
from splitsecond.worker.backend import Backend, Span
from splitsecond.worker.speed import ReadingSpeed

# No size below 128: telling those apart takes longer than anyone would wait at start-up.
CHUNK_SIZES = (128, 192, 256, 384, 512)
SPEED_KEPT = 0.9
SMALL_STEP, LARGE_STEP = 16, 128
REPEAT_WITHIN_NS = 400_000_000


def smallest_fast_chunk(small_step_ns: float, large_step_ns: float) -> int:
    """Take a step to cost a fixed part and a part per token, and spread the first thinly enough."""
    per_token = max(0, large_step_ns - small_step_ns) / (LARGE_STEP - SMALL_STEP)
    fixed = max(0, small_step_ns - SMALL_STEP * per_token)
    affordable = (per_token + fixed / CHUNK_SIZES[-1]) / SPEED_KEPT
    return next(size for size in CHUNK_SIZES if per_token + fixed / size <= affordable)


class Calibration:
    def __init__(self, backend: Backend, threads: int, clock: Clock) -> None:
        self._backend = backend
        self._threads = threads
        self._clock = clock
        self._step_ns(1, threads)  # the first step reads the weights from disk
        self._measured_ns: dict[tuple[int, int], int] = {}

    def prefill_chunk(self) -> int:
        small, large = (self._best_ns(size, self._threads) for size in (SMALL_STEP, LARGE_STEP))
        return smallest_fast_chunk(small, large)

    def reading_speed(self, doubling_depth: float) -> ReadingSpeed:
        batched, single = (self._best_ns(size, self._threads) / size for size in (LARGE_STEP, 1))
        return ReadingSpeed(batched, single, doubling_depth)

    def last_thread_worth(self) -> float:
        """The share of decoding speed that would be lost with one thread fewer."""
        with_it, without_it = (self._best_ns(1, n) for n in (self._threads, self._threads - 1))
        # The floor keeps noise from costing a thread on an idle machine.
        return min(max(1 - with_it / without_it, 0.2 / self._threads), 1 / self._threads)

    def _best_ns(self, tokens: int, threads: int) -> int:
        """Noise only ever adds time, so the fastest of a few runs is the truest."""
        if known := self._measured_ns.get((tokens, threads)):
            return known
        runs: list[int] = []
        while len(runs) < 8 and sum(runs) < REPEAT_WITHIN_NS:
            runs.append(self._step_ns(tokens, threads))
        return self._measured_ns.setdefault((tokens, threads), min(runs))

    def _step_ns(self, tokens: int, threads: int) -> int:
        self._backend.use_threads(threads)
        started_ns = self._clock()
        self._backend.compute(Span(0, 0, [0] * tokens, wants_logits=tokens == 1))
        took_ns = self._clock() - started_ns
        self._backend.keep(0, 0)
        return took_ns
