"""A remote server's address, as people type it.

This is apart from `settings`, which the worker imports, because it needs the HTTP client.
"""

import re

import httpx2

from splitsecond.errors import PlainError


def api_address(url: str) -> httpx2.URL:
    """Return the base URL of a server's API, given its root, its /v1 or one of its routes."""
    try:
        address = httpx2.URL(url.strip() if "://" in url else f"http://{url.strip()}")
    except httpx2.InvalidURL:
        address = httpx2.URL()
    if address.userinfo or address.query:
        raise PlainError("Give the server's address without a password or query: it gets shown.")
    has_host = address.host and "%20" not in address.host
    if address.scheme not in ("http", "https") or not has_host or (address.port or 0) > 65535:
        raise PlainError("Give the server's address in this form: http://127.0.0.1:8080")
    typed_path = address.raw_path.decode().rstrip("/")
    path = re.sub(r"/(chat/completions|completions|models)$", "", typed_path)
    has_version = re.search(r"/v\d\w*(/|$)", path)
    return address.copy_with(path=f"{path}/" if has_version else f"{path}/v1/", fragment=None)
