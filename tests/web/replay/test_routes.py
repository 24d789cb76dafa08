"""The replay page's races and bad addresses, without a browser."""

import re

import pytest

from harness.client import get


@pytest.mark.parametrize(
    ("pair", "has_verdict"),
    [("race-one-by-one&against=race-batched", True), ("bees&against=race-one-by-one", False)],
)
def test_a_race_has_a_verdict_in_either_order_but_only_over_one_prompt(app, pair, has_verdict):
    html = get(f"{app.url}/replay?view=booth&at=60000&trace={pair}").text
    assert ("times as fast" in html) == has_verdict


def test_a_reply_can_race_itself(app):
    html = get(f"{app.url}/replay?trace=sky&against=sky&at=900").text
    ids = re.findall(r' id="([^"]+)"', html)
    assert len(ids) == len(set(ids))
    assert html.count("<article") == 2


@pytest.mark.parametrize(
    ("query", "status", "reason"),
    [
        ("trace=../../etc/passwd", 404, "no trace named"),
        ("against=none", 404, "no trace named none"),
        ("at=-1", 400, "at must be"),
        ("at=nan", 400, "at must be"),
        ("at=soon", 400, "at must be"),
        ("view=lab", 400, "view must be"),
        ("theme=pink", 400, '"light" or "dark"'),
    ],
)
def test_a_bad_address_is_explained(app, query, status, reason):
    response = get(f"{app.url}/replay?{query}")
    assert (response.status_code, reason in response.json()["error"]) == (status, True)
