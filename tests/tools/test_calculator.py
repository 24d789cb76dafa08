import math
import re
from contextlib import suppress
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from splitsecond.tools.calculator.answer import answer
from splitsecond.tools.calculator.arithmetic import CONSTANTS, FUNCTIONS
from splitsecond.tools.registered_tool import ToolError, ToolResult
from tests.support.tools import use_built_in

ANSWERS = {
    "0.1+0.2": "0.3",
    "17 × 23 =": "391",
    "12 ÷ 8 − 2": "-0.5",
    "3x4 = ?": "12",
    "\uff11\uff12\uff0b\uff13": "15",
    "2^100 + 1": str(2**100 + 1),
    "100!": str(math.factorial(100)),
    "1 + 2*3^2": "19",
    "2^3^2": "512",
    "-2**2": "-4",
    "2^-2": "0.25",
    "3² + 4²": "25",
    "10⁻³": "0.001",
    "1.5e3 + 1e-02": "1500.01",
    "2(3+4)(1+1)": "28",
    "(" * 30 + "1" + ")" * 30: "1",
    "1/3*3": "1",
    "2/3": "about 0.666666666667",
    "10^12/3": "about 333333333333.33",
    "1/7e30": "about 1.42857142857e-31",
    "17 % 5": "2",
    "17 mod 5 + 17//5": "5",
    "2*5 % -3": "-2",
    "3/4 of 10": "7.5",
    "15% of 200": "30",
    "200 * 15% + 1": "31",
    "√16 + math.sqrt(0.25)": "4.5",
    "sqrt(2)": "about 1.41421356237",
    "sqrt(2)^2": "about 2",
    "sqrt(18) - 3*sqrt(2)": "about 0",
    "(sqrt(2) + 1e30) - 1e30": "about 1.41421356237",
    "(-8)^(1/3)": "-2",
    "(-1)^(10^99 + 1)": "-1",
    "0^0 + 0^2": "1",
    "2π": "about 6.28318530718",
    "degrees(asin(sin(pi/2)))": "about 90 (angles are in radians)",
    "ln(e)": "about 1",
    "log(1000)": "3 (log is to base 10)",
    "log2(1/8) + log(81, 3)": "1",
    "sin(30°)": "about 0.5",
    "sin(pi)": "about 0 (angles are in radians)",
    "round(2.5) + round(2.675,2)": "5.68",
    "max(1,5) + gcd(12,24)": "17",
    "comb(52, 5) + comb(2, 3)": "2598960",
    "1000 * (1 + 0.05/365)^(365*30)": "about 4481.22868852",
}
REFUSALS = {
    "comma between digits": ["1,5", "1,000 * 2", "1.234,5", "max(1,500)", "round(2,5)", "ln(1,5)"],
    "Expected an operator": ["1 500", "1.000.000", "1 1/2", "5!!", "1½", "2^3 = 8", "3:4"],
    "two readings": ["6/2(1+2)", "1/2pi", "e^2pi", "1/10% of 50"],
    "percentage in a sum": ["200 + 10%", "10% - 3"],
    "leading zeros": ["2024-01-15", "0x10"],
    "over 1000 digits": [
        *("9**9**9", "99999999!", "1e999999999", "exp(1e99)", "comb(10^9, 10^8)"),
        *("*".join(["9^900"] * 30), "round(1, 10^9)", "1.0001^(10^900)"),
    ],
    "below 1e-1000": ["0.5^(9^9)"],
    "nested": ["(" * 31 + "1" + ")" * 31, "-" * 150 + "1"],
    "divides by zero": ["1/0", "0^-1", "5 mod 0"],
    "not a real number": ["sqrt(-1)"],
    "logarithm": ["ln(0)"],
    "outside its range": ["asin(2)"],
    "too sensitive": ["tan(pi/2)", "sin(1e30)", "1/sin(pi)", "(1+1e-50)^1e50"],
    "whole numbers": ["2.5!"],
    "too few": ["pow(2)"],
    "is unknown": ["five", "open(1)", "5 km", "2x+3"],
    "found the end": ["1 +", "(1", "="],
}


@pytest.mark.parametrize("expression", ANSWERS)
def test_answers_as_a_person_expects(expression):
    assert answer(expression) == ANSWERS[expression]


@pytest.mark.parametrize(
    ("expression", "reason"), [(each, reason) for reason in REFUSALS for each in REFUSALS[reason]]
)
def test_refuses_with_the_reason(expression, reason):
    with pytest.raises(ToolError, match=reason):
        answer(expression)


def test_is_offered_with_a_bounded_input():
    assert use_built_in("calculator", expression="6*7") == ToolResult("42")
    assert "over 200 characters" in use_built_in("calculator", expression="1+" * 100 + "1").text


@given(st.lists(st.decimals(-1e9, 1e9, places=3), min_size=4, max_size=4))
def test_decimals_are_exact(numbers):
    a, b, c, d = map(Fraction, numbers)
    assert Fraction(answer("{:f} - {:f} * ({:f})^2 + {:f}".format(*numbers))) == a - b * c**2 + d


NUMBERS = st.sampled_from(["0", "1", "-1", "0.5", "3", "400", "1e999", "1e-999", *CONSTANTS])
EXPRESSIONS = st.recursive(
    NUMBERS,
    lambda inner: (
        st.builds("({}){}({})".format, inner, st.sampled_from([*"+-*/^%", ""]), inner)
        | st.builds("{}({})".format, st.sampled_from([*FUNCTIONS]), inner)
        | st.builds("{}({}, {})".format, st.sampled_from([*FUNCTIONS]), inner, inner)
    ),
    max_leaves=5,
)


@settings(max_examples=200)
@given(EXPRESSIONS | st.text("019.,e+-*/^%!()°²√x ", max_size=12) | st.text(max_size=8))
def test_anything_gives_a_number_or_a_reason(expression):
    with suppress(ToolError):
        assert re.fullmatch(r"(about )?-?[\d.]+(e[-+]\d+)?( \(.*\))?", answer(expression))
