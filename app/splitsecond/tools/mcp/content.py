"""The content of an MCP tool's result, as text and pictures."""

import json

from mcp import types

from splitsecond.tools.registered_tool import RawPicture, ToolOutput


def output_of(result: types.CallToolResult) -> ToolOutput:
    parts = [_part_of(block) for block in result.content]
    # Where there is text, it usually says the same as the structured content.
    has_text = any(isinstance(block, types.TextContent) and block.text for block in result.content)
    if result.structured_content is not None and not has_text:
        parts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return ToolOutput(parts, result.is_error)


def _part_of(block: types.ContentBlock) -> str | RawPicture:
    """Return a block's text or picture, or a description of what no model can be given."""
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent():
            return RawPicture(block.mime_type, block.data)
        case types.AudioContent():
            return f"[A sound ({block.mime_type}), which cannot be played here]"
        case types.ResourceLink():
            return f"[A link to {block.name}: {block.uri}]"
    file = block.resource
    if isinstance(file, types.TextResourceContents):
        return f"{file.uri}:\n{file.text}"
    if file.mime_type and file.mime_type.lower().startswith("image/"):
        return RawPicture(file.mime_type, file.blob)
    return f"[A file that is not text: {file.uri}]"
