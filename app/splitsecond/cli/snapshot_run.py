"""A PNG of a frozen replay, from the real server in a real browser."""

import asyncio
import importlib.util
import math
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

from splitsecond import main
from splitsecond.cli.chromium import STEADY_FLAGS, find_chromium
from splitsecond.errors import PlainError
from splitsecond.protocol.quantities import NS_PER_MS
from splitsecond.recordings.reader import read_trace
from splitsecond.settings import Settings
from splitsecond.web.replay.query import ReplayQuery


@dataclass(frozen=True)
class Shot:
    address: ReplayQuery  # without an instant, the reply's end
    width: int
    height: int
    output: Path


async def take_snapshot(settings: Settings, shot: Shot) -> None:
    if not importlib.util.find_spec("playwright"):
        raise PlainError(
            'A snapshot needs Playwright. In a checkout, run "uv sync --extra snapshot", or '
            "install splitsecond's own folder or URL with [snapshot] after it."
        )
    assert settings.replay
    end_ms = math.ceil(read_trace(settings.replay).length_ns / NS_PER_MS)
    query = urlencode({"at": end_ms} | shot.address.model_dump(exclude_none=True))
    async with main.opened(settings) as (server, _, url):
        serving = asyncio.create_task(server.serve())
        try:
            picture = await _picture_of(f"{url}replay?{query}", shot)
        finally:
            server.should_exit = True
            await serving
    try:
        shot.output.parent.mkdir(parents=True, exist_ok=True)
        shot.output.write_bytes(picture)
    except OSError as error:
        raise PlainError(f"Cannot write {shot.output}: {error.strerror}.") from error


async def _picture_of(url: str, shot: Shot) -> bytes:
    from playwright.async_api import Error, async_playwright  # an optional extra

    async with async_playwright() as playwright:
        try:
            browser = await playwright.chromium.launch(
                executable_path=find_chromium(), args=STEADY_FLAGS
            )
        except Error as error:
            raise PlainError(
                f"Chromium did not start: {error.message.splitlines()[0]}\n"
                'Install it, name it in CHROMIUM, or run "playwright install chromium".'
            ) from error
        page = await browser.new_page(viewport={"width": shot.width, "height": shot.height})
        if (response := await page.goto(url)) and not response.ok:
            raise PlainError(f"The replay's page answered with status {response.status}.")
        return await page.screenshot(animations="disabled")  # it waits for the fonts
