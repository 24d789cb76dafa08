"""The names that an expression may use."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from splitsecond.tools.calculator.arithmetic import MAX_DIGITS, TOO_LARGE, Arithmetic
from splitsecond.tools.offer import ToolError

CONSTANTS = {"pi": math.pi, "tau": math.tau, "e": math.e}
RADIANS = "angles are in radians"


class Function(NamedTuple):
    apply: Callable[..., Fraction | int]  # to an `Arithmetic`, and the arguments
    least: int = 1
    most: float = 1


def factorial(x: Fraction) -> Fraction:
    if (n := _count(x, "A factorial")) > MAX_DIGITS:
        raise ToolError(TOO_LARGE)
    return Fraction(math.factorial(n))


def _whole(x: Fraction, what: str) -> int:
    if x.denominator != 1:
        raise ToolError(f"{what} needs whole numbers.")
    return x.numerator


def _count(x: Fraction, what: str) -> int:
    if x < 0:
        raise ToolError(f"{what} needs numbers that are not negative.")
    return _whole(x, what)


def _choose(_: Arithmetic, total: Fraction, chosen: Fraction) -> int:
    n, k = _count(total, "comb"), _count(chosen, "comb")
    fewer = min(k, n - k)
    if fewer > 0 and fewer * math.log10(n // fewer) > MAX_DIGITS:  # it is at least (n/k)^k
        raise ToolError(TOO_LARGE)
    return math.comb(n, k)


def _round(_: Arithmetic, x: Fraction, places: Fraction = Fraction(0)) -> Fraction:
    """A half goes away from zero, as at school."""
    if abs(places) > MAX_DIGITS:
        raise ToolError(TOO_LARGE)
    scale = Fraction(10) ** _whole(places, "Rounding to places")
    return math.floor(abs(x) * scale + Fraction(1, 2)) / scale * (-1 if x < 0 else 1)


def _of_floats(function: Callable[[float], float], *notes: str) -> Function:
    def apply(arithmetic: Arithmetic, x: Fraction) -> Fraction:
        arithmetic.notes.update(notes)
        return arithmetic.through_floats(function, x)

    return Function(apply)


_CIRCULAR = (math.sin, math.cos, math.tan, math.asin, math.acos, math.atan)
_OTHERS = (math.sinh, math.cosh, math.tanh, math.degrees, math.radians)

FUNCTIONS = {
    "sqrt": Function(lambda a, x: a.power(x, Fraction(1, 2))),
    "cbrt": Function(lambda a, x: a.power(x, Fraction(1, 3))),
    "pow": Function(Arithmetic.power, 2, 2),
    "exp": Function(Arithmetic.exp),
    "ln": Function(Arithmetic.ln),
    "log": Function(Arithmetic.log, 1, 2),
    "log2": Function(lambda a, x: a.log(x, Fraction(2))),
    "log10": Function(lambda a, x: a.log(x, Fraction(10))),
    "abs": Function(lambda _, x: abs(x)),
    "round": Function(_round, 1, 2),
    "floor": Function(lambda _, x: math.floor(x)),
    "ceil": Function(lambda _, x: math.ceil(x)),
    "min": Function(lambda _, *xs: min(xs), 2, math.inf),
    "max": Function(lambda _, *xs: max(xs), 2, math.inf),
    "gcd": Function(lambda _, *xs: math.gcd(*(_whole(x, "gcd") for x in xs)), 2, math.inf),
    "lcm": Function(lambda _, *xs: math.lcm(*(_whole(x, "lcm") for x in xs)), 2, math.inf),
    "factorial": Function(lambda _, x: factorial(x)),
    "comb": Function(_choose, 2, 2),
    **{function.__name__: _of_floats(function, RADIANS) for function in _CIRCULAR},
    **{function.__name__: _of_floats(function) for function in _OTHERS},
}
