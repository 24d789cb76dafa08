"""The frozen replay page shows the states that the bundled recordings hold."""

import pytest

from harness.fakes.clock import MS
from splitsecond.recordings.reader import read_library

LIBRARY = read_library()
CHAT, ALL = ("phone", "laptop"), ("phone", "laptop", "1080p")


def half_read(timeline):
    chunks = [event for event in timeline.events if event.kind == "prefilled"]
    return chunks[len(chunks) // 2 - 1].at_ns


def first_token(timeline):
    return timeline.emissions[0].at_ns


def half_written(timeline):
    return timeline.emissions[len(timeline.emissions) // 2].at_ns


def end(timeline):
    return timeline.last_ns


STATES = {
    "prefill": ("bees", half_read, "", "prefill", CHAT),
    "first-token": ("bees", first_token, "", "decoding", CHAT),
    "decoding": ("python", half_written, "", "decoding", CHAT),
    "done": ("python", end, "", "done", ALL),
    "inspector": ("bees-cached", end, "view=inspector", "done", ALL),
    "race": ("race-one-by-one", half_read, "against=race-batched", "prefill", CHAT),
    "booth-reading": ("bees", half_read, "view=booth", "prefill", ("phone", "1080p")),
    "booth-writing": ("sky", half_written, "view=booth", "decoding", ALL),
    "booth-race": (
        "race-batched",
        end,
        "view=booth&against=race-one-by-one",
        "done",
        ("phone", "1080p"),
    ),
}


@pytest.mark.parametrize("name", STATES)
def test_a_frozen_replay(page, app, matches, name):
    trace, instant, rest, state, sizes = STATES[name]
    page.goto(f"{app.url}/replay?trace={trace}&at={instant(LIBRARY[trace].timeline) / MS}&{rest}")
    assert page.locator("article").first.get_attribute("data-state") == state
    matches(name, sizes)
