"""One page's copy of a text that grows, and the smallest swaps that bring it up to date."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from markupsafe import Markup

from splitsecond.web.markdown.block import Block
from splitsecond.web.markdown.parser import render
from splitsecond.web.markdown.stream import MarkdownStream, Tail
from splitsecond.web.templating import swap


class TextView:
    def __init__(self, element_id: str, first_piece: int = 0, opening: str = "") -> None:
        """Show the pieces from `first_piece` on, after the Markdown in `opening`."""
        self._id = element_id
        self._opening = opening
        self._stream = MarkdownStream()
        self._first_piece = self._pieces_read = first_piece

    def finished(self, text: str) -> Markup:
        return self._html(render(text and self._opening + text))

    def so_far(self, pieces: Sequence[str]) -> Markup:
        self._read(pieces)
        return self._html(self._stream.blocks())

    def advance(self, pieces: Sequence[str]) -> Markup:
        before = self._stream.tail
        after = self._read(pieces)
        return Markup().join(self._swaps(before, after))

    def _read(self, pieces: Sequence[str]) -> Tail:
        opening = self._opening if self._pieces_read == self._first_piece else ""
        new = pieces[self._pieces_read :]
        self._pieces_read = len(pieces)
        return self._stream.extend(opening + "".join(new)) if new else self._stream.tail

    def _swaps(self, before: Tail, after: Tail) -> Iterator[Markup]:
        added = after.blocks[len(before.blocks) :]
        pairs = zip_longest(before.blocks, after.blocks[: len(before.blocks)])
        for index, (old, new) in enumerate(pairs, before.first_block):
            name = f"{self._id}-{index}"
            first_part = before.first_part if index == before.first_block else 0
            if new is None:
                yield swap(name, Markup(), "delete")
            elif first_part or (old.parts and old.opening == new.opening):
                yield from _part_swaps(name, first_part, old, new)
            elif new != old:
                yield swap(name, _element(name, new))
        if added:
            first = before.first_block + len(before.blocks)
            yield swap(self._id, self._html(added, first), "beforeend")

    def _html(self, blocks: Sequence[Block], first: int = 0) -> Markup:
        return Markup().join(_element(f"{self._id}-{n}", b) for n, b in enumerate(blocks, first))


def _part_swaps(block_id: str, first: int, old: Block, new: Block) -> Iterator[Markup]:
    parts = list(map(Markup, new.named_parts(block_id, first)))
    for index, html in enumerate(old.parts):
        if index >= len(parts):
            yield swap(f"{block_id}-{first + index}", Markup(), "delete")
        elif html != new.parts[index]:
            yield swap(f"{block_id}-{first + index}", parts[index])
    if added := parts[len(old.parts) :]:
        yield swap(f"{block_id}-{first + len(old.parts) - 1}", Markup().join(added), "afterend")


def _element(name: str, block: Block) -> Markup:
    return Markup(f'<div id="{name}" dir="auto">{block.html(name)}</div>')
