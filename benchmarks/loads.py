"""Workloads at any multiple of their usual size. Each sets up, then yields the work to measure."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import orjson

from harness import texts
from harness.fakes.paced_engine import MODEL
from splitsecond.chat.conversation import Conversation
from splitsecond.chat.conversation_manager import ConversationManager
from splitsecond.exports.archive import (
    ARCHIVE_VERSION,
    FORMAT,
    ArchivedChat,
    ArchivedTurn,
    archive,
    read_archive,
)
from splitsecond.exports.importing import import_archive
from splitsecond.exports.table import figures_table
from splitsecond.exports.trace import trace_of
from splitsecond.exports.transcript import transcript
from splitsecond.metrics.hardware import this_machine
from splitsecond.protocol.events import Emission, Event, Finished, Started
from splitsecond.protocol.request import Message
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.store.history import History
from splitsecond.store.opening import open_database
from splitsecond.store.records import ChatSettings, ConversationRecord, PromptRecord, UserMessage
from splitsecond.web.chat.text_view import TextView
from splitsecond.worker.llama.model import LlamaModel
from splitsecond.worker.llama.vocabulary import GuardedVocabulary
from splitsecond.worker.prompt.chat_template import ChatTemplate
from splitsecond.worker.prompt.prompt_builder import PromptBuilder

Work = Callable[[], object]
Load = Callable[[int], Iterator[Work]]

REPLY_CHARACTERS = 2_000
FRAME_CHARACTERS = 64

# Each entry gives the text that a reply begins with, and the text that it then repeats.
MARKDOWN = {
    "prose": ("", "Some **plain** words in a sentence. " * 6 + "\n\n"),
    "one paragraph": ("", "Some **plain** words in a sentence. "),
    "Chinese": ("", "**注意。**没有空格的一段很长的文字，"),  # noqa: RUF001
    "a list": ("", "1. An item of `some` words\n"),
    "a table": ("| a | b |\n|-|-|\n", "| one | `two` |\n"),
    "many tables": ("", "| a | b |\n|-|-|\n| one | `two` |\n# Next\n"),
    "code": ("```python\n", "total = add(total, 1)  # more\n"),
    "indented code": ("", "    total = add(total, 1)\n"),
    "one line of code": ("```json\n", '{"a": [1, 2]}, '),
    "a quotation": ("", "> Some **quoted** words in a line.\n"),
    "one item of items": ("1. First\n", "   - an item of `some` words\n"),
    "one item of code": ("1. First\n   ```python\n", "   total = add(total, 1)  # more\n"),
    "one item of words": ("- ", "Some **plain** words in a sentence. "),
    "open emphasis": ("", "Some *words **that _never close. "),
    "one item of open emphasis": ("- ", "Some *words **that _never close. "),
    "link definitions": ("", "[a]: https://example.com/a\n"),
    "blank lines of C": ("```c\nint a;\n", "\n"),
    # These nest past the parser's 100 levels.
    "open brackets": ("", "Some [words [that \\(never close. "),
    "open dollars": ("", "$5 and $a "),
    "an open formula": ("$$\n", "x + y \\\\\n"),
    "spaces": ("Words\n", " "),
    "dashes": ("Words\n", "-"),
    "line ends": ("Words", "\n"),
}


def loads(model_path: Path) -> dict[str, Load]:
    model = LlamaModel(model_path, lambda _fraction: None)
    named: dict[str, Load] = {}
    for name, shape in MARKDOWN.items():
        named[f"Markdown, whole: {name}"] = partial(_whole, *shape)
        named[f"Markdown, streamed: {name}"] = partial(_streamed, *shape)
    return named | {
        "Import: more chats": lambda times: _importing(_export(chats=5 * times)),
        "Import: more turns": lambda times: _importing(_export(turns=20 * times)),
        "Import: longer replies": lambda times: _importing(_export(tokens=400 * times)),
        "A long chat: opening": partial(_on_a_chat, _last_turn),
        "A long chat: its last trace": partial(_on_a_chat, _last_trace),
        "A long chat: all three exports": partial(_on_a_chat, _exports),
        "Search: more chats": lambda times: _searching(_export(chats=50 * times, tokens=20)),
        "Search: longer texts": lambda times: _searching(_export(turns=1, tokens=10_000 * times)),
        "Templating: more messages": lambda times: _templating(model, 20 * times, 100),
        "Templating: longer messages": lambda times: _templating(model, 4, 500 * times),
    }


def _reply(start: str, repeated: str, times: int) -> str:
    return start + repeated * (REPLY_CHARACTERS // len(repeated)) * times + "end"


def _whole(start: str, repeated: str, times: int) -> Iterator[Work]:
    yield partial(TextView("text").finished, _reply(start, repeated, times))


def _streamed(start: str, repeated: str, times: int) -> Iterator[Work]:
    text = _reply(start, repeated, times)

    def stream() -> None:
        view = TextView("text")
        pieces = []
        for at in range(0, len(text), FRAME_CHARACTERS):
            pieces.append(text[at : at + FRAME_CHARACTERS])
            view.advance(pieces)

    yield stream


def _importing(export: bytes) -> Iterator[Work]:
    with _stored(_export(chats=0)) as chats:

        async def twice() -> None:
            """Import twice, because the second import compares each chat with the stored copy."""
            for _ in range(2):
                await import_archive(read_archive(export), chats)

        yield lambda: asyncio.run(twice())


def _on_a_chat(use: Callable[[Conversation], Awaitable[object]], times: int) -> Iterator[Work]:
    with _stored(_export(turns=100 * times, tokens=20, characters=5000)) as chats:

        async def open_and_use() -> None:
            await use(chats.visit("chat0"))

        yield lambda: asyncio.run(open_and_use())


async def _last_turn(chat: Conversation) -> object:
    return chat.branch[-1].timeline


async def _last_trace(chat: Conversation) -> object:
    return trace_of(chat.branch[-1], chat.past_of(chat.branch[-1]))


async def _exports(chat: Conversation) -> None:
    exports: list[AsyncIterator[object]] = [
        archive([chat], None),
        transcript([chat]),
        figures_table(chat),
    ]
    for export in exports:
        async for _ in export:
            pass


def _searching(export: bytes) -> Iterator[Work]:
    with _stored(export) as chats:
        yield lambda: asyncio.run(chats.history.search(texts.WORDS[0]))


def _templating(model: LlamaModel, messages: int, tokens: int) -> Iterator[Work]:
    vocabulary = GuardedVocabulary(model)
    source = model.metadata("tokenizer.chat_template")
    template = ChatTemplate(source or "", vocabulary.bos_text, vocabulary.eos_text)
    builder = PromptBuilder(template, vocabulary)
    chat = [
        Message("assistant" if n % 2 else "user", "".join(texts.tokens("prose", tokens, n)))
        for n in range(messages + 1)
    ]
    yield lambda: builder.tokenize(builder.render(chat))


@contextmanager
def _stored(export: bytes) -> Iterator[ConversationManager]:
    with tempfile.TemporaryDirectory() as folder, open_database(Path(folder)) as database:
        chats = ConversationManager(History(database), partial(datetime.now, UTC))
        asyncio.run(import_archive(read_archive(export), chats))
        yield chats


def _export(chats: int = 1, turns: int = 4, tokens: int = 50, characters: int = 100) -> bytes:
    """Build an archive in which each turn adds `characters` to the prompt."""
    entries = [_chat(f"chat{n}", turns, tokens, characters) for n in range(chats)]
    return orjson.dumps({"format": FORMAT, "version": ARCHIVE_VERSION, "conversations": entries})


def _chat(name: str, length: int, tokens: int, characters: int) -> ArchivedChat:
    now = datetime.now(UTC)
    hardware = this_machine()
    turns = []
    parent = None
    for number in range(length):
        question = UserMessage(
            f"{name}-{number}", parent, now, "Why?", (), ChatSettings(), 0, hardware
        )
        events: list[Event] = [Started(0, 1, 0, MODEL, SamplingParams())]
        written = texts.tokens("prose", tokens, number)
        events += (Emission(at_ns, text, 1) for at_ns, text in enumerate(written))
        events.append(Finished(tokens, "stop"))
        prompt = PromptRecord(0, 0, number * characters, "p" * characters + "<think>")
        turns.append(ArchivedTurn(question, (prompt,), events))
        parent = question.id
    return ArchivedChat(ConversationRecord(name, name, now, ChatSettings(), parent), turns)
