"""The blocks that a user or a tool can send, as the parts of a chat message.

An agent sends its whole history with every request, so refusing a block there would end its
conversation. What cannot be read therefore becomes a note to the model.
"""

from collections.abc import Iterator, Sequence
from typing import Annotated

from pydantic import Field

from splitsecond.attachments.picture import picture_from_url
from splitsecond.errors import PlainError, RefusalError
from splitsecond.web.api.anthropic.pdfs import pdf_text
from splitsecond.web.api.errors import ApiError
from splitsecond.web.api.fields import OpenModel
from splitsecond.web.api.generation import JsonObject
from splitsecond.web.api.validators import by_type, text_or_list, text_part

BAD_PICTURE = "Could not process image"  # At these words, Claude Code goes on without it.
MAX_PDFS = 32

AS_BLOCKS = text_or_list("blocks", text_part)


class InputBlock(OpenModel):
    type: Annotated[str, Field(max_length=100)]

    @property
    def inner(self) -> Sequence["InputBlock"]:
        return ()

    async def to_parts(self, path: str | None) -> list[JsonObject]:
        """Given the block's `path`, refuse a bad picture in it. Otherwise leave a note."""
        return [_note(f"A block of the type {self.type} cannot be read here.")]


class UnknownBlock(InputBlock):
    def passed_over(self) -> Iterator[str]:
        yield f"type={self.type}"


async def parts_of(blocks: Sequence[InputBlock], path: str | None) -> list[JsonObject]:
    parts = []
    for index, block in enumerate(blocks):
        parts += await block.to_parts(path and f"{path}.{index}")
    return parts


def walk(blocks: Sequence[InputBlock]) -> Iterator[InputBlock]:
    for block in blocks:
        yield block
        yield from walk(block.inner)


def _note(reason: str) -> JsonObject:
    return text_part(f"[{reason}]")


class TextBlock(InputBlock):
    text: str

    async def to_parts(self, path: str | None) -> list[JsonObject]:
        return [text_part(self.text)]


class BlockSource(OpenModel):
    type: str
    media_type: str = ""  # The data's first bytes decide.
    data: str = ""


class ImageBlock(InputBlock):
    source: BlockSource

    async def to_parts(self, path: str | None) -> list[JsonObject]:
        url = f"data:;base64,{self.source.data}"
        try:
            if self.source.type != "base64":
                raise RefusalError("A picture is never fetched. Send its bytes, as base64.")
            await picture_from_url(url)  # The chat request then finds it in the cache.
        except RefusalError as error:
            if path:
                raise ApiError(400, f"{BAD_PICTURE} at {path}. {error}") from error
            return [_note(str(error))]
        return [{"type": "image_url", "image_url": url}]


_PLAIN_KINDS: dict[str, type[InputBlock]] = {"text": TextBlock, "image": ImageBlock}
PlainBlocks = Annotated[list[Annotated[InputBlock, by_type(_PLAIN_KINDS, UnknownBlock)]], AS_BLOCKS]


class DocumentSource(BlockSource):
    content: PlainBlocks = Field(default_factory=list)


class DocumentBlock(InputBlock):
    source: DocumentSource
    title: str = ""
    context: str = ""

    @property
    def inner(self) -> Sequence[InputBlock]:
        return self.source.content

    @property
    def is_pdf(self) -> bool:
        return self.source.type == "base64"

    async def to_parts(self, path: str | None) -> list[JsonObject]:
        heading = [text_part(line) for line in (self.title, self.context) if line]
        if self.is_pdf:
            return [*heading, await _pdf_part(self.source.data)]
        if self.source.type == "text":
            return [*heading, text_part(self.source.data)]
        if self.source.type == "content":
            return heading + await parts_of(self.inner, path and f"{path}.source.content")
        return [*heading, _note("This document was not read, since no file is ever fetched.")]


async def _pdf_part(encoded: str) -> JsonObject:
    try:
        return text_part(await pdf_text(encoded))
    except PlainError as error:
        return _note(str(error))


class SearchResultBlock(InputBlock):
    title: str
    source: str
    content: PlainBlocks

    @property
    def inner(self) -> Sequence[InputBlock]:
        return self.content

    async def to_parts(self, path: str | None) -> list[JsonObject]:
        return [text_part(f"{self.title} ({self.source})"), *await parts_of(self.content, None)]


class ToolReferenceBlock(InputBlock):
    tool_name: str

    async def to_parts(self, path: str | None) -> list[JsonObject]:
        return [text_part(f"The tool {self.tool_name} is available.")]


PART_KINDS: dict[str, type[InputBlock]] = _PLAIN_KINDS | {
    "document": DocumentBlock,
    "search_result": SearchResultBlock,
    "tool_reference": ToolReferenceBlock,
}
