"""An expression's numbers, names and signs, each in one spelling."""

import re

from splitsecond.tools.offer import ToolError

COMMA = (
    "A comma between digits could be a decimal point, a thousands mark or a separator. "
    "Write 1.5 or 1500, and put a space after a comma between arguments."
)
TIGHT_COMMA = ",,"  # between a whole number and a digit

_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_SPELLINGS = {"**": "^", "×": "*", "·": "*", "⋅": "*", "÷": "/", "π": "pi", "deg": "°"}
_TOKEN = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|log(?:10|2)\b|[a-z]+|\*\*|//|\S")


def tokens(expression: str) -> list[str]:
    text = re.sub("[−–]", "-", expression.translate(_FULL_WIDTH).lower())
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda run: f"^{run[0].translate(_RAISED)} ", text)
    text = re.sub(r"(?<=\s)%(?=\s*-\S)", " mod ", text)
    text = re.sub(r"\bmath\.|^\s*=|=[\s?]*$", "", text)
    if re.search(r"(?<![\d.])(?<!\de[-+])(?<!\de)0[\dx]", text):
        if re.search(r"\d,0", text):
            raise ToolError(COMMA)
        raise ToolError("Write numbers in decimal, without leading zeros. Dates are not numbers.")
    found: list[str] = []
    for match in _TOKEN.finditer(text):
        token, rest = _SPELLINGS.get(match[0], match[0]), text[match.end() :]
        if token == "x" and re.match(r"\s*[\d.(]", rest):  # in 2x+3 it is an unknown
            token = "*"
        if token == "," and found and found[-1].isdecimal() and rest[:1].isdecimal():
            # Neither max(1,500) nor max(1,5, 2) can be told from a list of whole numbers.
            if re.match(r"\d{3}(?!\d)", rest) or re.search(r",\s|;", text):
                raise ToolError(COMMA)
            token = TIGHT_COMMA
        found.append(token)
    return found


def is_number(token: str) -> bool:
    return token.removeprefix(".")[:1].isdecimal()
