"""The contrast between two colours, from 1 to 21, as WCAG defines it."""

BLACK, WHITE = "#000", "#fff"
MIN_FOR_LARGE_TEXT = 3

_WEIGHTS = (0.2126, 0.7152, 0.0722)


def contrast(one: str, other: str) -> float:
    darker, lighter = sorted(map(_luminance, (one, other)))
    return (lighter + 0.05) / (darker + 0.05)


def _luminance(colour: str) -> float:
    digits = colour[1:] if len(colour) == 7 else "".join(2 * digit for digit in colour[1:])
    channels = (value / 255 for value in bytes.fromhex(digits))
    linear = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels)
    return float(sum(weight * c for weight, c in zip(_WEIGHTS, linear, strict=True)))
