"""The soak command. It runs a day on each engine, and fails if a reply hangs or memory grows.

The worker is killed now and then in the first part of a day. A warm-up follows, and then a stretch
without kills, whose first and last tenths are compared.
"""

import random
import statistics
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import psutil
import typer
from playwright.sync_api import Browser

from benchmarks.soak.visitors import CONFIG, Crowd
from harness import MODEL
from harness.browser import chromium
from harness.client import get
from harness.server import Server, pull, running, serving

KILLING_SHARE, WARM_UP_SHARE = 0.3, 0.2
KILLS = 20
MAX_GROWTH = 0.1

Sample = dict[str, int]


def main(
    scripted: Annotated[int, typer.Option(min=0, help="Visitors on the scripted engine.")] = 2000,
    real: Annotated[int, typer.Option(min=0, help="Visitors on the real model.")] = 200,
    model: str = MODEL,
    seed: int = 1,
) -> None:
    path = pull(model, "q8_0")
    holds = True
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "booth.toml")
        config.write_text(CONFIG)
        command = [sys.executable, "-m", f"{__package__}.scripted", str(path), str(config)]
        env = {"PYTHONPATH": str(Path(__file__).parents[2])}
        days = {
            "scripted": (scripted, running(command, env)),
            "real": (real, serving(path, "--booth-config", str(config))),
        }
        for name, (visitors, starting) in days.items():
            if visitors:
                typer.echo(f"{visitors:,} visitors on the {name} engine")
                with starting as server, chromium() as browser:
                    holds &= _day(server, browser, visitors, random.Random(seed))
    raise typer.Exit(0 if holds else 1)


def _day(server: Server, browser: Browser, visitors: int, rng: random.Random) -> bool:
    page = browser.new_page(viewport={"width": 1280, "height": 720})
    errors: set[str] = set()
    page.on("pageerror", lambda error: errors.add(error.message))
    page.goto(server.url)
    crowd = Crowd(page, rng)
    samples, killed = [], []
    killing_period = range(int(visitors * KILLING_SHARE))
    kill_at = rng.sample(killing_period, min(KILLS, len(killing_period) // 4))

    def kill() -> None:
        for worker in server.process.children():  # There is no worker between two restarts.
            with suppress(psutil.NoSuchProcess):
                worker.kill()
                killed.append(worker)

    for number in range(visitors):
        failures = crowd.endings["failed"]
        crowd.visit(number, kill if number in kill_at else None)
        if number >= visitors * (KILLING_SHARE + WARM_UP_SHARE):
            samples.append(_memory(server, browser))
            if crowd.endings["failed"] > failures:
                errors.add("a reply failed without a kill")
            if get(f"{server.url}/health").json()["status"] != "ready":
                errors.add("the engine was not running")
    if "Traceback" in server.log.read_text():
        errors.add("the server logged a traceback")
    endings = ", ".join(f"{count:,} {state}" for state, count in crowd.endings.most_common())
    typer.echo(f"  {len(killed)} kills. Requests: {endings}. Errors: {errors or 'none'}")
    return _is_steady(samples) and not errors and not crowd.endings["hanging"]


def _memory(server: Server, browser: Browser) -> Sample:
    session = browser.new_browser_cdp_session()
    processes = session.send("SystemInfo.getProcessInfo")["processInfo"]
    session.detach()
    renderers = [psutil.Process(p["id"]) for p in processes if p["type"] == "renderer"]
    return {
        "server": server.process.memory_info().rss,
        "worker": server.worker.memory_info().rss,
        "tab": max(renderer.memory_info().rss for renderer in renderers),  # The others are spares.
    }


def _is_steady(samples: Sequence[Sample]) -> bool:
    tenth = max(1, len(samples) // 10)
    growths = []
    for name in samples[0]:
        first, last = (
            statistics.median(sample[name] for sample in part) / 1e6
            for part in (samples[:tenth], samples[-tenth:])
        )
        growths.append(last / first - 1)
        typer.echo(
            f"  {name}: {first:.1f} MB, then {last:.1f} MB, {growths[-1]:+.1%} "
            f"over {len(samples):,} visitors"
        )
    return max(growths) < MAX_GROWTH


if __name__ == "__main__":
    typer.run(main)
