"""An answer is exact, or says "about" and has only the digits that can be relied on.

A sum that had to be rounded is done again with jitter. Digits that move are left out, so that
sin(pi) is about 0, and tan(pi/2) is an error rather than a large number.
"""

import asyncio
import decimal
from collections.abc import Sequence
from fractions import Fraction
from random import Random
from typing import Any

from splitsecond.protocol.request import Tool
from splitsecond.tools.calculator.arithmetic import TOO_LARGE, TOO_SMALL, Arithmetic
from splitsecond.tools.calculator.expression import Expression, tokens
from splitsecond.tools.registered_tool import Parameter, RegisteredTool, ToolContext, ToolError

ROUNDED_DIGITS = 12
MAX_EXACT_PLACES = 40
TRIALS = 6
NEGLIGIBLE = Fraction(1, 10**9)

_SENSITIVE = "This is undefined, or too sensitive to rounding to work out."
_EXPRESSION = Parameter("expression", "Arithmetic such as (2 + 3) * 4^2", 200)


def answer(expression: str) -> str:
    parts, arithmetic = tokens(expression), Arithmetic()
    value = _value(parts, arithmetic)
    if not arithmetic.is_exact:
        text = _about(value, _uncertainty(parts, value))
    elif (value * 10**MAX_EXACT_PLACES).denominator == 1:
        text = _in_full(value)
    else:
        text = _about(value, Fraction(0))
    return text + "".join(f" ({note})" for note in sorted(arithmetic.notes))


def _value(parts: Sequence[str], arithmetic: Arithmetic) -> Fraction:
    try:
        return Expression(parts, arithmetic).value()
    except ZeroDivisionError as error:
        raise ToolError("This divides by zero.") from error
    except decimal.Overflow as error:
        raise ToolError(TOO_LARGE) from error
    except decimal.Underflow as error:
        raise ToolError(TOO_SMALL) from error
    except (ArithmeticError, ValueError) as error:
        raise ToolError("A function was given a number outside its range.") from error


def _uncertainty(parts: Sequence[str], value: Fraction) -> Fraction:
    """Return the furthest that jitter moves the value in several trials."""
    shifts = []
    for seed in range(TRIALS):
        try:
            shifts.append(abs(_value(parts, Arithmetic(Random(seed))) - value))
        except ToolError as error:
            # Other errors say little: jitter can push asin(sin(pi/2)) over the edge.
            if str(error) in (TOO_LARGE, TOO_SMALL):
                raise ToolError(_SENSITIVE) from error
    if not shifts:
        raise ToolError(_SENSITIVE)
    return max(shifts)


def _in_full(value: Fraction) -> str:
    whole, places = divmod(int(abs(value) * 10**MAX_EXACT_PLACES), 10**MAX_EXACT_PLACES)
    sign = "-" if value < 0 else ""
    return f"{sign}{whole}.{places:0{MAX_EXACT_PLACES}}".rstrip("0").removesuffix(".")


def _about(value: Fraction, uncertainty: Fraction) -> str:
    # A large amount keeps its cents.
    wanted = max(ROUNDED_DIGITS, len(str(abs(int(value)))) + 2 if abs(value) < 10**20 else 0)
    digits = sum(uncertainty * 10**place <= abs(value) for place in range(1, wanted + 1))
    if not digits:
        if uncertainty < NEGLIGIBLE:
            return "about 0"
        raise ToolError(_SENSITIVE)
    context = decimal.Context(digits, decimal.ROUND_HALF_UP)
    number = context.divide(value.numerator, value.denominator).normalize(context)
    return f"about {number:f}" if -7 < number.adjusted() < digits else f"about {number:e}"


async def _calculate(arguments: dict[str, Any], _: ToolContext) -> str:
    return await asyncio.to_thread(answer, _EXPRESSION.read(arguments))


CALCULATOR = RegisteredTool(
    Tool("calculator", "Work out arithmetic.", _EXPRESSION.schema), _calculate
)
