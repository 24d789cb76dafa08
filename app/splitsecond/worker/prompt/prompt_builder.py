"""The prompt builder. Only the chat template can put a control token in a prompt.

Before the template runs, each special token inside a message is escaped with a character that no
valid text holds, so those left whole in the result are the template's own. The text between them is
unescaped and tokenised as plain text, in the same pieces that the model's tokenizer would use.
An image passes through the template as its digest, between two other invalid characters.
"""

import json
import re
from array import array
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

from splitsecond.errors import PlainError
from splitsecond.protocol.request import Message, Tool, ToolCall
from splitsecond.protocol.result_pictures import with_user_turns
from splitsecond.protocol.tokens import Piece, TokenizeRequest, Tokens, text_or_bytes
from splitsecond.timeline.reasoning import CLOSING, OPENING, ReasoningSplit
from splitsecond.worker.backend import Vocabulary
from splitsecond.worker.formats import probes
from splitsecond.worker.formats.reasoning_format import ReasoningFormat
from splitsecond.worker.prompt.images import PICTURE, digest_of
from splitsecond.worker.prompt.template_adapter import TemplateAdapter
from splitsecond.worker.prompt.template_dialect import Template

_ESCAPE = "\ud800"  # Half of a surrogate pair is never valid text.
_IMAGE_MARK = "\ud801"
_OTHER_SURROGATE = re.compile("[\ud802-\udfff]")
_SPACE = " \t\n\v\f\r"
_LONG_CHARACTERS = 16_384
_MAX_CACHED_CHARACTERS = 1_000_000


class PromptBuilder:
    def __init__(self, template: Template, vocabulary: Vocabulary) -> None:
        specials = vocabulary.special_tokens
        turn_ends = [text for text, each in specials.items() if vocabulary.ends_turn(each.token)]
        self.adapter = TemplateAdapter(template, turn_ends)
        self.format = self.adapter.format
        self._vocabulary = vocabulary
        # A follow-up repeats all earlier messages, and each call to the tokenizer costs 0.2 ms.
        self._tokenize_cached = lru_cache(1024)(lambda text: array("i", vocabulary.tokenize(text)))
        # An agent repeats a long system prompt with its tools.
        self._tokenize_long = lru_cache(16)(self._tokenize_cached.__wrapped__)
        markup = "\n".join(
            (template.source, self.format.reasoning.markup, self.format.calls.markup)
        )
        controls = [text for text, special in specials.items() if special.is_control]
        # Tags such as <think> are escaped too, though llama.cpp matches them even in plain text.
        self._tags = [
            text
            for text, special in specials.items()
            if not special.is_control and re.fullmatch(r"<.+>|\[.+\]", text) and text in markup
        ]
        # A stored reply has <think> in place of these markers, so any that it holds were text.
        foreign = [tag for tag in self._tags if tag in self.format.reasoning.foreign_tags]
        self._whole_special = re.compile(f"({_any_of(controls + self._tags)})(?!{_ESCAPE})")
        self._control_start = _starts_of(controls + foreign)
        self._special_start = _starts_of(controls + self._tags)
        splits = (f"(?<={re.escape(tag[0])})(?={re.escape(tag[1:])})" for tag in self._tags)
        self._inside_tag = re.compile("|".join(splits) or "(?!)")

    def render(
        self,
        messages: Sequence[Message],
        tools: Iterable[Tool] = (),
        variables: Mapping[str, Any] | None = None,
    ) -> str:
        escape = self._escape
        tools = [
            Tool(t.name, escape(t.description), _map_text(t.parameters, escape)) for t in tools
        ]
        if any(m.pictures for m in messages if m.role == "tool") and not self._keeps_results:
            messages = with_user_turns(messages)
        last_user = max((n for n, m in enumerate(messages) if m.role == "user"), default=0)
        turns = [self._escape_message(m, is_past=n < last_user) for n, m in enumerate(messages)]
        rendered = self.adapter.render(
            turns, tools, variables and _map_text(dict(variables), escape)
        )
        bos = self._vocabulary.bos_text
        # A BOS after leading whitespace would not be first, and so would be added again.
        return rendered.lstrip() if bos and rendered.lstrip().startswith(bos) else rendered

    def render_prefix(
        self, reply: str, reasoning: ReasoningFormat, *, is_open: bool, precedes_call: bool = False
    ) -> str:
        """Render the start of a reply. `is_open` says that the prompt has opened reasoning."""
        escape = self._escape_controls
        return reasoning.written(reply, escape, is_open=is_open, precedes_call=precedes_call)

    def count(self, text: str) -> int:
        """Count a text's tokens without caching it, since it may be unsent."""
        return len(self._vocabulary.tokenize(text))

    def forget(self) -> None:
        self._tokenize_cached.cache_clear()
        self._tokenize_long.cache_clear()

    def tokenize(
        self,
        rendered: str,
        pictures: Mapping[str, Sequence[int]] | None = None,
        *,
        is_unsent: bool = False,
    ) -> list[int]:
        """Tokenise a rendered prompt. `pictures` maps each image's digest to its tokens."""
        first, *rest = rendered.split(_IMAGE_MARK)
        pictures = pictures or {}
        are_images_intact = len(rest) % 2 == 0 and pictures.keys() >= set(rest[::2])
        if not are_images_intact or _OTHER_SURROGATE.search(rendered):
            raise PlainError("The model's chat template wrote something that is not text.")
        tokens = self.tokenize_special(first, is_unsent=is_unsent)
        for digest, text in zip(rest[::2], rest[1::2], strict=True):
            tokens += pictures[digest]
            tokens += self.tokenize_special(text, is_unsent=is_unsent)
        return self.with_bos(tokens)

    def with_bos(self, tokens: list[int]) -> list[int]:
        bos = self._vocabulary.required_bos
        return tokens if bos is None or tokens[:1] == [bos] else [bos, *tokens]

    def tokenize_special(self, rendered: str, *, is_unsent: bool = False) -> list[int]:
        pieces = self._whole_special.split(rendered)
        texts = pieces[::2]
        specials = [self._vocabulary.special_tokens[text] for text in pieces[1::2]]
        tokens: list[int] = []
        for before, text, after in zip([None, *specials], texts, [*specials, None], strict=True):
            if before and before.rstrip:
                text = text.lstrip(_SPACE)
            if after and after.lstrip:
                text = text.rstrip(_SPACE)
            for part in self._inside_tag.split(text.replace(_ESCAPE, "")):
                tokens += self._tokenize_plain(part, is_unsent=is_unsent)
            if after:
                tokens.append(after.token)
        return tokens

    def _tokenize_plain(self, text: str, *, is_unsent: bool) -> Sequence[int]:
        if is_unsent or len(text) > _MAX_CACHED_CHARACTERS:
            return self._vocabulary.tokenize(text)
        is_long = len(text) > _LONG_CHARACTERS
        return self._tokenize_long(text) if is_long else self._tokenize_cached(text)

    def _escape_message(self, message: Message, *, is_past: bool) -> Message:
        content = message.content
        for picture in reversed(message.pictures):
            framed = f"{_IMAGE_MARK}{digest_of(picture.url)}{_IMAGE_MARK}"
            content = content[: picture.at] + framed + content[picture.at :]
        if message.role != "assistant":
            return Message(
                message.role, self._escape(content), call_id=self._escape(message.call_id)
            )
        reasoning = message.reasoning
        if not reasoning:  # A client may have left it in the content.
            split = ReasoningSplit(is_open=CLOSING in content and self._opens_reasoning)
            split.add(content)
            reasoning, content = split.whole()
        calls = tuple(map(self._escape_call, message.calls))
        content = self._escape_controls(content)
        if self.format.renders_reasoning:  # The template adds its own white space.
            reasoning = self._escape_controls(reasoning.strip())
            return Message("assistant", content, calls=calls, reasoning=reasoning)
        # Models are trained without the reasoning of past turns.
        if reasoning and self.format.takes_inline_reasoning and not is_past:
            block = self.format.reasoning.padded(OPENING + reasoning + CLOSING)
            content = self.render_prefix(block, self.format.reasoning, is_open=False) + content
        return Message("assistant", content, calls=calls)

    @cached_property
    def _opens_reasoning(self) -> bool:
        return self.format.reasoning.is_open_after(self.adapter.render([Message("user", "Hi")]))

    @cached_property
    def _keeps_results(self) -> bool:
        """Return whether a picture's marks pass through the template in a tool's result."""
        marked = f"{_IMAGE_MARK}{probes.RESULT}{_IMAGE_MARK}"
        result = Message("tool", marked, call_id=probes.IDS[0])
        chat = [probes.USER, probes.reply("", probes.ARGUMENTS), result]
        return marked in self.adapter.render(chat, probes.TOOLS)

    def _escape_controls(self, reply: str) -> str:
        """Escape control tokens but not tags, which templates look for in a model's replies."""
        return self._control_start.sub(rf"\g<0>{_ESCAPE}", reply)

    def _escape_call(self, call: ToolCall) -> ToolCall:
        # The arguments are parsed first, since a JSON escape can spell a special token.
        arguments = _map_text(json.loads(call.object_text), self._escape)
        written = json.dumps(arguments, ensure_ascii=False)
        return ToolCall(self._escape(call.name), written, self._escape(call.id))

    def _escape(self, text: str) -> str:
        return self._special_start.sub(rf"\g<0>{_ESCAPE}", text)


