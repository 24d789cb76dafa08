"""Each token's piece, in a reply whose reasoning is to read as a <think> block.

A token of a header has none, and so counts with the next text, as a part of a character does.
"""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Protocol

from splitsecond.timeline.reasoning import CLOSING, OPENING, ReasoningSplit
from splitsecond.worker.backend import SpecialToken
from splitsecond.worker.output.tool_call_formats import HERMES

_OPENING, _CLOSING = OPENING.encode(), CLOSING.encode()
_ADDRESSED = b" to="
_RECIPIENT = re.compile(rb" to=(?:functions\.)?([\w.-]+)")
_NOT_REASONING = re.compile(rb"<\|channel\|>(?:final|commentary)| to=")
_MAX_HEADER = 256


@dataclass(frozen=True)
class ReasoningFormat:
    opening: str
    closing: str
    markers: tuple[str, ...]  # the tokens that those two are written with
    direct: str = ""  # what precedes an answer without reasoning

    def is_open_after(self, prompt: str) -> bool:
        return prompt.rstrip().endswith(self.opening.rstrip())

    def written(self, reply: str, as_text: Callable[[str], str], *, is_open: bool) -> str:
        """A reply as its model wrote it. `as_text` is applied to all but the tags."""
        if opened := re.match(rf"(\s*){OPENING}", reply):
            start, reply = opened[1] + self.opening, reply[opened.end() :]
        elif is_open:
            start = ""
        else:
            return reply and self.direct + as_text(reply)
        reasoning, closing, answer = reply.partition(CLOSING)
        return start + as_text(reasoning) + (closing and self.closing) + as_text(answer)


def _between(opening: str, closing: str, label: str = "") -> ReasoningFormat:
    return ReasoningFormat(opening + label, closing, (opening, closing))


THINK = _between(OPENING, CLOSING)
HARMONY = ReasoningFormat(
    "<|channel|>analysis<|message|>",
    "<|end|><|start|>assistant<|channel|>final<|message|>",
    ("<|channel|>", "<|message|>", "<|end|>", "<|start|>"),
    direct="<|channel|>final<|message|>",
)
_OTHERS = (
    HARMONY,  # gpt-oss
    _between("<|channel>", "<channel|>", "thought\n"),  # Gemma 4
    _between("[THINK]", "[/THINK]"),  # Mistral
    _between("<|START_THINKING|>", "<|END_THINKING|>"),  # Cohere
    _between("<seed:think>", "</seed:think>"),
)


def reasoning_format_of(template_source: str, special_tokens: Collection[str]) -> ReasoningFormat:
    for reasoning_format in _OTHERS:
        if reasoning_format.markers[0] in template_source and all(
            text in special_tokens for text in reasoning_format.markers
        ):
            return reasoning_format
    return THINK


class ReasoningParser(Protocol):
    def piece(self, token: int, own: bytes) -> bytes: ...


def reasoning_parser_for(
    reasoning_format: ReasoningFormat,
    special_tokens: Mapping[str, SpecialToken],
    assistant_prefix: str,
) -> ReasoningParser | None:
    """For one reply. A model that spells <think> in ordinary tokens needs none."""
    if not all(text in special_tokens for text in reasoning_format.markers):
        return None
    return (
        _Channels(special_tokens, assistant_prefix)
        if reasoning_format is HARMONY
        else _Tags(reasoning_format, special_tokens)
    )


class _Tags:
    def __init__(
        self, reasoning_format: ReasoningFormat, special_tokens: Mapping[str, SpecialToken]
    ) -> None:
        self._opening, self._closing = (
            special_tokens[text].token for text in reasoning_format.markers
        )
        self._label = reasoning_format.opening.removeprefix(reasoning_format.markers[0]).encode()
        self._expected = b""  # of the label

    def piece(self, token: int, own: bytes) -> bytes:
        expected, self._expected = self._expected, b""
        if token == self._opening:
            self._expected = self._label
            return _OPENING
        if token == self._closing:
            return _CLOSING
        if expected.startswith(own):
            self._expected = expected.removeprefix(own)
            return b""
        return own.removeprefix(expected)


class _Channels:
    """A reply is several messages, each with a header that names its channel or a tool."""

    def __init__(self, special_tokens: Mapping[str, SpecialToken], assistant_prefix: str) -> None:
        self._spelt = {special_tokens[text].token: text.encode() for text in HARMONY.markers}
        (so_far := ReasoningSplit()).add(assistant_prefix)
        self._is_reasoning, self._has_answer = so_far.is_reasoning, bool(so_far.answer)
        self._header: bytes | None = None if assistant_prefix else b""

    def piece(self, token: int, own: bytes) -> bytes:
        marker = self._spelt.get(token)
        if self._header is None and marker is None:
            return own
        header = self._header = (self._header or b"") + (marker or own)
        if marker == b"<|message|>":
            self._header = None
            return self._start_of_message(header)
        is_header = header.startswith((b"<|", _ADDRESSED)) or _ADDRESSED.startswith(header)
        if not is_header or len(header) > _MAX_HEADER:
            self._header = None
            return header
        # At once: the rest of a call's header is no time spent reasoning.
        if self._is_reasoning and _NOT_REASONING.search(header):
            self._is_reasoning = False
            return _CLOSING
        return b""

    def _start_of_message(self, header: bytes) -> bytes:
        if recipient := _RECIPIENT.search(header):
            # It was told of tools in that form, but was trained to call them in its own.
            return f"{HERMES.marker}{HERMES.gap}{HERMES.head(recipient[1].decode())}".encode()
        if self._is_reasoning or self._has_answer:
            return b"\n\n"
        self._has_answer = bool(_NOT_REASONING.search(header))
        self._is_reasoning = not self._has_answer
        return _OPENING if self._is_reasoning else b""
