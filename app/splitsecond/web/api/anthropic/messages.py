"""A request's messages in Anthropic's format, and their conversion to chat messages."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from splitsecond.web.api.anthropic.parts import (
    PART_KINDS,
    InputBlock,
    TextBlock,
    UnknownBlock,
    as_blocks,
    block_of,
    parts_of,
    text_part,
)
from splitsecond.web.api.fields import CheckedSchema, OpenModel
from splitsecond.web.api.generation import JsonObject
from splitsecond.web.api.messages import ToolName

_REMINDER = "<system-reminder>"  # Claude Code marks with this what is not the user's own text.


class ThinkingBlock(InputBlock):
    thinking: str
    signature: str = ""  # Ours proves nothing, so it is not checked.


class ToolUseBlock(InputBlock):
    id: str
    name: ToolName
    input: CheckedSchema

    def to_call(self) -> JsonObject:
        arguments = json.dumps(self.input, ensure_ascii=False)
        return {"id": self.id, "function": {"name": self.name, "arguments": arguments}}


class ToolResultBlock(InputBlock):
    tool_use_id: str
    content: Annotated[
        list[Annotated[InputBlock, PlainValidator(partial(block_of, PART_KINDS))]],
        BeforeValidator(as_blocks),
    ] = Field(default_factory=list)
    is_error: bool = False

    @property
    def inner(self) -> Sequence[InputBlock]:
        return self.content

    async def to_chat(self) -> JsonObject:
        # No chat template has a place for the flag.
        parts = [text_part("Error:")] if self.is_error else []
        parts += await parts_of(self.content, None)
        return {"role": "tool", "tool_call_id": self.tool_use_id, "content": parts}


_ASSISTANT_KINDS: dict[str, type[InputBlock]] = {
    "thinking": ThinkingBlock,
    "tool_use": ToolUseBlock,
}
_USER_KINDS: dict[str, type[InputBlock]] = PART_KINDS | {"tool_result": ToolResultBlock}
_KINDS_OF_ROLE = {"user": _USER_KINDS, "assistant": _ASSISTANT_KINDS, "system": {}}

SystemBlocks = Annotated[list[TextBlock], BeforeValidator(as_blocks)]


class InputMessage(OpenModel):
    role: Literal["user", "assistant", "system"]
    content: Annotated[
        list[
            Annotated[InputBlock, PlainValidator(partial(block_of, _USER_KINDS | _ASSISTANT_KINDS))]
        ],
        BeforeValidator(as_blocks),
    ]

    @model_validator(mode="after")
    def _check_role(self) -> "InputMessage":
        for block in self.content:
            is_for_any = isinstance(block, TextBlock | UnknownBlock)
            if not is_for_any and block.type not in _KINDS_OF_ROLE[self.role]:
                raise ValueError(f"the role {self.role} has no blocks of the type {block.type}")
        return self

    @property
    def calls(self) -> list[ToolUseBlock]:
        return [block for block in self.content if isinstance(block, ToolUseBlock)]

    async def to_chat(self, path: str) -> list[JsonObject]:
        """Return this as chat messages, in which each tool's result is one of its own."""
        if self.role == "user":
            return await self._from_user(path)
        blocks = self.content
        thoughts = (block.thinking for block in blocks if isinstance(block, ThinkingBlock))
        message = {
            "role": self.role,
            "content": [text_part(block.text) for block in blocks if isinstance(block, TextBlock)],
            "reasoning_content": "\n\n".join(filter(None, thoughts)),
            "tool_calls": [call.to_call() for call in self.calls],
        }
        return [message]

    async def _from_user(self, path: str) -> list[JsonObject]:
        results = []
        parts = []
        for index, block in enumerate(self.content):
            if isinstance(block, ToolResultBlock):
                results.append(await block.to_chat())
            else:
                parts += await block.to_parts(f"{path}.content.{index}")
        if not results:
            return [{"role": "user", "content": parts}]
        # A user's turn makes templates drop the reasoning before it, and so misses the cache.
        are_reminders = all(part.get("text", "").lstrip().startswith(_REMINDER) for part in parts)
        rest = {"role": "system" if are_reminders else "user", "content": parts}
        return [*results, rest] if parts else results
