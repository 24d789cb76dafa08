"""A benchmark of whether the worker holds memory for cells that no chat has used."""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.results import REST_S, Result
from harness.client import chatting
from harness.server import serving

SMALL, LARGE = 256, 131_072


def memory(bench: Bench) -> Iterator[Result]:
    small, large = (_resident_mb(bench.model, context) for context in (SMALL, LARGE))
    for moment in small:
        measure = f"Worker's memory {moment}, with {LARGE:,} cells against {SMALL}"
        detail = f"{large[moment]:.0f} MB, {small[moment]:.0f} MB"
        yield Result(measure, "×", "≤", 1.25, [large[moment] / small[moment]], detail)


def _resident_mb(model: Path, context: int) -> dict[str, float]:
    with serving(model, "--context", str(context)) as server, chatting(server.url) as chat:
        idle = server.worker.memory_info().rss / 1e6
        chat.ask("Name a fruit.", max_tokens=32)
        time.sleep(REST_S)
        return {"when idle": idle, "after a reply": server.worker.memory_info().rss / 1e6}
