"""A built-in tool's one parameter. Small models cope with no more."""

from dataclasses import dataclass
from typing import Any

from splitsecond.tools.registered_tool import ToolError


@dataclass(frozen=True)
class Parameter:
    name: str
    description: str
    max_characters: int  # Without a bound, constrained output may never close the string.
    is_required: bool = True

    @property
    def schema(self) -> dict[str, Any]:
        text = {"type": "string", "description": self.description, "maxLength": self.max_characters}
        return {
            "type": "object",
            "properties": {self.name: text},
            "required": [self.name] if self.is_required else [],
            "additionalProperties": False,
        }

    def read(self, arguments: dict[str, Any]) -> str:
        """Validate and return the argument, since a remote engine need not keep to the schema."""
        if arguments.keys() - {self.name}:
            raise ToolError(f'The only argument is "{self.name}".')
        text = "" if arguments.get(self.name) is None else arguments[self.name]
        if not isinstance(text, str) or (self.is_required and not text.strip()):
            raise ToolError(f'Give "{self.name}" as text. {self.description}.')
        if len(text) > self.max_characters:
            raise ToolError(f'"{self.name}" is over {self.max_characters} characters. Shorten it.')
        return text.strip()
