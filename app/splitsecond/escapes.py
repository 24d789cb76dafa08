"""Escaping of foreign text, so that it stays text in a terminal or in Markdown."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def inert(text: str) -> str:
    """Escape lone surrogates, and all control characters but tabs and line feeds."""
    return _CONTROL.sub(lambda control: ascii(control[0])[1:-1], text)


def fenced(text: str, language: str = "") -> str:
    fence = fence_for(text)
    body = text.removesuffix("\n")
    return f"{fence}{language}\n{body}\n{fence}"


def fence_for(text: str) -> str:
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(3, longest + 1)
