"""What is kept of a request's prompt, so that a later prompt can be compared with it."""

import sys
from array import array
from collections.abc import Iterator
from typing import Literal, NamedTuple

import orjson

from splitsecond.protocol.events import Generated, Prompted
from splitsecond.protocol.request import Message, Request
from splitsecond.request_log.overlap import block_hashes
from splitsecond.timeline.reasoning import OPENING
from splitsecond.timeline.round import Round

HEAD_CHARACTERS = 40  # This much of a reasoning is enough to recognise it.

Role = Literal["system", "user", "assistant", "tool"]


class MessageDigest(NamedTuple):
    role: Role
    digest: int


class LoggedPrompt:
    """A prompt's text and tokens, followed by those of its reply once that has ended."""

    def __init__(self, request: Request, prompted: Prompted | None) -> None:
        """A remote server shows no prompt. The request's own text stands in, cut into words."""
        self.is_exact = bool(prompted and prompted.tokens)
        self.text = prompted.text if prompted else _flattened(request)
        if prompted and prompted.tokens:
            self.tokens = array("q", prompted.tokens)  # A picture's tokens take 62 bits.
        else:
            self.tokens = array("q", (hash(word) % 2**63 for word in self.text.split()))
        self.prompt_tokens = len(self.tokens)
        self.prompt_characters = len(self.text)
        self.blocks = array("q", block_hashes(self.tokens))
        self.messages = [MessageDigest(m.role, _digest(m)) for m in request.messages]
        self.tools = {tool.name: hash(orjson.dumps(tool.definition)) for tool in request.tools}
        self.reasonings = list(filter(None, map(_reasoning_head, request.messages)))

    def add_reply(self, generated: Generated, round_: Round) -> None:
        self.text += generated.text
        self.tokens.extend(generated.tokens)
        text = round_.text
        if text.lstrip().startswith(OPENING) or (round_.started and round_.started.opens_reasoning):
            self.reasonings += filter(None, [_head(text)])

    @property
    def size_bytes(self) -> int:
        parts = self.text, self.tokens, self.blocks, *self.messages, *self.tools, *self.reasonings
        return sum(map(sys.getsizeof, parts))


def _digest(message: Message) -> int:
    """Leave out the ids of calls, which few templates show, and the reasoning, kept apart."""
    calls = tuple((call.name, call.arguments) for call in message.calls)
    return hash((message.content, message.pictures, calls))


def _reasoning_head(message: Message) -> str:
    is_inline = message.role == "assistant" and message.content.lstrip().startswith(OPENING)
    return _head(message.content if is_inline else message.reasoning)


def _head(reasoning: str) -> str:
    return reasoning.lstrip().removeprefix(OPENING).strip().partition("\n")[0][:HEAD_CHARACTERS]


def _flattened(request: Request) -> str:
    """Put the tools after the system prompt, as most chat templates do."""
    if request.raw is not None:
        return str(request.raw)
    texts = ["\n".join(_lines(message)) for message in request.messages]
    has_system = request.messages[0].role == "system"
    tools = [orjson.dumps(tool.definition).decode() for tool in request.tools]
    return "\n".join([*texts[:has_system], *tools, *texts[has_system:]])


def _lines(message: Message) -> Iterator[str]:
    yield f"[{message.role}]"
    yield from filter(None, (message.reasoning, message.content))
    yield from (f"{call.name} {call.arguments}" for call in message.calls)
