"""Numbers as people type them. A comma or a space may separate numbers, or group thousands."""

import re
from itertools import pairwise
from typing import Any

from pydantic import ValidationError, ValidatorFunctionWrapHandler

_GROUPED = re.compile(r"[1-9]\d{0,2}(?:[,'’\s]\d{3})+(?:\.\d+)?")
# A point or an apostrophe separates no list, and no number in a list starts like "024".
_CERTAIN_MARK = re.compile(r"(?<=\d)(?:[.'’](?=\d{3}\b)|[, ](?=0\d\d\b))")
_SEPARATOR = re.compile(r"(?<=\d)[ ,;]+(?=\d)")
# "64,128" is the usual way to write a list, so only a smaller number may be a count of thousands.
_BELOW_64 = r"[1-9]|[1-5]\d|6[0-3]"
_BELOW_1000 = r"[1-9]\d{0,2}"


def listed(value: Any) -> Any:
    return re.findall(r"[^\s,;]+", value) if isinstance(value, str) else value


def ungrouped(text: str) -> str:
    """Remove the marks between a single number's thousands. Other text is left as it is."""
    return re.sub(r"[^\d.]", "", text) if _GROUPED.fullmatch(text.strip()) else text


def whole_numbers(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """Parse a list. Raise `ValueError` if it has two readings, and neither is clearly meant."""
    if not isinstance(value, str):
        return validate(value)
    likely, other = _readings(" ".join(value.split()))
    try:
        others = validate(listed(other))
    except ValidationError:
        return validate(listed(likely))
    try:
        numbers = validate(listed(likely))
    except ValidationError:
        # A number that is merely too small, as in "32,128,512", must not become thousands.
        if len(others) > 1 and _ascends(others):
            return others
        raise
    only_likely_ascends = _ascends(numbers) and not _ascends(others)
    if numbers == others or only_likely_ascends:
        return numbers
    first, second = ("; ".join(map(str, reading)) for reading in (numbers, others))
    raise ValueError(f'"{value}" can be read in two ways. Write "{first}" or "{second}"')


def _readings(typed: str) -> tuple[str, str]:
    """Return the list's two readings, the likelier first.

    One takes the doubtful marks as separators, and the other as grouping thousands.
    """
    separators = set(_SEPARATOR.findall(typed))
    has_two_kinds = len(separators) > 1
    mark = "," if "," in separators else " "
    thousands = _BELOW_1000 if has_two_kinds else _BELOW_64
    separated = _CERTAIN_MARK.sub("", typed)
    grouped = re.sub(rf"\b({thousands}){mark}(?=\d{{3}}\b)", r"\1", separated)
    return (grouped, separated) if has_two_kinds else (separated, grouped)


def _ascends(numbers: tuple[int, ...]) -> bool:
    return all(a < b for a, b in pairwise(numbers))
