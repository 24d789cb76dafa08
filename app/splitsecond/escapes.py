"""Escaping of foreign text, so that it is safe to print in a terminal."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def inert(text: str) -> str:
    """Escape lone surrogates, and all control characters but tabs and line feeds."""
    return _CONTROL.sub(lambda control: ascii(control[0])[1:-1], text)
