"""An expression is evaluated by recursive descent. Whatever has two readings is refused.

Python's `ast` would save little, because 5!, 15%, 30° and 2(3 + 4) would need rewriting first.
"""

import math
import operator
import re
from collections.abc import Callable, Sequence
from fractions import Fraction

from splitsecond.tools.calculator.arithmetic import (
    CONSTANTS,
    FUNCTIONS,
    MAX_DIGITS,
    RADIANS,
    TOO_LARGE,
    Arithmetic,
    factorial,
)
from splitsecond.tools.registered_tool import ToolError

MAX_DEPTH = 30

_END = ""
_PRODUCTS: dict[str, Callable[[Fraction, Fraction], Fraction]] = {
    "*": operator.mul,
    "of": operator.mul,
    "/": operator.truediv,
    "//": lambda a, b: Fraction(a // b),
    "%": operator.mod,
    "mod": operator.mod,
}
_PERCENT = (
    "A percentage in a sum could be of the other number, or of 1. "
    "Write 200 * 1.1 or 200 + 0.1, and mod for a remainder."
)
_UNWRITTEN = "After a division or a power, an unwritten * has two readings. Add * or brackets."
_COMMA = (
    "A comma between digits could be a decimal point, a thousands mark or a separator. "
    "Write 1.5 or 1500, and put a space after a comma between arguments."
)
_TIGHT_COMMA = ",,"  # This stands for a comma between a whole number and a digit.

_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_SPELLINGS = {"**": "^", "×": "*", "·": "*", "⋅": "*", "÷": "/", "π": "pi", "deg": "°"}
_TOKEN = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|log(?:10|2)\b|[a-z]+|\*\*|//|\S")


def tokens(expression: str) -> list[str]:
    """Split an expression into numbers, names and signs, each in one spelling."""
    text = re.sub("[−–]", "-", expression.translate(_FULL_WIDTH).lower())
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda run: f"^{run[0].translate(_RAISED)} ", text)
    text = re.sub(r"(?<=\s)%(?=\s*-\S)", " mod ", text)
    text = re.sub(r"\bmath\.|^\s*=|=[\s?]*$", "", text)
    if re.search(r"(?<![\d.])(?<!\de[-+])(?<!\de)0[\dx]", text):
        if re.search(r"\d,0", text):
            raise ToolError(_COMMA)
        raise ToolError("Write numbers in decimal, without leading zeros. Dates are not numbers.")
    found: list[str] = []
    for match in _TOKEN.finditer(text):
        token, rest = _SPELLINGS.get(match[0], match[0]), text[match.end() :]
        if token == "x" and re.match(r"\s*[\d.(]", rest):  # In 2x+3, x is a variable.
            token = "*"
        if token == "," and found and found[-1].isdecimal() and rest[:1].isdecimal():
            # Neither max(1,500) nor max(1,5, 2) can be told from a list of whole numbers.
            if re.match(r"\d{3}(?!\d)", rest) or re.search(r",\s|;", text):
                raise ToolError(_COMMA)
            token = _TIGHT_COMMA
        found.append(token)
    return found


def _is_number(token: str) -> bool:
    return token.removeprefix(".")[:1].isdecimal()


