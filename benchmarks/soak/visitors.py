"""What visitors do, drawn from a seed, and whether each of their replies comes to an end."""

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
_WISHES = {"type": 10, "quick": 4, "long": 2, "again": 2, "race": 1}
_LOOK = """() => ({
  replies: [...document.querySelectorAll("article")]
    .map(({ dataset }) => [dataset.reply, dataset.state]),
  is_working: Boolean(document.getElementById("stop")),
  is_attracting: Boolean(document.getElementById("lure").textContent),
})"""


@dataclass
class Crowd:
    page: Page
    chance: random.Random
    endings: Counter[str] = field(default_factory=Counter)

    def visit(self, number: int, mishap: Callable[[], None] | None) -> None:
        """The mishap comes at some point of the first reply."""
        for _ in range(self.chance.choice((1, 1, 2))):
            self._ask(number, mishap)
            mishap = None
        if self.chance.random() < 0.01:
            self._until(lambda: self.page.evaluate(_LOOK)["is_attracting"])
            self.page.mouse.click(5, 5)
        else:
            self.page.get_by_role("button", name="Start over").click()
        self._until(lambda: not self.page.evaluate(_LOOK)["replies"])

    def _ask(self, number: int, mishap: Callable[[], None] | None) -> None:
        page, chance = self.page, self.chance
        before = {reply for reply, _ in page.evaluate(_LOOK)["replies"]}
        [wish] = chance.choices(list(_WISHES), list(_WISHES.values()))
        if wish == "type":
            message_box(page).fill(f"I am visitor {number}. Tell me of {chance.choice(_TOPICS)}.")
            page.keyboard.press("Enter")
        else:
            page.locator(f"[data-demonstration={wish}]").click()
        if mishap:
            time.sleep(chance.uniform(0, 0.03))
            mishap()
        elif chance.random() < 0.1:
            page.keyboard.press("Escape")

        def ending() -> str | None:
            seen = page.evaluate(_LOOK)
            states = [state for reply, state in seen["replies"] if reply not in before]
            has_ended = states and states[-1] in ("done", "stopped", "failed")
            return str(states[-1]) if has_ended and not seen["is_working"] else None

        try:
            self.endings[wait_for(ending, TIMEOUT_S)] += 1
        except TimeoutError:
            self.endings["hanging"] += 1

    def _until(self, condition: Callable[[], object]) -> None:
        wait_for(condition, TIMEOUT_S)
