"""The formats in which models mark reasoning, and parsers that rewrite each as a <think> block.

A header's token gives no text, and so is counted with the next text, like a part of a character.
"""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from splitsecond.timeline.reasoning import CLOSING, OPENING, ReasoningSplit
from splitsecond.worker.backend import SpecialToken
from splitsecond.worker.output.tool_call_formats import HERMES

_OPENING = OPENING.encode()
_CLOSING = CLOSING.encode()
_ADDRESSED = b" to="
_RECIPIENT = re.compile(rb" to=(?:functions\.)?([\w.-]+)")
_NOT_REASONING = re.compile(rb"<\|channel\|>(?:final|commentary)| to=")
_MAX_HEADER = 256


@dataclass(frozen=True)
class ReasoningFormat:
    opening: str
    closing: str
    markers: tuple[str, ...]  # These are the special tokens in `opening` and `closing`.
    direct: str = ""  # This precedes an answer that has no reasoning.

    def has_tokens_in(self, special_tokens: Collection[str]) -> bool:
        return all(text in special_tokens for text in self.markers)

    def is_open_after(self, prompt: str) -> bool:
        return prompt.rstrip().endswith(self.opening.rstrip())

    def written(self, reply: str, as_text: Callable[[str], str], *, is_open: bool) -> str:
        """Return a reply in this format, with `as_text` applied to all but the tags."""
        if opened := re.match(rf"(\s*){OPENING}", reply):
            start = opened[1] + self.opening
            reply = reply[opened.end() :]
        elif is_open:
            start = ""
        else:
            return reply and self.direct + as_text(reply)
        reasoning, closing, answer = reply.partition(CLOSING)
        return start + as_text(reasoning) + (closing and self.closing) + as_text(answer)


def _tagged(opening: str, closing: str, label: str = "") -> ReasoningFormat:
    return ReasoningFormat(opening + label, closing, (opening, closing))


THINK = _tagged(OPENING, CLOSING)
HARMONY = ReasoningFormat(
    "<|channel|>analysis<|message|>",
    "<|end|><|start|>assistant<|channel|>final<|message|>",
    ("<|channel|>", "<|message|>", "<|end|>", "<|start|>"),
    direct="<|channel|>final<|message|>",
)
_OTHERS = (
    HARMONY,  # gpt-oss uses this format.
    _tagged("<|channel>", "<channel|>", "thought\n"),  # Gemma 4 uses these tags.
    _tagged("[THINK]", "[/THINK]"),  # Mistral uses these.
    _tagged("<|START_THINKING|>", "<|END_THINKING|>"),  # Cohere uses these.
    _tagged("<seed:think>", "</seed:think>"),
)


def reasoning_format_of(template_source: str, special_tokens: Collection[str]) -> ReasoningFormat:
    for reasoning_format in _OTHERS:
        is_used = reasoning_format.markers[0] in template_source
        if is_used and reasoning_format.has_tokens_in(special_tokens):
            return reasoning_format
    return THINK


class _TagParser:
    def __init__(
        self, reasoning_format: ReasoningFormat, special_tokens: Mapping[str, SpecialToken]
    ) -> None:
        opening, closing = reasoning_format.markers
        self._opening = special_tokens[opening].token
        self._closing = special_tokens[closing].token
        self._label = reasoning_format.opening.removeprefix(opening).encode()
        self._expected = b""  # This is the part of the label that is still to come.

    def piece(self, token: int, original: bytes) -> bytes:
        expected, self._expected = self._expected, b""
        if token == self._opening:
            self._expected = self._label
            return _OPENING
        if token == self._closing:
            return _CLOSING
        if expected.startswith(original):
            self._expected = expected.removeprefix(original)
            return b""
        return original.removeprefix(expected)


class _HarmonyParser:
    """A Harmony reply is several messages, each with a header that names a channel or a tool."""

    def __init__(self, special_tokens: Mapping[str, SpecialToken], assistant_prefix: str) -> None:
        self._markers = {special_tokens[text].token: text.encode() for text in HARMONY.markers}
        so_far = ReasoningSplit()
        so_far.add(assistant_prefix)
        self._is_reasoning = so_far.is_reasoning
        self._has_answer = bool(so_far.answer)
        self._header: bytes | None = None if assistant_prefix else b""

    def piece(self, token: int, original: bytes) -> bytes:
        marker = self._markers.get(token)
        if self._header is None and marker is None:
            return original
        header = self._header = (self._header or b"") + (marker or original)
        if marker == b"<|message|>":
            self._header = None
            return self._start_of_message(header)
        is_header = header.startswith((b"<|", _ADDRESSED)) or _ADDRESSED.startswith(header)
        if not is_header or len(header) > _MAX_HEADER:
            self._header = None
            return header
        # Reasoning closes at once, so that the rest of a call's header is not timed as reasoning.
        if self._is_reasoning and _NOT_REASONING.search(header):
            self._is_reasoning = False
            return _CLOSING
        return b""

    def _start_of_message(self, header: bytes) -> bytes:
        if recipient := _RECIPIENT.search(header):
            # The prompt describes calls in the Hermes format, but the model uses its own.
            return HERMES.opening(recipient[1].decode()).encode()
        if self._is_reasoning or self._has_answer:
            return b"\n\n"
        self._has_answer = bool(_NOT_REASONING.search(header))
        self._is_reasoning = not self._has_answer
        return _OPENING if self._is_reasoning else b""


ReasoningParser = _TagParser | _HarmonyParser


def reasoning_parser_for(
    reasoning_format: ReasoningFormat,
    special_tokens: Mapping[str, SpecialToken],
    assistant_prefix: str,
) -> ReasoningParser | None:
    """Return a parser for one reply, or None if the model writes its tags in ordinary tokens."""
    if not reasoning_format.has_tokens_in(special_tokens):
        return None
    if reasoning_format is HARMONY:
        return _HarmonyParser(special_tokens, assistant_prefix)
    return _TagParser(reasoning_format, special_tokens)
