"""Headless Chromium on the chat page."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, Locator, Page, sync_playwright

_NAMES = ("chromium", "chromium-browser", "google-chrome")


@contextmanager
def chromium() -> Iterator[Browser]:
    """The one that $CHROMIUM names, else one on the PATH, else Playwright's own."""
    path = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, _NAMES)), None)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


def message_box(page: Page) -> Locator:
    return page.get_by_role("textbox", name="Message")


def send(page: Page, message: str) -> Locator:
    """Type a message, press Enter, and give the reply that it starts."""
    reply = page.locator("article").nth(page.locator("article").count())
    message_box(page).fill(message)
    message_box(page).press("Enter")
    return reply
