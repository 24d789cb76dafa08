"""Half-written Markdown is completed here, so that it already looks as it will when finished."""

import re

from markdown_it.token import Token

# Such a line may yet become a list item, a rule, a fence or a table. Drawn now, a lone "-" would
# turn the paragraph above it into a heading for a moment.
_UNDECIDED_LINE = re.compile(r"[-=*_+#>`~: \t]*|[ \t]*\d+[.)]?[ \t]*|[-|: \t]*")
# Until its line ends, a fence's language may be the start of another's name.
_UNDECIDED_LANGUAGE = re.compile(r"[\w+#-]+")
_UNDECIDED_END = "*` "
_INLINE_MARKS = re.compile(r"\\.|`+|\*+")
# The stars of "2 ** 3", "a*b" and "*.py" open nothing.
_OPENING_MARK = re.compile(r"`|(?<!\w)(?:\*\*+[^\s*]|\*[^\W\d])")
_OPEN_BRACKET = re.compile(r"\[[^\]]*\Z|\]\([^)]*\Z|\\\((?!.*\\\))", re.DOTALL)


def without_undecided_line(text: str) -> str:
    before, fence, language = text.rpartition("```")
    if fence and _UNDECIDED_LANGUAGE.fullmatch(language):
        text = before + fence
    before, line_end, line = text.rpartition("\n")
    return before + line_end if line_end and _UNDECIDED_LINE.fullmatch(line) else text


def completed(text: str, tokens: list[Token]) -> str:
    """Close the open marks of a parsed text. Code blocks are left alone, and no line moves."""
    last = next((token for token in reversed(tokens) if token.content), None)
    if last is None or last.type != "inline":
        return text
    # The last inline text is still being written if no line end or "|" follows it.
    is_being_written = text.rstrip(" ").endswith(last.content[-1])
    kept = text.rstrip(_UNDECIDED_END)
    if is_being_written and kept:
        closing = _closing_marks(last.content.rstrip(_UNDECIDED_END))
        if closing or last.content.endswith(tuple(_UNDECIDED_END)):
            text = without_undecided_line(kept + closing)
    return _with_delimiter_row(text) if tokens[-1].type == "paragraph_close" else text


def has_open_marks(text: str) -> bool:
    """Say whether emphasis, code, a link or a formula may go on past the end of this text."""
    return bool(_closing_marks(text) or _OPEN_BRACKET.search(text) or text.count("$") % 2)


def _closing_marks(content: str) -> str:
    opened: list[str] = []
    for found in _INLINE_MARKS.finditer(content):
        mark = found[0]
        in_code = bool(opened) and opened[-1].startswith("`")
        if opened[-1:] == [mark]:
            opened.pop()
        elif not in_code and _OPENING_MARK.match(content, found.start()):
            opened.append(mark)
    return "".join(reversed(opened))


def _with_delimiter_row(text: str) -> str:
    """Add the row of dashes under a header row, which would be a paragraph without it."""
    body = text.removesuffix("\n")
    row = body.rpartition("\n")[2].strip()
    if not re.match(r"\|\s*[^|\s]", row):
        return text
    columns = row[1:].removesuffix("|").count("|") + 1
    return body + "\n" + "|-" * columns + "|"
