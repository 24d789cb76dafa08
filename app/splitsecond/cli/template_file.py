"""The file of --chat-template. It is read once, so a restarted worker has the same template."""

import json
from contextlib import suppress
from pathlib import Path

import typer

from splitsecond.attachments.text import WESTERN, decoded
from splitsecond.child.wire import encode
from splitsecond.cli.flags import existing
from splitsecond.errors import PlainError

FLAG = "--chat-template"
MAX_BYTES = 100_000  # it goes to children in an argument, which Linux limits to 128 KiB
_TOO_LONG = f"is too long for a chat template, which may have {MAX_BYTES:,} bytes"


def template_in(path: Path | None) -> str | None:
    if not (file := existing(path, "template", FLAG)):
        return None
    try:
        return _read(file)
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    except PlainError as error:
        problem = str(error)
    raise typer.BadParameter(f"{path} {problem}.", param_hint=FLAG)


def _read(file: Path) -> str:
    if file.stat().st_size > 4 * MAX_BYTES:  # in any encoding
        raise PlainError(_TOO_LONG)
    text, guessed_encoding = decoded(file.read_bytes(), WESTERN)
    if guessed_encoding:  # a wrong guess would change every prompt, unseen
        raise PlainError("is not Unicode. Save it as UTF-8")
    if not text.strip():
        raise PlainError("is empty")
    with suppress(ValueError, RecursionError):
        if isinstance(json.loads(text), dict):
            raise PlainError("is JSON. Save the text of its chat_template in a file of its own")
    if len(encode(text)) > MAX_BYTES:
        raise PlainError(_TOO_LONG)
    return text
