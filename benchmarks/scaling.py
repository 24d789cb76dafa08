"""Benchmarks of what ten times the usual size costs, in processor time and Python's memory."""

import gc
import statistics
import time
import tracemalloc
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from benchmarks.bench import Bench
from benchmarks.loads import Load, Work, loads
from benchmarks.results import Result, interleave

TIMES = 10
MAX_RATIO = 15  # A linear cost comes near 10, and a quadratic cost near 100.
MAX_ROUNDS = 3


def scaling(bench: Bench) -> Iterator[Result]:
    rounds = min(bench.rounds, MAX_ROUNDS)
    with ThreadPoolExecutor(1) as thread:  # Playwright's event loop occupies the main thread.
        for name, load in loads(bench.model).items():
            yield from thread.submit(_ratios, name, load, rounds).result()


def _ratios(name: str, load: Load, rounds: int) -> list[Result]:
    _measured(_cpu_ms, load, 1)  # This run is a warm-up.
    return [
        _ratio(f"{name}, time", "ms", partial(_measured, _cpu_ms, load), rounds),
        _ratio(f"{name}, memory", "KB", partial(_measured, _peak_kb, load), rounds=1),
    ]


def _ratio(measure: str, unit: str, cost_at: Callable[[int], float], rounds: int) -> Result:
    arms = {"usual": partial(cost_at, 1), "large": partial(cost_at, TIMES)}
    usual, large = interleave(arms, rounds, rest_s=0).values()
    ratios = [b / a for a, b in zip(usual, large, strict=True)]
    detail = f"{statistics.median(usual):,.1f} to {statistics.median(large):,.1f} {unit}"
    return Result(measure, "×", "≤", MAX_RATIO, ratios, detail)


def _measured(cost_of: Callable[[Work], float], load: Load, times: int) -> float:
    with contextmanager(load)(times) as work:
        return cost_of(work)


def _cpu_ms(work: Work) -> float:
    gc.freeze()  # Otherwise one run would pay for collecting all that the benchmark holds.
    started = time.process_time()
    work()
    took_ms = 1000 * (time.process_time() - started)
    gc.unfreeze()
    return took_ms


def _peak_kb(work: Work) -> float:
    gc.collect()  # This empties Python's free lists, which would hide the first allocations.
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1000
