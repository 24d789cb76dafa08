"""From messages to tokens, where only the template can write a control token.

Before the template runs, each marker inside a message is broken by a character that no valid text
holds. The markers left whole in the result are the template's own. The text between them is mended
and tokenised as plain text, in the same pieces that the model's tokenizer would use. A picture
passes through the template as its digest, between two other such characters.
"""

import json
import re
from array import array
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

from pydantic_core import from_json

from splitsecond.errors import PlainError
from splitsecond.protocol.request import Message, Tool, ToolCall
from splitsecond.protocol.tokens import Piece, TokenizeRequest, Tokens, text_or_bytes
from splitsecond.timeline.reasoning import CLOSING, ReasoningSplit
from splitsecond.worker.backend import Vocabulary
from splitsecond.worker.output.partial_calls import CallStart
from splitsecond.worker.output.reasoning_parser import HARMONY, THINK, reasoning_format_of
from splitsecond.worker.prompt.images import PICTURE, digest_of
from splitsecond.worker.prompt.template_adapter import Template, TemplateAdapter

_BREAK = "\ud800"  # half of a surrogate pair
_FRAME = "\ud801"
_OTHER_HALF = re.compile("[\ud802-\udfff]")
_SPACE = " \t\n\v\f\r"
_MAX_REMEMBERED = 16_384


class PromptBuilder:
    def __init__(self, template: Template, vocabulary: Vocabulary) -> None:
        self.adapter = TemplateAdapter(template)
        self.reasoning_format = reasoning_format_of(template.source, vocabulary.special_tokens)
        self._vocabulary = vocabulary
        # A follow-up repeats all earlier messages, and each call to the tokenizer costs 0.2 ms.
        self._remembered = lru_cache(1024)(lambda text: array("i", vocabulary.tokenize(text)))
        controls = [
            text for text, special in vocabulary.special_tokens.items() if special.is_control
        ]
        # Tags such as <think> are markers too, though the engine matches them even in plain text.
        self._tags = [
            text
            for text, special in vocabulary.special_tokens.items()
            if not special.is_control
            and re.fullmatch(r"<.+>|\[.+\]", text)
            and text in template.source
        ]
        # A reply holds <think> in their place, so where it spells these, they were text.
        foreign = [] if self.reasoning_format is THINK else list(self.reasoning_format.markers)
        self._tags += [text for text in foreign if text not in controls + self._tags]
        self._whole_special = re.compile(f"({_any_of(controls + self._tags)})(?!{_BREAK})")
        self._control_start = _starts_of(controls + foreign)
        self._special_start = _starts_of(controls + self._tags)
        self._inside_tag = re.compile(
            "|".join(f"(?<={re.escape(tag[0])})(?={re.escape(tag[1:])})" for tag in self._tags)
            or "(?!)"
        )

    def render(self, messages: Sequence[Message], tools: Iterable[Tool] = ()) -> str:
        described = [
            Tool(
                tool.name, self._broken(tool.description), _each_text(tool.parameters, self._broken)
            )
            for tool in tools
        ]
        asked = max((n for n, message in enumerate(messages) if message.role == "user"), default=0)
        turns = [self._as_text(message, is_past=n < asked) for n, message in enumerate(messages)]
        rendered, bos = self.adapter.render(turns, described), self._vocabulary.bos_text
        # After a line break, the template's BOS would be the second.
        return rendered.lstrip() if bos and rendered.lstrip().startswith(bos) else rendered

    def render_begun(self, reply: str, *, is_open: bool) -> str:
        """The start of a reply, to follow what `render` gave, which may have opened reasoning."""
        return self.reasoning_format.written(reply, self._with_controls_broken, is_open=is_open)

    def render_call(self, start: CallStart) -> str:
        """Only the form's own markup may become a control token."""
        return start.head + self._broken(start.arguments) + start.markup

    def count(self, text: str) -> int:
        """Nothing is remembered of the text: it may be unsent."""
        return len(self._vocabulary.tokenize(text))

    def forget(self) -> None:
        self._remembered.cache_clear()

    def tokenize(
        self,
        rendered: str,
        pictures: Mapping[str, Sequence[int]] | None = None,
        *,
        is_unsent: bool = False,
    ) -> list[int]:
        """`pictures` has the tokens of each, by its digest."""
        first, *rest = rendered.split(_FRAME)
        pictures = pictures or {}
        if len(rest) % 2 or not pictures.keys() >= {*rest[::2]} or _OTHER_HALF.search(rendered):
            raise PlainError("The model's chat template wrote something that is not text.")
        tokens = self.tokenize_marked(first, is_unsent=is_unsent)
        for digest, text in zip(rest[::2], rest[1::2], strict=True):
            tokens += pictures[digest]
            tokens += self.tokenize_marked(text, is_unsent=is_unsent)
        return self.with_start(tokens)

    def with_start(self, tokens: list[int]) -> list[int]:
        bos = self._vocabulary.required_bos
        return tokens if bos is None or tokens[:1] == [bos] else [bos, *tokens]

    def tokenize_marked(self, rendered: str, *, is_unsent: bool = False) -> list[int]:
        pieces = self._whole_special.split(rendered)
        texts, specials = (
            pieces[::2],
            [self._vocabulary.special_tokens[text] for text in pieces[1::2]],
        )
        tokens: list[int] = []
        for before, text, after in zip([None, *specials], texts, [*specials, None], strict=True):
            if before and before.eats_space_after:
                text = text.lstrip(_SPACE)
            if after and after.eats_space_before:
                text = text.rstrip(_SPACE)
            for part in self._inside_tag.split(mended(text)):
                tokens += (
                    self._vocabulary.tokenize(part) if is_unsent else self._tokenize_text(part)
                )
            if after:
                tokens.append(after.token)
        return tokens

    def _tokenize_text(self, text: str) -> Sequence[int]:
        if len(text) > _MAX_REMEMBERED:
            return self._vocabulary.tokenize(text)
        return self._remembered(text)

    def _as_text(self, message: Message, *, is_past: bool) -> Message:
        content = message.content
        for picture in reversed(message.pictures):
            framed = f"{_FRAME}{digest_of(picture.url)}{_FRAME}"
            content = content[: picture.at] + framed + content[picture.at :]
        is_reply = message.role == "assistant"
        content = self._retold(content, is_past) if is_reply else self._broken(content)
        calls = tuple(map(self._broken_call, message.calls))
        return Message(message.role, content, (), calls, self._broken(message.call_id))

    def _retold(self, reply: str, is_past: bool) -> str:
        """Models are trained without the reasoning that came before the user's last message."""
        is_open = CLOSING in reply and self._opens_reasoning
        if not is_past and self.reasoning_format is not HARMONY:  # whose templates refuse any
            return self.render_begun(reply, is_open=is_open)
        (split := ReasoningSplit(is_open=is_open)).add(reply)
        return self._with_controls_broken(split.whole()[1])

    @cached_property
    def _opens_reasoning(self) -> bool:
        return self.reasoning_format.is_open_after(self.adapter.render([Message("user", "Hi")]))

    def _with_controls_broken(self, reply: str) -> str:
        """The model wrote the tags in its own replies, and templates look for them there."""
        return self._control_start.sub(rf"\g<0>{_BREAK}", reply)

    def _broken_call(self, call: ToolCall) -> ToolCall:
        """Parsed first, since an escape in JSON can spell a marker."""
        try:  # unlike orjson it keeps any number, and unlike json it refuses half a surrogate pair
            arguments = _each_text(from_json(call.arguments), self._broken)
        except ValueError as error:
            raise PlainError(f"A tool call's arguments cannot be read: {error}.") from error
        written = json.dumps(arguments, ensure_ascii=False)
        return ToolCall(self._broken(call.name), written, self._broken(call.id))

    def _broken(self, text: str) -> str:
        return self._special_start.sub(rf"\g<0>{_BREAK}", text)


