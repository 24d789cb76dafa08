"""A benchmark of whether switching models leaks memory."""

from collections.abc import Iterator
from itertools import cycle, islice

import orjson

from benchmarks.bench import Bench
from benchmarks.results import Result
from harness import MODEL
from harness.client import chatting, post
from harness.server import Server, pull, serving, wait_for

SWITCHES = 20


def switching(bench: Bench) -> Iterator[Result]:
    others = [pull(MODEL, quant) for quant in ("q4_0", "f16")]
    # The first switch and the last load the same model, so that their memory can be compared.
    order = [bench.model, *islice(cycle(others), SWITCHES - 2), bench.model]
    held_mb = []
    with serving(others[0]) as server, chatting(server.url) as chat:
        for model in order:
            body = orjson.dumps({"model": str(model)})
            post(f"{server.url}/models/load", body).raise_for_status()
            chat.ask("Name a fruit.", max_tokens=4)
            wait_for(lambda: len(server.process.children()) == 1)
            held_mb.append(_resident_mb(server))
    first, last = held_mb[0], held_mb[-1]
    measure = f"Memory after {SWITCHES} model switches, against after the first"
    yield Result(measure, "×", "≤", 1.1, [last / first], f"{last:.0f} MB, {first:.0f} MB")


def _resident_mb(server: Server) -> float:
    return sum(process.memory_info().rss for process in (server.process, server.worker)) / 1e6