class Expression:
    def __init__(self, tokens: Sequence[str], arithmetic: Arithmetic) -> None:
        self._tokens = [*tokens, _END, _END]
        self._arithmetic = arithmetic
        self._at = 0
        self._depth = 0
        self._percentage = (0, 0)  # This is the range of the latest percentage's tokens.

    def value(self) -> Fraction:
        value = self._sum()
        self._expect(_END)
        if "°" in self._tokens and not {"asin", "acos", "atan"} & {*self._tokens}:
            self._arithmetic.notes.discard(RADIANS)
        return value

    def _sum(self) -> Fraction:
        value = self._product()
        while sign := self._take("+", "-"):
            start, term = self._at, self._product()
            if self._percentage == (start, self._at):
                raise ToolError(_PERCENT)
            value = self._arithmetic.bounded(value + term if sign == "+" else value - term)
        return value

    def _product(self) -> Fraction:
        value, last = self._signed(), "*"
        while True:
            sign = self._take(*_PRODUCTS)
            if not (sign or self._has_unwritten_times()):
                return value
            is_tight = sign is None or self._tokens[self._at - 2 : self._at] == ["%", "of"]
            if is_tight and last not in ("*", "of"):
                raise ToolError(_UNWRITTEN)
            last = sign or "*"
            value = self._arithmetic.bounded(_PRODUCTS[last](value, self._signed()))

    def _signed(self) -> Fraction:
        # Every recursion passes through here, so this check bounds them all.
        if self._depth > MAX_DEPTH:
            raise ToolError(f"This is nested over {MAX_DEPTH} deep.")
        self._depth += 1
        if sign := self._take("+", "-"):
            value = self._signed() * (1 if sign == "+" else -1)
        elif self._take("√"):
            value = self._arithmetic.power(self._signed(), Fraction(1, 2))
        else:
            value = self._power()
        self._depth -= 1
        return value

    def _power(self) -> Fraction:
        base = self._suffixed()
        if not self._take("^"):
            return base
        exponent = self._signed()
        if self._has_unwritten_times():
            raise ToolError(_UNWRITTEN)
        return self._arithmetic.power(base, exponent)

    def _suffixed(self) -> Fraction:
        start, value = self._at, self._atom()
        if self._take("!"):
            return self._arithmetic.bounded(factorial(value))
        if self._take("°"):
            self._arithmetic.notes.add(RADIANS)
            return value * self._arithmetic.rounded(math.pi) / 180
        following = self._tokens[self._at + 1]
        if not (_is_number(following) or _opens_a_factor(following)) and self._take("%"):
            if following in ("+", "-") and self._tokens[start - 1] not in ("*", "/"):
                raise ToolError(_PERCENT)
            self._percentage = (start, self._at)
            return value / 100
        return value

    def _atom(self) -> Fraction:
        if name := self._take(*CONSTANTS):
            return self._arithmetic.rounded(CONSTANTS[name])
        if name := self._take(*FUNCTIONS):
            return self._call(name)
        if self._take("("):
            value = self._sum()
            self._expect(")")
            return value
        number = self._tokens[self._at]
        if not _is_number(number):
            raise self._unexpected("a number")
        if abs(int(number.partition("e")[2] or 0)) > MAX_DIGITS:
            raise ToolError(TOO_LARGE)
        self._at += 1
        return self._arithmetic.bounded(Fraction(number))

    def _call(self, name: str) -> Fraction:
        function = FUNCTIONS[name]
        self._expect("(")
        arguments = [self._sum()]
        while comma := self._take(",", _TIGHT_COMMA):
            if comma == _TIGHT_COMMA and function.min_arguments == 1:
                raise ToolError(_COMMA)
            arguments.append(self._sum())
        self._expect(")")
        if not function.min_arguments <= len(arguments) <= function.max_arguments:
            few_or_many = "few" if len(arguments) < function.min_arguments else "many"
            raise ToolError(f"{name} was given too {few_or_many} numbers.")
        return self._arithmetic.bounded(Fraction(function.apply(self._arithmetic, *arguments)))

    def _has_unwritten_times(self) -> bool:
        return _opens_a_factor(self._tokens[self._at])

    def _take(self, *wanted: str) -> str | None:
        token = self._tokens[self._at]
        if token not in wanted:
            return None
        self._at += 1
        return token

    def _expect(self, token: str) -> None:
        if self._take(token) is None:
            raise self._unexpected(f'"{token}"' if token else "an operator")

    def _unexpected(self, wanted: str) -> ToolError:
        token = self._tokens[self._at]
        if token == _TIGHT_COMMA or (token == "," and _is_number(self._tokens[self._at + 1])):
            return ToolError(_COMMA)
        if token.isalpha() and not _opens_a_factor(token) and token not in _PRODUCTS:
            names = ", ".join([*CONSTANTS, *FUNCTIONS])
            return ToolError(f'"{token}" is unknown. Use numbers, + - * / ^, and {names}.')
        found = f'"{token}"' if token else "the end"
        return ToolError(f"Expected {wanted}, but found {found}.")


def _opens_a_factor(token: str) -> bool:
    # A number is left out, because "1 500" is no product.
    return token in ("(", "√") or token in CONSTANTS or token in FUNCTIONS