def mended(rendered: str) -> str:
    return rendered.replace(_BREAK, "")


def readable(rendered: str) -> str:
    return re.sub(f"{_FRAME}.*?{_FRAME}", PICTURE, mended(rendered))


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {change(key): _each_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _any_of(texts: Collection[str]) -> str:
    longest_first = sorted(filter(None, texts), key=len, reverse=True)
    return "|".join(map(re.escape, longest_first)) or "(?!)"


def _starts_of(texts: Collection[str]) -> re.Pattern[str]:
    """Matches the first character of every occurrence, overlapping ones too."""
    # The first lookahead is a cheap test: a vocabulary can have thousands of markers.
    initials = _any_of({text[:1] for text in texts})
    return re.compile(f"(?={initials})(?={_any_of(texts)}).", re.DOTALL)


def tokens_of(text: TokenizeRequest, prompts: PromptBuilder, vocabulary: Vocabulary) -> Tokens:
    cut = prompts.tokenize_marked if text.parse_special else vocabulary.tokenize
    tokens = prompts.with_start(cut(text.content)) if text.add_special else cut(text.content)
    if not text.with_pieces:
        return tokens
    return [Piece(token, text_or_bytes(vocabulary.spelling(token))) for token in tokens]


def spelled(tokens: Sequence[int], vocabulary: Vocabulary) -> str:
    """Raises `PlainError` for a number that is no token, which would crash the engine."""
    for token in tokens:
        if not 0 <= token < vocabulary.size:
            raise PlainError(f"{token} is no token: this model has 0 to {vocabulary.size - 1}.")
    return b"".join(map(vocabulary.spelling, tokens)).decode(errors="replace")
