"""The calculator's functions are exact where they can be, and refuse to make huge numbers."""

import decimal
import math
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from random import Random
from typing import NamedTuple

from splitsecond.tools.registered_tool import ToolError

MAX_DIGITS = 1000
TOO_LARGE = f"A number in this would have over {MAX_DIGITS} digits."
TOO_SMALL = f"A number in this would be below 1e-{MAX_DIGITS}."
CONSTANTS = {"pi": math.pi, "tau": math.tau, "e": math.e}
RADIANS = "angles are in radians"

_LIMIT = 10**MAX_DIGITS
_MAX_EXACT_BITS = 2 * _LIMIT.bit_length()
_DECIMAL_ERROR = Fraction(1, 10**38)
_FLOAT_ERROR = Fraction(1, 2**48)


class Arithmetic:
    """Arithmetic that records whether it has rounded. `jitter` adds random error to a rounding."""

    def __init__(self, jitter: Random | None = None) -> None:
        self.is_exact = True
        self.notes: set[str] = set()  # These name readings that may not have been meant.
        self._jitter = jitter
        traps = [decimal.Overflow, decimal.Underflow, decimal.InvalidOperation]
        self._context = decimal.Context(40, Emin=-MAX_DIGITS, Emax=MAX_DIGITS, traps=traps)

    def bounded(self, x: Fraction) -> Fraction:
        if abs(x) >= _LIMIT:
            raise ToolError(TOO_LARGE)
        if 0 < abs(x) * _LIMIT < 1:
            raise ToolError(TOO_SMALL)
        if x.denominator.bit_length() > _MAX_EXACT_BITS:
            return self.rounded(self._decimal(x))
        return x

    def power(self, base: Fraction, exponent: Fraction) -> Fraction:
        if base in (0, 1):
            return base**exponent.numerator
        if base < 0:
            if exponent.denominator % 2 == 0:
                raise ToolError("This root of a negative number is not a real number.")
            return self.power(-base, exponent) * (-1 if exponent.numerator % 2 else 1)
        if root := _exact_root(base, exponent.denominator):
            bits = max(root.numerator, root.denominator).bit_length() - 1
            if bits * abs(exponent.numerator) <= _MAX_EXACT_BITS:
                return self.bounded(root**exponent.numerator)
        power = self._context.power(self._decimal(base), self._decimal(exponent))
        return self.bounded(self.rounded(power))

    def exp(self, x: Fraction) -> Fraction:
        return self.rounded(self._context.exp(self._decimal(x))) if x else Fraction(1)

    def ln(self, x: Fraction) -> Fraction:
        if x <= 0:
            raise ToolError("Only a number above zero has a logarithm.")
        return self.rounded(self._context.ln(self._decimal(x))) if x != 1 else Fraction(0)

    def log(self, x: Fraction, base: Fraction | None = None) -> Fraction:
        if base is None:
            self.notes.add("log is to base 10")
            base = Fraction(10)
        was_exact = self.is_exact
        log = self.ln(x) / self.ln(base)
        whole, bits = round(log), max(base.numerator, base.denominator).bit_length() - 1
        if bits * abs(whole) <= _MAX_EXACT_BITS and base**whole == x:
            self.is_exact = was_exact
            return Fraction(whole)
        return log

    def through_floats(self, function: Callable[[float], float], x: Fraction) -> Fraction:
        near = x if float(x) == x else self.rounded(float(x))
        return self.rounded(function(float(near)))

    def _decimal(self, x: Fraction) -> Decimal:
        near = self._context.divide(x.numerator, x.denominator)
        if Fraction(near) == x:
            return near
        x = self.rounded(near)
        return self._context.divide(x.numerator, x.denominator)

    def rounded(self, x: Decimal | float) -> Fraction:
        self.is_exact = False
        error = _FLOAT_ERROR if isinstance(x, float) else _DECIMAL_ERROR
        return Fraction(x) * (1 + error * Fraction(self._jitter.gauss() if self._jitter else 0))


def _exact_root(x: Fraction, degree: int) -> Fraction | None:
    if degree == 1:
        return x
    if degree > max(x.numerator, x.denominator).bit_length():
        return None
    root = Fraction(_whole_root(x.numerator, degree), _whole_root(x.denominator, degree))
    return root if root**degree == x else None


def _whole_root(n: int, degree: int) -> int:
    if degree == 2:
        return math.isqrt(n)
    root = 0
    for bit in reversed(range(n.bit_length() // degree + 1)):
        if (root | 1 << bit) ** degree <= n:
            root |= 1 << bit
    return root


class Function(NamedTuple):
    apply: Callable[..., Fraction | int]  # It takes an `Arithmetic` and then the arguments.
    min_arguments: int = 1
    max_arguments: float = 1


def factorial(x: Fraction) -> Fraction:
    n = _count(x, "A factorial")
    if n > MAX_DIGITS:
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
    if fewer > 0 and fewer * math.log10(n // fewer) > MAX_DIGITS:  # C(n, k) is at least (n/k)^k.
        raise ToolError(TOO_LARGE)
    return math.comb(n, k)


def _round(_: Arithmetic, x: Fraction, places: Fraction = Fraction(0)) -> Fraction:
    """Round a half away from zero, as at school."""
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
