"""The inputs and findings of a stress case.

A wrong outcome raises. A time or a size is only reported against its target, so that the
tests can run the same cases on a machine of any speed.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Finding:
    what: str
    seen: str
    meets_target: bool = True


# A case gets the real model's file, and an empty folder.
Case = Callable[[Path, Path], Iterator[Finding]]


class WrongOutcomeError(Exception):
    pass


def require(is_right: object, otherwise: object) -> None:
    if not is_right:
        raise WrongOutcomeError(str(otherwise)[:500])


def within(what: str, value: float, target: float, unit: str, remark: str = "") -> Finding:
    seen = f"{value:,.3g} {unit}, against {target:g}"
    return Finding(what, f"{seen}; {remark}" if remark else seen, value <= target)
