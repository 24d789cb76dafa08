"""A plugin that finds the TeX in a text, and leaves prices and variables' dollars alone."""

import re
from collections.abc import Sequence
from itertools import takewhile

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from splitsecond.web.markdown.formula import MAX_TEX_CHARACTERS, formula_html
from splitsecond.web.markdown.lines import GROWING, line_text, mark_as_text

MAX_FORMULA_LINES = 40  # This limits only a formula that starts inside a line.

_BEGIN = (
    r"\\begin\{(?P<name>(?:align(?:ed)?(?:at)?|flalign|gather(?:ed)?|equation|eqnarray|multline"
    r"|split|displaymath|d?cases|array|(?:[pbBvV]|small)?matrix)\*?)\}"
)
_FORMULA = re.compile(
    rf"""(?<!\$) \$\$ (?P<display> (?: \\. | [^\\$`] | \$(?!\$) )++ ) \$\$ (?!\$)
      | (?<!\$) \$ (?P<dollars> (?: \\. | [^\\$`\n] )++ ) \$
      | \\\[ (?P<bracketed> (?: \\[^\[\]] | [^\\`] )++ ) \\\]
      | \\\( (?P<parenthesised> (?: \\[^()] | [^\\`] )++ ) \\\)
      | (?P<environment> {_BEGIN} (?: (?!\\begin\{{(?P=name)\}}) [^`] )*? \\end\{{(?P=name)\}} )
    """,
    re.DOTALL | re.VERBOSE,
)
_ESCAPED_BRACKETS = re.compile(
    r"""# A citation has other text on its line.
        (?: (?<=.) | (?=[^\]]*\].) ) \\\[ \w [\w ,.-]* (?<![ ]) \\\]
      | \\\( [a-z]{4} [a-z ]* \\\)
        # These are parts of regular expressions.
      | (?<=\bs/|/\^) \\\( | \\[(\[] \(? \.[*+]
    """,
    re.VERBOSE,
)

# These judge the text between two dollars.
_COMMAND = re.compile(r"\\[A-Za-z]{2}|\\[$%,;]")
_SCRIPT = re.compile(r"[_^](?:\w\w?|[+*-]|\{.*\})\Z")
_INNER_SCRIPT = re.compile(r"\w[_^][\d{](?!.*[./-]\Z)")
_ARGUMENT = re.compile(r"(?<=[A-Za-z_^])(?:\([^()]*\)|\{[^{}]*\})")  # It may hold words.
_BAD_START = re.compile(r"""\s*(?:[)\]},;:/"'”’?!]|\.(?!\d)|\Z)""")
_BAD_END = re.compile(r"""(?:[(\[{/"“:;&]|[^\s^_]\s*[-–+=*<>]|^[^=]*,)\s*\Z""")
_PROSE = re.compile(
    r"""(?:^|[\w,.;:!?)]) \s [^\W\dA-Z_]{2,} [,.]? \s (?:[\w(]|\Z)  # A word has no operator by it.
      | [^\W\d_]{3} [ ] [^\W\d_]{2}                                # Two words follow each other.
      | [\u3000-\u9fff\uac00-\ud7af\uff00-\uffef] | [\u0590-\u08ff]{2}  # These scripts are prose.
      | \*\* | ^[ €£¥]+$ | \.[ ][A-Z][a-z]{2}
    """,
    re.VERBOSE,
)
# These tell that a dollar belongs to the word or number beside it, as in US$5, 5 $ or $name.
_JOINED_BEFORE = re.compile(r"(?<=[0-9A-Za-z])|(?<=\d )\$ ")
_JOINED_AFTER = re.compile(r"(?!(?:th|st|nd|rd|s)\b)[0-9A-Za-z_${]|(?<=\)\$)\(")
_SPACED_PRICES = re.compile(r"\$ \d[^$]* \$ \d")

_OPENER = re.compile(rf"\$\$(?=\Z|.*[\\^=])|\\\[(?=\Z|.*[\\^=])|{_BEGIN}")
_INNER_OPENER = re.compile(rf"\$\$|\\[(\[]|{_BEGIN}")
_CLOSERS = {"$$": "$$", r"\[": r"\]"}
_STARTS_PROSE = re.compile(r"[-*>\d. ]*[^\W\d_]+[,:*]* [^\W\d_]{2,}[ ,.]|[^\W\d_]{5}|#+ |```")


def plugin(parser: MarkdownIt) -> None:
    parser.inline.ruler.before("escape", "maths", _inline)
    interrupts = ["paragraph", "blockquote", "list"]
    parser.block.ruler.before("table", "maths", _block, {"alt": interrupts})
    parser.block.ruler.before("lheading", "inner_maths", _mark_lines, {"alt": ["paragraph"]})
    parser.add_render_rule("maths", _render)


def formula_at(text: str, start: int, end: int) -> re.Match[str] | None:
    found = _FORMULA.match(text, start, min(end, start + MAX_TEX_CHARACTERS))
    if not found or _ESCAPED_BRACKETS.match(text, start, found.end() + 1):
        return None
    return found if found[0].startswith("\\") or _dollars_hold_maths(found) else None


