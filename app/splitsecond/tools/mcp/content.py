"""A server's result as text. What a model cannot read is described."""

import json

from mcp import types


def text_of(result: types.CallToolResult) -> str:
    parts = [_described(block) for block in result.content]
    # Where there is text, it usually says the same as the structured content.
    has_text = any(isinstance(block, types.TextContent) and block.text for block in result.content)
    if result.structured_content is not None and not has_text:
        parts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return "\n".join(filter(None, parts))


def _described(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent():
            return f"[A picture ({block.mime_type}), which cannot be shown here]"
        case types.AudioContent():
            return f"[A sound ({block.mime_type}), which cannot be played here]"
        case types.ResourceLink():
            return f"[A link to {block.name}: {block.uri}]"
    if isinstance(file := block.resource, types.TextResourceContents):
        return f"{file.uri}:\n{file.text}"
    return f"[A file that is not text: {file.uri}]"