def readable(rendered: str) -> str:
    return re.sub(f"{_IMAGE_MARK}.*?{_IMAGE_MARK}", PICTURE, rendered.replace(_ESCAPE, ""))


def _map_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {change(key): _map_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _any_of(texts: Collection[str]) -> str:
    longest_first = sorted(filter(None, texts), key=len, reverse=True)
    return "|".join(map(re.escape, longest_first)) or "(?!)"


def _starts_of(texts: Collection[str]) -> re.Pattern[str]:
    """Match the first character of every occurrence of the texts, overlapping ones too."""
    # The first lookahead is a cheap test: a vocabulary can have thousands of markers.
    initials = _any_of({text[:1] for text in texts})
    return re.compile(f"(?={initials})(?={_any_of(texts)}).", re.DOTALL)


def tokens_of(text: TokenizeRequest, prompts: PromptBuilder, vocabulary: Vocabulary) -> Tokens:
    tokenize = prompts.tokenize_special if text.parse_special else vocabulary.tokenize
    tokens = tokenize(text.content)
    if text.add_special:
        tokens = prompts.with_bos(tokens)
    if not text.with_pieces:
        return tokens
    return [Piece(token, text_or_bytes(vocabulary.spelling(token))) for token in tokens]


def require_tokens(tokens: Iterable[int], vocabulary: Vocabulary) -> None:
    """Raise `PlainError` for an id out of range, which would crash llama.cpp."""
    for token in tokens:
        if not 0 <= token < vocabulary.size:
            raise PlainError(f"{token} is no token: this model has 0 to {vocabulary.size - 1}.")


def detokenize(tokens: Sequence[int], vocabulary: Vocabulary) -> str:
    require_tokens(tokens, vocabulary)
    return b"".join(map(vocabulary.spelling, tokens)).decode(errors="replace")