def _dollars_hold_maths(found: re.Match[str]) -> bool:
    """Judge the text between two dollars, which may as well be two prices or two variables."""
    tex = found["dollars"] or found["display"]
    is_joined_after = bool(_JOINED_AFTER.match(found.string, found.end()))
    if found["dollars"] and tex.endswith(" ") and is_joined_after:
        return False  # The second dollar starts a word, as in "$5 \times $3".
    if _BAD_START.match(tex):
        return False
    has_prose = _PROSE.search(_ARGUMENT.sub("()", tex))
    if _COMMAND.search(tex):
        # The backslash may be a path's, between two prices or variables.
        is_sentence = has_prose and (is_joined_after or tex.endswith(" ("))
        starts_with_price = tex[0].isdigit() and tex.endswith(" ")
        return not (found["dollars"] and (is_sentence or starts_with_price))
    if has_prose or _BAD_END.search(tex):
        return False
    if found["display"]:
        return True
    if tex.startswith(" ") != tex.endswith(" ") or _SPACED_PRICES.match(
        found.string, found.start()
    ):
        return False
    if _SCRIPT.match(tex):
        return True
    is_joined_before = _JOINED_BEFORE.match(found.string, found.start())
    if is_joined_before and is_joined_after:
        return False
    return not (is_joined_before or is_joined_after) or bool(_INNER_SCRIPT.search(tex))


def _inline(state: StateInline, silent: bool) -> bool:
    found = formula_at(state.src, state.pos, state.posMax)
    if not found or not found.lastgroup:
        return False
    if not silent:
        token = state.push("maths", "", 0)
        token.content = found[found.lastgroup]
        token.markup = found[0]
        token.info = "inline" if found.lastgroup in ("dollars", "parenthesised") else "block"
    state.pos = found.end()
    return True


def _block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse a formula that starts a line and runs past it, before its lines can become a list."""
    text = line_text(state, start)
    opener = _OPENER.match(text)
    if not opener or state.is_code_block(start) or _closing(opener, text):
        return False
    if silent:
        return True
    state.line = start + 1
    closing = 0
    for number in range(start + 1, end):
        if not (line := line_text(state, number)):
            continue
        gap = "\n" * (number + 1 - state.line)
        # After a blank line, a sentence or a smaller indent shows that the formula was left open.
        is_outside = _STARTS_PROSE.match(line) or state.sCount[number] < state.blkIndent
        if len(gap) > 1 and (is_outside or len(text) > MAX_TEX_CHARACTERS):
            break
        text += gap + line
        state.line = number + 1
        if closing := _closing(opener, text):
            break
    _push_block(state, start, text, opener, closing)
    return True


def _mark_lines(state: StateBlock, start: int, end: int, _silent: bool) -> bool:
    """Keep a formula that opens inside this line in its paragraph. This rule makes no block."""
    first_line = line_text(state, start)
    position = _unclosed_opener(first_line)
    if position is None:
        return False
    numbers = range(start, min(end, start + MAX_FORMULA_LINES))
    below = (line_text(state, number) for number in numbers[1:])
    lines = [first_line, *takewhile(lambda line: line and "`" not in line, below)]
    text = "\n".join(lines)
    may_end_later = state.env.get(GROWING) and start + len(lines) == state.lineMax
    if found := formula_at(text, position, len(text)):
        mark_as_text(state, numbers[1 : 1 + found[0].count("\n")])
    elif may_end_later and _OPENER.match(first_line, position):
        mark_as_text(state, numbers[1:])
    return False


def _unclosed_opener(line: str) -> int | None:
    position = line.rfind("`") + 1  # No formula holds code.
    while opener := _INNER_OPENER.search(line, position):
        found = _FORMULA.match(line, opener.start(), opener.start() + MAX_TEX_CHARACTERS)
        if not found:
            return opener.start()
        position = found.end()
    return None


def _closing(opener: re.Match[str], text: str) -> int:
    """Return the offset at which the formula ends, if it does so in the text's last line."""
    closer = _CLOSERS.get(opener[0]) or rf"\end{{{opener['name']}}}"
    position = text.find(closer, max(opener.end(), text.rfind("\n")))
    is_nested = position >= 0 and opener["name"] and text.count(opener[0]) > text.count(closer)
    return 0 if position < 0 or is_nested else position + len(closer)


def _push_block(
    state: StateBlock, start: int, text: str, opener: re.Match[str], closing: int
) -> None:
    """Add one element that holds the formula, and any text after it on its last line."""
    opening = state.push("maths_open", "", 1)
    opening.map = [start, state.line]
    opening.hidden = True
    formula = state.push("maths", "", 0)
    formula.info = "block"
    formula.markup = text[: closing or None]
    if closing:
        formula.content = formula.markup if opener["name"] else formula.markup[2:-2]
    rest = state.push("inline", "", 0)
    rest.content = text[len(formula.markup) :].strip()
    rest.children = []
    state.push("maths_close", "", -1).hidden = True


def _render(_renderer: object, tokens: Sequence[Token], index: int, *_rest: object) -> str:
    token = tokens[index]
    return formula_html(token.content.strip(), token.markup, token.info == "block")
