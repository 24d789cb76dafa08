"""Whether a page serves screen readers, and fits its width."""

from pathlib import Path

AXE = Path(__file__).parents[1] / "vendor/axe-core-4.14.1/axe.min.js"


def assert_usable(page):
    if not page.evaluate("Boolean(window.axe)"):
        page.evaluate(AXE.read_text())
    found = page.evaluate("axe.run().then((results) => results.violations)")
    serious = [v for v in found if v["impact"] in ("serious", "critical")]
    assert [(v["id"], [node["html"][:80] for node in v["nodes"]]) for v in serious] == []
    too_wide = """[...document.querySelectorAll("html, #scroller, #inspector, dialog")]
        .filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.id)"""
    assert page.evaluate(too_wide) == []
