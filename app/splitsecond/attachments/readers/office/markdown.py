"""anydoc's model of a document, written as Markdown.

anydoc's own writer would put backslashes into paths and names, and drop pictures without a word.
"""

import textwrap
from collections import Counter
from collections.abc import Iterable
from itertools import groupby

from anydoc import Block, Document, Inline, List, Table

from splitsecond.attachments.contents import code_block, markdown_table, picture_label
from splitsecond.attachments.readers.office.labels import TAB_MARK

_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}


class MarkdownWriter:
    def __init__(self, is_slides: bool) -> None:
        self.left_out = Counter[str]()
        self.is_slides = is_slides
        self._note_numbers: dict[str | None, int] = {}

    def document(self, document: Document) -> str:
        self._note_numbers = {note.id: number for number, note in enumerate(document.notes, 1)}
        body = self._blocks(document.blocks)
        notes = (f"[^{n}]: {self._blocks(note.blocks)}" for n, note in enumerate(document.notes, 1))
        return "\n\n".join([body, *notes])

    def _blocks(self, blocks: Iterable[Block], separator: str = "\n\n") -> str:
        return separator.join(filter(None, map(self._block, blocks)))

    def _block(self, block: Block) -> str:
        if block.list:
            return self._list(block.list)
        if block.table:
            return self._table(block.table)
        match block.kind:
            case "heading":
                return "#" * (block.level or 1) + " " + self._inlines(block.content or [])
            case "block_quote":
                quoted = self._blocks(block.blocks or [])
                label = "Speaker notes: " if self.is_slides else ""
                return quoted and textwrap.indent(label + quoted, "> ", lambda _line: True)
            case "code_block":
                return code_block(block.text or "", block.lang or "")
            case "math":
                return f"$${block.text}$$"
            case "rule":
                return "---"
        # A tab at the start may stand for an empty column.
        return self._inlines(block.content or []).rstrip().lstrip(" \n")

    def _list(self, items: List) -> str:
        lines = []
        for number, item in enumerate(items.items, items.start):
            label = item.marker_label or _list_label(items.marker, number)
            text = self._blocks(item.blocks, "\n")
            if item.blocks and item.blocks[0].list:  # The item only holds a deeper list.
                label = " " * len(label)
            lines.append(f"{label} " + text.replace("\n", "\n " + " " * len(label)))
        return "\n".join(lines)

    def _table(self, table: Table) -> str:
        rows = [
            [self._blocks(slot.cell.blocks, "\n") if slot.cell else "" for slot in row]
            for row in table.grid
        ]
        if max(map(len, rows), default=0) <= 1 and len(rows) <= 1:
            return "".join(cell for row in rows for cell in row)
        return markdown_table(rows)

    def _inlines(self, inlines: Iterable[Inline]) -> str:
        pieces = []
        for is_struck, group in groupby(inlines, _is_struck):
            text = "".join(map(self._inline, group))
            pieces.append(f"~~{text}~~" if is_struck and text else text)
        return "".join(pieces)

    def _inline(self, inline: Inline) -> str:
        match inline.kind:
            case "link" if inline.target:
                label, address = self._inlines(inline.content or []), inline.target.value
                is_plain = inline.target.kind == "anchor" or label == address
                return label if is_plain else f"[{label}]({address})"
            case "image":
                self.left_out["picture"] += 1
                return picture_label(inline.alt)
            case "note_ref":
                return f"[^{self._note_numbers.get(inline.note_id, '?')}]"
            case "line_break":
                return "\n"
            case "math":
                return f"${inline.text}$"
            case "checkbox":
                return "☒" if inline.checked else "☐"
        return (inline.text or "").replace(TAB_MARK, "\t")


def _is_struck(inline: Inline) -> bool:
    return inline.style is not None and inline.style.strike


def _list_label(marker: str, number: int) -> str:
    if marker == "bullet":
        return "-"
    label = str(number)
    if marker.endswith("alpha") and number > 0:
        repeats, letter = divmod(number - 1, 26)  # After z, Word goes on with aa and bb.
        label = chr(ord("a") + letter) * (repeats + 1)
    elif marker.endswith("roman") and number > 0:
        label = ""
        for numeral, value in _ROMAN.items():
            repeats, number = divmod(number, value)
            label += numeral * repeats
    return (label.upper() if marker.startswith("upper") else label) + "."
