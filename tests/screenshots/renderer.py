"""Besides its markup, a picture depends on the browser's build, the system and the fonts."""

import hashlib
import platform

from playwright.sync_api import Browser, Page

from tests.screenshots.markup import VENDOR, Markup, draw, settle

_FONT = next(VENDOR.glob("inter-*/Inter-Regular*")).relative_to(VENDOR).as_posix()
_PROBE = Markup(
    """<!doctype html><head></head><p>Waiting 0.125 s</p><h1>68.1 tok/s</h1><meter value=.4></meter>
    The system's <code>own</code> <button>fonts</button>""",
    f"""@font-face {{ font-family: probe; src: url(../vendor/{_FONT}) }}
    p, h1 {{ font-family: probe; border: 1px dashed #d97706; border-radius: 9px }}""",
)


def fingerprint(browser: Browser) -> str:
    """Identify the renderer. A probe picture shows where the system's libraries or fonts differ."""
    with browser.new_page(viewport={"width": 300, "height": 200}) as page:
        probe = hashlib.blake2s(draw(_PROBE, page), digest_size=6).hexdigest()
    return f"Chromium {browser.version}, {platform.system()} {platform.machine()}, probe {probe}"


def system_fonts(page: Page) -> dict[str, str]:
    """Return each font that the page uses but does not bundle, with some text that it draws."""
    settle(page)
    session = page.context.new_cdp_session(page)
    root = session.send("DOM.getDocument", {"depth": -1, "pierce": True})["root"]
    session.send("CSS.enable")
    found, nodes = {}, [root]
    for node in nodes:
        nodes += [*node.get("children", ()), *node.get("shadowRoots", ())]
        texts = (child["nodeValue"] for child in node.get("children", ()) if child["nodeType"] == 3)
        if text := "".join(texts).strip():
            fonts = session.send("CSS.getPlatformFontsForNode", {"nodeId": node["nodeId"]})["fonts"]
            found |= {font["familyName"]: text for font in fonts if not font["isCustomFont"]}
    session.detach()
    return found
