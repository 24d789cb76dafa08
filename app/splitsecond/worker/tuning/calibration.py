"""Warming the engine up, and learning from those steps what suits this model on this machine."""

from collections.abc import Callable

from splitsecond.protocol.quantities import Clock
from splitsecond.worker.backend import Backend, BatchEntry
from splitsecond.worker.spec_decode.step_costs import SIZES, StepCosts
from splitsecond.worker.tuning.prefill_cost_model import PrefillCostModel
from splitsecond.worker.tuning.threads import ThreadCounts

# No size below 128: telling those apart takes longer than anyone would wait at start-up.
CHUNK_SIZES = (128, 192, 256, 384, 512)
SPEED_KEPT = 0.9
SMALL_STEP, WARMING_STEP, LARGE_STEP = 12, 64, 128
REPEAT_WITHIN_NS = 100_000_000
FEWER_MUST_GAIN, TURNS_TO_WIN = 0.05, 6
NEARLY_FREE = 0.4  # under a half, which is what a busy program keeps of a core shared with us


def smallest_fast_chunk(small_step_ns: float, large_step_ns: float) -> int:
    """Take a step to cost a fixed part and a part per token, and spread the first thinly enough."""
    per_token = max(0, large_step_ns - small_step_ns) / (LARGE_STEP - SMALL_STEP)
    fixed = max(0, small_step_ns - SMALL_STEP * per_token)
    affordable = (per_token + fixed / CHUNK_SIZES[-1]) / SPEED_KEPT
    return next(size for size in CHUNK_SIZES if per_token + fixed / size <= affordable)


class Calibration:
    def __init__(self, backend: Backend, threads: int, clock: Clock) -> None:
        self._backend = backend
        self._clock = clock
        self._free_cores: Callable[[], float] = lambda: threads
        # The first step reads the weights from disk, and new threads take a while to find cores.
        self._step_ns(WARMING_STEP, threads)
        self._measured_ns: dict[tuple[int, int], int] = {}

    def keep_to(self, free_cores: Callable[[], float]) -> None:
        """With more threads than that, each step would stall, and tell nothing of the model."""
        self._free_cores = free_cores

    def fastest_counts(self, most: int) -> ThreadCounts:
        """Decoding is bound by memory, and slow cores hold fast ones up, so fewer may be faster."""
        return ThreadCounts(self._fastest(1, most), self._fastest(SMALL_STEP, most))

    def prefill_chunk(self, counts: ThreadCounts) -> int:
        small, large = (self.best_ns(size, counts.prefill) for size in (SMALL_STEP, LARGE_STEP))
        return smallest_fast_chunk(small, large)

    def prefill_costs(self, counts: ThreadCounts, doubling_depth: float) -> PrefillCostModel:
        batched, single = (self.best_ns(n, counts.for_step(n)) / n for n in (LARGE_STEP, 1))
        return PrefillCostModel(batched, single, doubling_depth)

    def step_costs(self, counts: ThreadCounts) -> StepCosts:
        return StepCosts({size: self.best_ns(size, counts.for_step(size)) for size in SIZES})

    def last_thread_worth(self, threads: int) -> float:
        """The share of decoding speed that would be lost with one thread fewer."""
        with_it, without_it = (self.best_ns(1, max(1, n)) for n in (threads, threads - 1))
        # The floor keeps noise, or the server's own work, from costing a thread.
        return min(max(1 - with_it / without_it, 0.5 / threads), 1 / threads)

    def best_ns(self, tokens: int, threads: int) -> int:
        """Noise only ever adds time, so the fastest of a few runs is the truest."""
        if known := self._measured_ns.get((tokens, threads)):
            return known
        runs: list[int] = []
        while len(runs) < 2 or (len(runs) < 8 and sum(runs) < REPEAT_WITHIN_NS):
            runs.append(self._step_ns(tokens, threads))
            if runs[0] > 4 * REPEAT_WITHIN_NS:
                break
        return self._measured_ns.setdefault((tokens, threads), min(runs))

    def _fastest(self, tokens: int, most: int) -> int:
        """In turns, and fewer must win each: one slow spell must not cost a thread for good."""
        best = most
        for fewer in sorted({most * quarters // 4 for quarters in (3, 2)} - {0}, reverse=True):
            ratios = (
                self._step_ns(tokens, fewer) / max(1, self._step_ns(tokens, best))
                for _ in range(TURNS_TO_WIN)
            )
            if all(ratio < 1 - FEWER_MUST_GAIN for ratio in ratios):
                best = fewer
        return best

    def _step_ns(self, tokens: int, threads: int) -> int:
        threads = max(1, min(threads, int(self._free_cores() + NEARLY_FREE)))
        started_ns = self._clock()
        num_logits = tokens if tokens in SIZES else 0  # as when a draft is checked
        self._backend.decode([BatchEntry(0, 0, [0] * tokens, num_logits)], threads)
        took_ns = self._clock() - started_ns
        self._backend.truncate(0, 0)
        return took_ns
