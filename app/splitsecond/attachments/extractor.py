"""The sandboxed program that extracts a document's text. It imports only the reader it needs."""

from dataclasses import astuple
from importlib import import_module

from splitsecond.child.sandboxed import serve


def extract(reader: str, data: bytes, max_characters: int, *options: str) -> tuple[object, ...]:
    """Return the fields of `Contents`. A reader may stop once its text is past the limit."""
    module = import_module(f"splitsecond.attachments.readers.{reader}")
    return astuple(module.read(data, max_characters, *options))


if __name__ == "__main__":
    serve(extract)
