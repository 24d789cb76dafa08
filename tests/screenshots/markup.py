"""A page is captured as HTML and CSS that any Chromium can draw, with no server or script."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import Page

VENDOR = Path(__file__).parents[2] / "static/vendor"

_CAPTURE = """() => {
  const copy = document.documentElement.cloneNode(true);
  const [live, copies] = [document.documentElement, copy].map((root) => root.querySelectorAll("*"));
  live.forEach(({ scrollTop }, n) => scrollTop && (copies[n].dataset.scrollTop = scrollTop));
  copy.querySelectorAll("script, link, meta[name=htmx-config]").forEach((e) => e.remove());
  copy.querySelectorAll("[autofocus]").forEach((e) => e.removeAttribute("autofocus"));
  return `<!doctype html>\\n${copy.outerHTML}\\n`;
}"""

_SCROLL = """() => document.querySelectorAll("[data-scroll-top]")
  .forEach((element) => (element.scrollTop = element.dataset.scrollTop))"""

# Markup says that a dialog is open, but not that it is above the page.
_RAISE_DIALOG = """() => document.querySelectorAll("dialog[open]").forEach((dialog) => {
  dialog.close();
  dialog.showModal();
})"""

_SETTLE = """async () => {
  const frame = () => new Promise(requestAnimationFrame);
  document.activeElement?.blur();
  await frame();
  await document.fonts.ready;
  // A menu places its text by whichever font it first had, unless it is built again.
  document.querySelectorAll("select").forEach((menu) => menu.after(menu));
  await frame();
  await frame();
}"""


@dataclass(frozen=True)
class Markup:
    html: str  # The HTML links to no style sheet.
    css: str

    @property
    def css_name(self):
        return hashlib.blake2s(self.css.encode(), digest_size=5).hexdigest() + ".css"


class Sources:
    """A page's files are kept as they arrive, because its server may be gone later."""

    def __init__(self, page: Page):
        self._page = page
        self._responses = {}
        page.on("response", lambda response: self._responses.update({response.url: response}))

    def markup(self) -> Markup:
        sheets = self._page.evaluate("[...document.styleSheets].map((sheet) => sheet.href)")
        css = "\n".join(self._responses[address].text() for address in sheets)
        html = self._page.evaluate(_CAPTURE)
        if icons := next((r for url, r in self._responses.items() if "icons.svg" in url), None):
            sprite = icons.text().replace("<svg ", '<svg style="display: none" ')
            sprite = sprite.replace(' id="', ' id="icon-')
            html = re.sub(r"/static/\w+/icons.svg#", "#icon-", html).replace(
                "</body>", f"{sprite}</body>"
            )
        return Markup(_with_plain_ids(html), css)


def settle(page: Page) -> None:
    """Drop the focus and wait for the fonts, which a page's load event does not wait for."""
    page.evaluate(_SETTLE)


def picture_of(page: Page) -> bytes:
    settle(page)
    return page.screenshot(animations="disabled")


def draw(markup: Markup, page: Page) -> bytes:
    """Draw the markup at the page's size and scheme. Only the fonts come from the checkout."""
    missing = []

    def answer(route):
        path = urlsplit(route.request.url).path
        font = VENDOR / path.partition("/vendor/")[2]
        if path == "/styles/page.html":
            html = markup.html.replace("</head>", f"<style>{markup.css}</style></head>")
            route.fulfill(body=html, content_type="text/html")
        elif font.is_file():
            route.fulfill(path=font)
        else:
            missing.append(path)
            route.abort()

    page.route("**", answer)
    page.goto("http://localhost/styles/page.html")
    page.evaluate(_RAISE_DIALOG)
    settle(page)
    page.evaluate(_SCROLL)
    picture = picture_of(page)
    page.unroute("**")
    assert not missing, f"The baseline's markup needs files that are gone: {missing}"
    return picture


def _with_plain_ids(html):
    """Number the random ids, which would otherwise change every baseline at every update."""
    numbers = {}
    return re.sub(
        r"(?<![\d.])\b[0-9a-f]{16}\b", lambda m: f"id{numbers.setdefault(m[0], len(numbers))}", html
    )
