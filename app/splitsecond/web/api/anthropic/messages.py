"""A request's messages in Anthropic's format, and their conversion to chat messages."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field, model_validator

from splitsecond.web.api.anthropic.parts import (
    AS_BLOCKS,
    PART_KINDS,
    InputBlock,
    TextBlock,
    UnknownBlock,
    parts_of,
)
from splitsecond.web.api.fields import OpenModel
from splitsecond.web.api.generation import JsonObject
from splitsecond.web.api.validators import CalledName, ObjectAsJson, by_type, text_part

_REMINDER = "<system-reminder>"  # Claude Code marks with this what is not the user's own text.


class ThinkingBlock(InputBlock):
    thinking: str
    signature: str = ""  # Ours proves nothing, so it is not checked.


class ToolUseBlock(InputBlock):
    id: str
    name: CalledName
    input: ObjectAsJson

    def to_call(self) -> JsonObject:
        return {"id": self.id, "function": {"name": self.name, "arguments": self.input}}


class ToolResultBlock(InputBlock):
    tool_use_id: str
    content: Annotated[
        list[Annotated[InputBlock, by_type(PART_KINDS, UnknownBlock)]], AS_BLOCKS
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

SystemBlocks = Annotated[list[TextBlock], AS_BLOCKS]


class InputMessage(OpenModel):
    role: Literal["user", "assistant", "system"]
    content: Annotated[
        list[Annotated[InputBlock, by_type(_USER_KINDS | _ASSISTANT_KINDS, UnknownBlock)]],
        AS_BLOCKS,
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
