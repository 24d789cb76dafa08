"""The report compares pictures, and writes a folder that shows how they differ."""

import html
import io
import shutil
from pathlib import Path

from PIL import Image, ImageChops

_KINDS = ("expected", "actual", "difference")
_STYLE = "body { font-family: sans-serif } div { display: flex; gap: 1em } img { width: 100% }"


class Report:
    def __init__(self, folder: Path):
        self.page = folder / "index.html"
        self._folder = folder
        self._sections = []
        shutil.rmtree(folder, ignore_errors=True)

    def compare(self, name: str, expected_png: bytes, actual_png: bytes, basis: str) -> str | None:
        """Return a description of the difference, or None if every pixel matches."""
        expected, actual = (
            Image.open(io.BytesIO(p)).convert("RGB") for p in (expected_png, actual_png)
        )
        size = tuple(map(max, expected.size, actual.size))
        padded = [image.crop((0, 0, *size)) for image in (expected, actual)]
        red, green, blue = ImageChops.difference(*padded).split()
        changed = ImageChops.lighter(ImageChops.lighter(red, green), blue).point(
            lambda v: v and 255
        )
        if expected.size == actual.size and not changed.getbbox():
            return None
        faded = Image.blend(padded[1], Image.new("RGB", size, "white"), 0.8)
        difference = Image.composite(Image.new("RGB", size, "red"), faded, changed)
        problem = f"{name}: {changed.histogram()[255]:,} pixels differ from {basis}"
        self._add(name.replace("/", "-"), problem, (expected, actual, difference))
        return problem

    def _add(self, stem, problem, images):
        self._folder.mkdir(parents=True, exist_ok=True)
        figures = ""
        for kind, image in zip(_KINDS, images, strict=True):
            file = f"{stem}-{kind}.png"
            image.save(self._folder / file)
            figures += f'<a href="{file}">{kind}<img src="{file}" alt=""></a>'
        self._sections.append(f"<h2>{html.escape(problem)}</h2><div>{figures}</div>")
        head = (
            f"<!doctype html><meta charset=utf-8><title>Screenshots</title><style>{_STYLE}</style>"
        )
        self.page.write_text("\n".join([head, *self._sections]), "utf-8")
