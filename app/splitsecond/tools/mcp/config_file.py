"""The JSON file of MCP servers, as other apps write it. A mistake in one entry spoils no other."""

from pathlib import Path

from splitsecond.errors import PlainError
from splitsecond.tools.mcp.entries import McpEntry, entry_of
from splitsecond.validation import parsed_json

MAX_BYTES = 1_000_000


def read_servers(path: Path) -> dict[str, McpEntry]:
    data = _bytes_of(path)
    if not data.strip():
        return {}
    document = parsed_json(data, str(path), "Save it as UTF-8, without comments or spare commas.")
    listed = _listed(document)
    if listed is None:
        raise PlainError(f'{path} should have this form: {{"mcpServers": {{"name": {{…}}}}}}')
    if not all(name.isprintable() for name in listed):
        raise PlainError(f"In {path}, a server's name has a character that cannot be shown.")
    entries = {name: entry_of(value, path.absolute().parent) for name, value in listed.items()}
    return {name: entry for name, entry in entries.items() if entry}


def _bytes_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise PlainError(f"Cannot read {path}: {error.strerror}.") from error
    if len(data) > MAX_BYTES:
        raise PlainError(f"{path} is over the limit of {MAX_BYTES:,} bytes.")
    return data


def _listed(document: object) -> dict[str, object] | None:
    match document:
        case {"mcpServers": dict(servers), "servers": dict(more)}:
            return more | servers
        case {"mcpServers": dict(servers)} | {"servers": dict(servers)}:
            return servers
        case {"mcp": {"servers": dict(servers)}}:  # VS Code's settings have this form.
            return servers
    return {} if document == {} else None
