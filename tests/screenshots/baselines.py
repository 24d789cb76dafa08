"""The baselines are committed pictures, with their markup and their renderer's fingerprint.

On the same renderer a page is compared with the PNG. On any other, the committed markup is drawn
again, and the page is compared with that picture. Either way, every pixel counts.

A state's folder has a PNG for each variant (a size and a scheme), and each distinct HTML once.
HTML that all variants share is `page.html`. Other HTML is named after the variants that it draws.
"""

import re
import shutil
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import pytest
from playwright.sync_api import Page

from tests.screenshots.markup import Markup, Sources, draw, picture_of
from tests.screenshots.renderer import system_fonts
from tests.screenshots.report import Report

SIZES = {"phone": (390, 780), "laptop": (1366, 768), "1080p": (1920, 1080)}
SCHEMES = ("light", "dark")

_SHARED_STEM = "page"
_ORIGIN = '<meta name="renderer" content="{}"><link rel="stylesheet" href="../styles/{}"></head>'
_FOUND_ORIGIN = re.compile(re.escape(_ORIGIN).replace(r"\{\}", '([^"]*)'))


@dataclass(frozen=True)
class Baselines:
    folder: Path
    renderer: str
    report: Report
    easel: Page  # Markup is drawn on this page.
    is_updating: bool = False

    def check(self, state, page, sources: Sources, sizes, schemes=SCHEMES):
        fonts = system_fonts(page)
        assert not fonts, f"{state} shows fonts that are not bundled: {fonts}"
        if self.is_updating:
            shutil.rmtree(self.folder / state, ignore_errors=True)
        problems = []
        variants_by_markup = defaultdict(list)
        for size in sizes:
            for scheme in schemes:
                for each in (page, self.easel):
                    each.set_viewport_size(dict(zip(("width", "height"), SIZES[size], strict=True)))
                    each.emulate_media(color_scheme=scheme, reduced_motion="reduce")
                # Replays and booths set their own scheme, and ignore the browser's.
                page.evaluate(
                    "(s) => { const d = document.documentElement.dataset; d.theme &&= s }", scheme
                )
                variant = f"{size}-{scheme}"
                actual = picture_of(page)
                if self.is_updating:
                    markup = sources.markup()
                    variants_by_markup[markup].append(variant)
                    problems.append(self._update_picture(f"{state}/{variant}", actual, markup))
                else:
                    problems.append(self._compare(state, variant, actual))
        if self.is_updating:
            self._update_markup(state, variants_by_markup)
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

    def _compare(self, state, variant, actual):
        name = f"{state}/{variant}"
        picture = self.folder / f"{name}.png"
        html = self._find_html(state, variant)
        if not (picture.exists() and html):
            return f"{name}: there is no baseline"
        renderer, markup = self._read(html)
        if renderer == self.renderer:
            return self.report.compare(name, picture.read_bytes(), actual, "the committed picture")
        expected = draw(markup, self.easel)
        return self.report.compare(name, expected, actual, "the committed markup, drawn here")

    def _update_picture(self, name, actual, markup):
        self._write(f"{name}.png", actual)
        # Markup that does not draw its picture would fail on every other renderer.
        return self.report.compare(name, draw(markup, self.easel), actual, "its own markup")

    def _update_markup(self, state, variants_by_markup):
        for markup, variants in variants_by_markup.items():
            stem = _SHARED_STEM if len(variants_by_markup) == 1 else "+".join(sorted(variants))
            html = markup.html.replace("</head>", _ORIGIN.format(self.renderer, markup.css_name))
            self._write(f"{state}/{stem}.html", html.encode())
            self._write(f"styles/{markup.css_name}", markup.css.encode())

    def _write(self, name, content):
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)

    def _find_html(self, state, variant):
        for file in self.folder.glob(f"{state}/*.html"):
            if file.stem == _SHARED_STEM or variant in file.stem.split("+"):
                return file
        return None

    def _read(self, file):
        html = file.read_text("utf-8")
        origin = _FOUND_ORIGIN.search(html)
        css = (self.folder / "styles" / origin[2]).read_text("utf-8")
        return origin[1], Markup(html.replace(origin[0], "</head>"), css)
