"""The setup that every group of benchmarks gets, and a way to send a message from the page."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, Page

from benchmarks.bare import BareEngine
from benchmarks.results import REST_S
from harness.browser import message_box
from harness.client import fetch_trace
from harness.server import Server


@dataclass(frozen=True)
class Bench:
    model: Path
    server: Server
    bare: BareEngine
    browser: Browser
    rounds: int


def ask_on_page(server: Server, page: Page, message: str, rest_s: float = REST_S) -> dict[str, Any]:
    """Send a message from the page, and return its trace.

    Wait on the server's log, because Playwright's own waiting polls the page and takes a core.
    """
    logged = server.log.stat().st_size
    message_box(page).fill(message)
    time.sleep(rest_s)
    page.keyboard.press("Enter")
    while server.log.stat().st_size == logged:
        time.sleep(REST_S)
    reply = page.locator("article").last
    reply.get_by_text("On screen after").wait_for()
    return fetch_trace(server.url, reply.get_attribute("data-reply") or "")
