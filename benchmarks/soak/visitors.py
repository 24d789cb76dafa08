"""Simulated visitors. They act at random from a seed, and count how their replies end."""

import random
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from playwright.sync_api import Page

from harness.browser import message_box
from harness.server import wait_for

IDLE_S = 5
TIMEOUT_S = 90
CONFIG = f"""
idle_seconds = {IDLE_S}
rest_seconds = 0
blocked_words = ["thing"]
limits = {{ requests_per_minute = 100000, reply_tokens = 60 }}
"""

_TOPICS = ("tides", "volcanoes", "chess", "bread", "owls", "trains", "snow", "the Moon")
_DEMO_WEIGHTS = {"type": 10, "quick": 4, "long": 2, "again": 2, "race": 1}
_PAGE_STATE = """() => ({
  replies: [...document.querySelectorAll("article")]
    .map(({ dataset }) => [dataset.reply, dataset.state]),
  is_working: Boolean(document.getElementById("stop")),
  is_attracting: Boolean(document.getElementById("lure").textContent),
})"""


@dataclass
class Crowd:
    page: Page
    rng: random.Random
    endings: Counter[str] = field(default_factory=Counter)

    def visit(self, number: int, fault: Callable[[], None] | None) -> None:
        """Play one visit. If there is a fault, inject it at some point of the first reply."""
        for _ in range(self.rng.choice((1, 1, 2))):
            self._ask(number, fault)
            fault = None
        if self.rng.random() < 0.01:
            self._until(lambda: self.page.evaluate(_PAGE_STATE)["is_attracting"])
            self.page.mouse.click(5, 5)
        else:
            self.page.get_by_role("button", name="Start over").click()
        self._until(lambda: not self.page.evaluate(_PAGE_STATE)["replies"])

    def _ask(self, number: int, fault: Callable[[], None] | None) -> None:
        page = self.page
        rng = self.rng
        before = {reply for reply, _ in page.evaluate(_PAGE_STATE)["replies"]}
        [demo] = rng.choices(list(_DEMO_WEIGHTS), list(_DEMO_WEIGHTS.values()))
        if demo == "type":
            message_box(page).fill(f"I am visitor {number}. Tell me of {rng.choice(_TOPICS)}.")
            page.keyboard.press("Enter")
        else:
            page.locator(f"[data-demonstration={demo}]").click()
        if fault:
            time.sleep(rng.uniform(0, 0.03))
            fault()
        elif rng.random() < 0.1:
            page.keyboard.press("Escape")

        def ending() -> str | None:
            seen = page.evaluate(_PAGE_STATE)
            states = [state for reply, state in seen["replies"] if reply not in before]
            has_ended = states and states[-1] in ("done", "stopped", "failed")
            return str(states[-1]) if has_ended and not seen["is_working"] else None

        try:
            self.endings[wait_for(ending, TIMEOUT_S)] += 1
        except TimeoutError:
            self.endings["hanging"] += 1

    def _until(self, condition: Callable[[], object]) -> None:
        wait_for(condition, TIMEOUT_S)
