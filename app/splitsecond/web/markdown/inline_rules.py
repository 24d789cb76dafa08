"""Inline rules that depart from CommonMark, where it would lose or change what a model wrote."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, emphasis, escape

MAX_PATH_CHARACTERS = 260
MAX_WORD_CHARACTERS = 40

_ADDRESS_START = r"(?<![0-9A-Za-z@./-])(?i:https?://|www\.)"
_TEXT = re.compile(rf"(?:(?!{_ADDRESS_START})[^\n$*<\[\\\]_`~])+")
_LINE_BREAK = re.compile(r"\n([ \t]*)")
# Between two spaces, it is more likely a regular expression.
_FOOTNOTE = re.compile(r"(?!(?<= )\[\^\d+\] )\[\^([1-9]\d*)\](?!\()")

_LINKABLE = re.compile(r"https?://.|ftp://.|mailto:.|tel:.", re.IGNORECASE)
_ADDRESS = re.compile(
    rf"""{_ADDRESS_START} (?=\w) (?:
        [0-9A-Za-z!#%&+./:;=?@~$_-] | \*(?!\*) | ,(?!https?:) | '(?!s\b)
      | (?=\w) [\x80-\u2e7f]      # A letter of an alphabet is always part of it.
      | (?<=[/=#_]) [^\W\0-\x7f]++  # A word in Chinese may follow it without a space.
      | \( [\w%,.'-]* \)          # A bracket that it did not open is the sentence's.
      | \[ [\w-]* \] (?==)
    )+ (?<![!',.:;?~*]) (?<![^_]_)""",
    re.VERBOSE,
)

# Only a character that could be a mark at its place has any reason to be escaped.
_ESCAPE = re.compile(r"\\[$*<>\[\]_`|~]|^\\[#+=-]|(?<=\d)\\[.)](?= )", re.MULTILINE)
_PATH_WORD = re.compile(r"\\(?:\.?[^\W_]|\\|__|\*\.\w|_\()|[.%~]\\_|\\\$[A-Za-z]|^\^|\(\.[*+]")
_AFTER_DRIVE = re.compile(r"\b[A-Za-z]:(?:\\[^\n,;]*(?<!\s))?\Z")

_NOT_EMPHASIS = re.compile(
    r"""# These are operators, as in 2*3 and x**2. H**2**O has none.
        (?<=[0-9A-Za-z)\]]) \* (?=[0-9A-Za-z(])
      | (?<=[0-9A-Za-z\u03b1-\u03c9)\]]) \*\* (?=\d) (?! [\w.%]+ \*\* (?![\d(]) )
        # These are wildcards, as in **/build/**/*.js and -name "*test*".
      | \*\* (?= /[^\s*]*/\* | /\*[^*] ) | (?<=/) \*+ (?=/|\.\w)
      | (?<=name[ ]["']) \*
        # These are parts of names, as in char*, __init__ and __FILE__.
      | (?: (?<=[ (]int) | (?<=[ (]char|[ (]void) | (?<=[ (]float) ) \* (?=[),]|[ ]\w)
      | __ [a-z0-9][0-9A-Za-z]* (?:_[a-z0-9]+)* __
      | __ [A-Z0-9]+ (?:_[A-Z0-9]+)* __
    """,
    re.VERBOSE,
)
_BOLD_WORD = re.compile(r"(?<![0-9A-Za-z)\]])\*\*[0-9A-Za-z]+\*\*\Z")  # Its end is no operator.
_OPENS_EMPHASIS = re.compile(
    r"""# One star opens only before a word, and not inside a name, as in test_*.py or *_test.go.
        (?<![\w)\]./\\]) \* (?!\*|_\w+\.\w) (?= ["'(\[]* (?:[\w`$*]|[^\0-\x7f]) )
        # Two open anywhere but after an operand, as in x**n, but may mark a word's letters.
      | (?<![0-9A-Za-z)\]]) \*{2,}+ (?![\s)\],;])
      | \*{2,}+ (?= [\w.%]+ \*\* | [^\0-\x7f] )
        # An underscore opens only at the start of a word that is no name, such as _config.yml.
      | (?<![^\s"'“«(\[*~—]) _++ (?= ["'“«(\[¿¡]* [\w`$*] ) (?! [^\W_]+ (?:[./_][^\W_]|[(/]) )
    """,
    re.VERBOSE,
)
_CLOSES_EMPHASIS = re.compile(
    r"""(?<=\S) \*++ (?![0-9A-Za-z])
        # Stars also close before a letter, as in **Note:**Text, but not in f(**kwargs).
      | (?<![\s(\[{,="'/]) \*
      | (?<![\s/\\(]) _++ (?![./]?\w|\()
    """,
    re.VERBOSE,
)


def plugin(parser: MarkdownIt) -> None:
    rules = parser.inline.ruler
    rules.at("text", _text)
    rules.at("newline", _line_break)
    rules.at("escape", _backslash)
    rules.at("emphasis", _emphasis)
    rules.after("text", "address", _address)
    rules.before("link", "footnote", _footnote)
    # With any other address, "[a](b)" is more likely a call, or a file that is not on this server.
    parser.validateLink = lambda url: bool(_LINKABLE.match(url))  # type: ignore[method-assign]
    parser.normalizeLinkText = lambda link: link  # type: ignore[method-assign]


def _match(pattern: re.Pattern[str], state: StateInline) -> re.Match[str] | None:
    return pattern.match(state.src, state.pos, state.posMax)


def _keep(text: str, state: StateInline, silent: bool) -> bool:
    """Show the text at the parser's position as it was written."""
    if not silent:
        state.pending += text
    state.pos += len(text)
    return True


def _text(state: StateInline, silent: bool) -> bool:
    found = _match(_TEXT, state)
    return found is not None and _keep(found[0], state, silent)


def _line_break(state: StateInline, silent: bool) -> bool:
    """Break the line, and keep the next one's indent, since code is not always in a fence."""
    if not (found := _match(_LINE_BREAK, state)):
        return False
    if not silent:
        state.push("hardbreak", "br", 0)
        if indent := found[1].expandtabs(4).removeprefix(" "):
            state.push("indent_open", "span", 1).attrs["class"] = "indent"
            state.push("text", "", 0).content = " " + indent
            state.push("indent_close", "span", -1)
    state.pos = found.end()
    return True


def _address(state: StateInline, silent: bool) -> bool:
    if not (found := _match(_ADDRESS, state)):
        return False
    if silent or state.linkLevel:
        return _keep(found[0], state, silent)
    url = found[0] if _LINKABLE.match(found[0]) else f"https://{found[0]}"
    state.push("link_open", "a", 1).attrs = {"href": state.md.normalizeLink(url), "dir": "ltr"}
    state.push("text", "", 0).content = found[0]
    state.push("link_close", "a", -1)
    state.pos = found.end()
    return True


def _footnote(state: StateInline, silent: bool) -> bool:
    """Raise a footnote's number. Its brackets stay, or it would read as a power."""
    # When silent, the parser is finding the end of a link's text, and counts the brackets itself.
    if silent or not (found := _match(_FOOTNOTE, state)):
        return False
    starts_line = state.pos == 0 or state.src[state.pos - 1] == "\n"
    tag = "span" if starts_line else "sup"
    state.push("footnote_open", tag, 1)
    state.push("text", "", 0).content = f"[{found[1]}]"
    state.push("footnote_close", tag, -1)
    state.pos = found.end()
    return True


def _backslash(state: StateInline, silent: bool) -> bool:
    if state.src[state.pos] != "\\":
        return False
    if _match(_ESCAPE, state) and not _is_in_path(state.src, state.pos):
        return escape(state, silent)
    is_doubled = state.src.startswith("\\\\", state.pos, state.posMax)
    return _keep("\\\\" if is_doubled else "\\", state, silent)


def _is_in_path(text: str, position: int) -> bool:
    """Return whether a backslash seems to be part of a Windows path or a regular expression."""
    before = text[max(0, position - MAX_PATH_CHARACTERS) : position]
    after = text[position : position + MAX_PATH_CHARACTERS]
    word = f"{before}\\".rsplit(maxsplit=1)[-1] + after.split(maxsplit=1)[0][1:]
    return bool(_PATH_WORD.search(word) or _AFTER_DRIVE.search(before))


def _emphasis(state: StateInline, silent: bool) -> bool:
    """Parse a run of stars or underscores, with our own rules for whether it opens or closes.

    CommonMark's rules take a path's marks for emphasis, and refuse "**注意:**请".
    """
    if state.src[state.pos] not in "*_":
        return False
    found = _match(_NOT_EMPHASIS, state)
    word_start = max(0, state.pos - MAX_WORD_CHARACTERS)
    if found and not _BOLD_WORD.search(state.src, word_start, found.end()):
        return _keep(found[0], state, silent)
    opens = bool(_match(_OPENS_EMPHASIS, state))
    closes = bool(_match(_CLOSES_EMPHASIS, state))
    first = len(state.delimiters)
    if not emphasis.tokenize(state, silent):
        return False
    for delimiter in state.delimiters[first:]:
        delimiter.open = opens
        delimiter.close = closes
    return True
