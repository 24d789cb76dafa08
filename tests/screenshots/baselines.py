"""The committed pictures, each with the markup that drew it and its renderer's fingerprint.

On the same renderer a page is compared with the PNG. On any other, the committed markup is drawn
there and then, and the page is compared with that. Either way, every pixel counts.
"""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from playwright.sync_api import Page

from tests.screenshots.markup import Markup, Sources, draw, picture_of
from tests.screenshots.renderer import system_fonts
from tests.screenshots.report import Report

SIZES = {"phone": (390, 780), "laptop": (1366, 768), "1080p": (1920, 1080)}
SCHEMES = ("light", "dark")

_ORIGIN = '<meta name="renderer" content="{}"><link rel="stylesheet" href="../styles/{}"></head>'
_FOUND_ORIGIN = re.compile(re.escape(_ORIGIN).replace(r"\{\}", '([^"]*)'))


@dataclass(frozen=True)
class Baselines:
    folder: Path
    renderer: str
    report: Report
    easel: Page  # for drawing markup
    is_updating: bool = False

    def check(self, state, page, sources: Sources, sizes, schemes=SCHEMES):
        assert not (fonts := system_fonts(page)), (
            f"{state} shows fonts that are not bundled: {fonts}"
        )
        if self.is_updating:
            shutil.rmtree(self.folder / state, ignore_errors=True)
        problems = []
        for size in sizes:
            for scheme in schemes:
                for each in (page, self.easel):
                    each.set_viewport_size(dict(zip(("width", "height"), SIZES[size], strict=True)))
                    each.emulate_media(color_scheme=scheme, reduced_motion="reduce")
                # Replays and booths name their scheme, and do not ask the browser's.
                page.evaluate(
                    "(s) => { const d = document.documentElement.dataset; d.theme &&= s }", scheme
                )
                name, actual = f"{state}/{size}-{scheme}", picture_of(page)
                if self.is_updating:
                    problems.append(self._update(name, actual, sources.markup()))
                else:
                    problems.append(self._compare(name, actual))
        if any(problems):
            advice = (
                f"See {self.report.page}. If this is meant, run pytest with --update-baselines."
            )
            pytest.fail("\n".join([*filter(None, problems), advice]), pytrace=False)

    def drop_unused_styles(self):
        used = {self._read(file)[1].css_name for file in self.folder.glob("*/*.html")}
        for file in self.folder.glob("styles/*.css"):
            if file.name not in used:
                file.unlink()

    def _compare(self, name, actual):
        picture, html = self.folder / f"{name}.png", self.folder / f"{name}.html"
        if not (picture.exists() and html.exists()):
            return f"{name}: there is no baseline"
        renderer, markup = self._read(html)
        if renderer == self.renderer:
            return self.report.compare(name, picture.read_bytes(), actual, "the committed picture")
        expected = draw(markup, self.easel)
        return self.report.compare(name, expected, actual, "the committed markup, drawn here")

    def _update(self, name, actual, markup):
        files = {
            f"{name}.png": actual,
            f"{name}.html": markup.html.replace(
                "</head>", _ORIGIN.format(self.renderer, markup.css_name)
            ).encode(),
            f"styles/{markup.css_name}": markup.css.encode(),
        }
        for file, content in files.items():
            (self.folder / file).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / file).write_bytes(content)
        # Otherwise it would fail on every other renderer.
        return self.report.compare(name, draw(markup, self.easel), actual, "its own markup")

    def _read(self, file):
        html = file.read_text("utf-8")
        origin = _FOUND_ORIGIN.search(html)
        css = (self.folder / "styles" / origin[2]).read_text("utf-8")
        return origin[1], Markup(html.replace(origin[0], "</head>"), css)
