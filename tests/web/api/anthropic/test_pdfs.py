"""The cache of PDFs' text."""

import asyncio
import base64

import pytest

from splitsecond.attachments.contents import Contents
from splitsecond.errors import PlainError
from splitsecond.web.api.anthropic import pdfs


@pytest.fixture
def reads(monkeypatch):
    """Return the files that were read. Each gives 1,000 characters, but "busy" fails once."""
    seen = []

    async def read_file(_name, data, _limit):
        seen.append(data.decode())
        if seen == ["busy"]:
            raise PlainError("The document took too long.")
        return Contents("a" * 1000)

    monkeypatch.setattr(pdfs, "read_file", read_file)
    monkeypatch.setattr(pdfs, "_cache", pdfs._TextCache())
    return seen


def text_of(file):
    return asyncio.run(pdfs.pdf_text(base64.b64encode(file.encode()).decode()))


def test_a_failure_is_not_cached(reads):
    with pytest.raises(PlainError, match="too long"):
        text_of("busy")
    assert text_of("busy") == text_of("busy") == "a" * 1000
    assert reads == ["busy", "busy"]


def test_the_least_recently_used_text_leaves_a_full_cache(reads, monkeypatch):
    monkeypatch.setattr(pdfs, "MAX_CACHED_BYTES", 10_000)
    for file in "abacab":
        text_of(file)
    assert reads == list("abcb")
