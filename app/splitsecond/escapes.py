"""Text from elsewhere, as a terminal may be given it."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def inert(text: str) -> str:
    """With lone surrogates spelt out, and control characters other than tabs and line feeds."""
    return _CONTROL.sub(lambda control: ascii(control[0])[1:-1], text)
