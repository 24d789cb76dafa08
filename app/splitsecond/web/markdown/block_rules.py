"""Block rules that leave a line as text, where CommonMark would take its sign for a mark."""

import re

from markdown_it import MarkdownIt
from markdown_it.parser_block import RuleFuncBlockType
from markdown_it.rules_block import StateBlock, blockquote, heading, lheading, list_block, paragraph

from splitsecond.web.markdown.lines import line_text

MAX_NESTING = 24  # This must be below the parser's own limit, past which it drops the text.

_TEXT = re.compile(
    r"""> [\d=] | >>>[ ]    # These are comparisons, and Python's prompt.
      | \d{4,} [.)]         # This is a year.
      | \*[ ]\*[ ]          # This is a crontab.
    """,
    re.VERBOSE,
)
_TEXT_IN_ITEM = re.compile(r"[-+>] ?[$€£]?\d|# ")  # Two are "- > 90%" and "- # of rows".
_NUMBER = re.compile(r"\d+[.)]")
_SUBTRACTION = re.compile(r" *[\d.,]*\d *\n *[-*] +\d[\d.,]* *")
_UNDERLINE = re.compile(r"={3,}|-{3,}")


def plugin(parser: MarkdownIt) -> None:
    rules = parser.block.ruler
    rules.at("blockquote", _unless_text(blockquote), {"alt": ["paragraph", "blockquote", "list"]})
    rules.at("list", _unless_text(list_block), {"alt": ["paragraph", "blockquote"]})
    rules.at("heading", _unless_text(heading), {"alt": ["paragraph", "blockquote"]})
    rules.at("lheading", _underlined_heading)
    rules.before("table", "text_line", _text_line, {"alt": ["list"]})


def _text_line(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """End a list at a line that is no item, and parse whatever is nested too deep as text."""
    if silent:
        return _is_text(state, start)
    return state.level >= MAX_NESTING and paragraph(state, start, end, silent)


def _unless_text(rule: RuleFuncBlockType) -> RuleFuncBlockType:
    def checked(state: StateBlock, start: int, end: int, silent: bool) -> bool:
        return not _is_text(state, start) and rule(state, start, end, silent)

    return checked


def _is_text(state: StateBlock, number: int) -> bool:
    line = line_text(state, number)
    if _TEXT.match(line):
        return True
    if _NUMBER.fullmatch(line):  # With nothing indented under it, this is an answer and no item.
        return state.sCount[number + 1] <= state.sCount[number] or state.isEmpty(number + 1)
    last = state.tokens[-1] if state.tokens else None
    if last and last.type == "list_item_open" and last.map and last.map[0] == number:
        return bool(_TEXT_IN_ITEM.match(line))
    start_above = state.eMarks[number - 2] + 1 if number > 1 else 0
    return bool(_SUBTRACTION.fullmatch(state.src, start_above, state.eMarks[number]))


def _underlined_heading(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse a heading of one line. Under more lines, a rule is a rule, and a lone = is a sign."""
    is_underlined = start + 1 < end and _UNDERLINE.fullmatch(line_text(state, start + 1))
    return bool(is_underlined) and lheading(state, start, start + 2, silent)
