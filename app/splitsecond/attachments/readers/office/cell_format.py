"""A number, written as its cell's format displays it. xlfmt does it, with its faults corrected."""

import re
from collections import Counter

from xlfmt import format_value

_DAY_S = 86_400
_LOCALE = r"\[\$-[^\]]*\]"
_LITERAL = r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]|AM/PM|A/P|General'
# xlfmt drops a date's full stops, and lacks East Asia's codes for weekdays and eras.
_DATE_CODES = {".": r"\.", "aaa": "ddd", "aaaa": "dddd", "g": "", "e": "yyyy", "ee": "yyyy"}


def as_displayed(number: float, code: str, is_1904: bool) -> str:
    general = f"{number:.15g}".upper()  # Excel keeps 15 digits, and shows as many as fit.
    code = re.sub(_LOCALE, "", code)
    if code.lower() in ("general", "@", ""):
        return general
    symbols = re.sub(_LITERAL, "", code, flags=re.IGNORECASE).lower()
    try:
        if re.search("[ymdhs]", symbols):
            text = _date_or_time(number, code, symbols, is_1904)
        else:
            text = _number(general, code)
    except (ArithmeticError, ValueError):
        return general
    is_unreadable = "###" in text or not text.strip()  # A format such as ";;;" hides the value.
    return general if is_unreadable else text.strip()


def _number(general: str, code: str) -> str:
    digits = re.sub(r"\d", "0", re.sub(r"^-?\d+", "0", general))
    code = re.sub("(?i)General", digits, code)
    number = float(general)
    text = str(format_value(number, code)).strip()
    if number >= 0 or not re.search("[1-9]", text):
        return text
    # A format may show the sign only by a colour, which plain text lacks.
    marks = Counter(text) - Counter(str(format_value(-number, code)))
    return f"-{text}" if set(marks) <= set("0123456789., ") else text


def _date_or_time(days: float, code: str, symbols: str, is_1904: bool) -> str:
    if days < 0 and not re.search("[yd]", symbols):
        return "-" + _date_or_time(-days, code, symbols, is_1904)
    if "s" not in symbols:  # Excel cuts off the units that it does not show. xlfmt would round.
        unit_s = 60 if "m" in symbols else 3600
        days = round(days * _DAY_S) // unit_s * unit_s / _DAY_S
    tokens = re.findall(rf"(?i){_LITERAL}|\.0|a+|e+|.", code)
    code = "".join(_DATE_CODES.get(token.lower(), token) for token in tokens)
    return str(format_value(days, code, date1904=is_1904))
