"""The unsettled end of a growing text. It is completed, so that it looks as it will when done."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from markdown_it.token import Token

from splitsecond.web.markdown.block import Block
from splitsecond.web.markdown.fences import OPEN_FENCES
from splitsecond.web.markdown.lines import GROWING
from splitsecond.web.markdown.parser import PARSER, block_of, elements, html_of

# Such a line may yet become a list item, a rule, a fence or a table. Drawn now, a lone "-" would
# turn the paragraph above it into a heading for a moment.
_UNDECIDED_LINE = re.compile(r"[-=*_+#>`~: \t]*|[ \t]*\d+[.)]?[ \t]*|[-|: \t]*")
# Until its line ends, a fence's language may be the start of another's name.
_UNDECIDED_LANGUAGE = re.compile(r"[\w+#-]+")
_UNDECIDED_END = "*` "
_INLINE_MARKS = re.compile(r"\\.|`+|\*+")
# The stars of "2 ** 3", "a*b" and "*.py" open nothing.
_OPENING_MARK = re.compile(r"`|(?<![0-9A-Za-z/])\*\*+[^\s*/]|(?<![\w./\\])\*[^\W\d_]")
_OPEN_SPAN = re.compile(
    r"\[[^\]]*\Z|\]\([^)]*\Z|\\\((?!.*\\\))|\\begin(?!.*\\end)|(?<!\S)(?:_+|~~)[^_~]*\Z", re.DOTALL
)


@dataclass(frozen=True)
class SettledStart:
    """The settled start of a block that the open tail continues."""

    block: Block
    kind: str
    open_fences: int = 0


@dataclass(frozen=True)
class OpenTail:
    text: str
    source: str  # This is the text with its open marks closed.
    line_starts: list[int]  # These are offsets in `source`, and include the unfinished last line.
    parsed: list[Sequence[Token]]
    blocks: list[Block]


def parse_tail(text: str, settled_start: SettledStart | None) -> OpenTail:
    decided = _without_undecided_line(text)
    env = {GROWING: True, OPEN_FENCES: settled_start.open_fences if settled_start else 0}
    tokens = PARSER.parse(decided, env)
    source = _completed(decided, tokens)
    if source != decided:
        tokens = PARSER.parse(source, env)
    parsed = list(elements(tokens))
    blocks = [block_of(tokens) for tokens in parsed]
    if settled_start:
        _join(settled_start, parsed, blocks)
    line_starts = [0, *(newline.end() for newline in re.finditer("\n", source))]
    return OpenTail(text, source, line_starts, parsed, blocks)


def _join(start: SettledStart, parsed: list[Sequence[Token]], blocks: list[Block]) -> None:
    if not parsed or parsed[0][0].type != start.kind:  # The rest became another kind of block.
        parsed.insert(0, [Token("", "", 0)])
        blocks.insert(0, start.block.with_parts([]))
    elif start.kind == "paragraph_open":
        blocks[0] = start.block.with_parts([f"<span>{html_of(parsed[0][1:-1])}</span>"])
    else:
        blocks[0] = start.block.with_parts(blocks[0].parts)


def _without_undecided_line(text: str) -> str:
    before, fence, language = text.rpartition("```")
    if fence and _UNDECIDED_LANGUAGE.fullmatch(language):
        text = before + fence
    before, line_end, line = text.rpartition("\n")
    return before + line_end if line_end and _UNDECIDED_LINE.fullmatch(line) else text


def _completed(text: str, tokens: list[Token]) -> str:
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
            text = _without_undecided_line(kept + closing)
    return _with_delimiter_row(text) if tokens[-1].type == "paragraph_close" else text


def has_open_marks(text: str) -> bool:
    """Return whether emphasis, code, a link or a formula may go on past the end of this text."""
    has_open_dollar = text.count("$") % 2 or text.count("$$") % 2
    return bool(_closing_marks(text) or _OPEN_SPAN.search(text) or has_open_dollar)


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
