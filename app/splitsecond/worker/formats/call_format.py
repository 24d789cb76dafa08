"""The description of a model's tool calls, from which their grammar and their parser are made."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from splitsecond.protocol.request import ToolCall
from splitsecond.worker.formats.markup import KEY, NAME, filled, until_any


@dataclass(frozen=True)
class Notation:
    """How values are written. Numbers, lists and objects look as they do in JSON."""

    quotes: tuple[str, ...]

    @property
    def includes_json(self) -> bool:
        """Return whether JSON is valid. If not, strings have no escapes and keys no quotes."""
        return '"' in self.quotes

    @property
    def is_json(self) -> bool:
        return self.quotes == ('"',)


JSON = Notation(('"',))
PYTHON = Notation(('"', "'"))  # Templates that print a value with Jinja write it so.


@dataclass(frozen=True)
class TaggedArguments:
    """Arguments that each have markup of their own, instead of making one JSON object."""

    before: str  # This has a slot for the key.
    after: str = ""
    opening: str = ""  # This comes before the first argument.
    separator: str = ""
    has_raw_strings: bool = False  # A string has no quotes, and runs until `after`.
    # Some forms name the value's type. These replace `before` for types other than string.
    before_types: Mapping[str, str] = field(default_factory=dict)
    wrapper: tuple[str, str] | None = None  # A raw string may stand between these, as in CDATA.


@dataclass(frozen=True)
class CallFormat:
    """A round's calls are a `first`, arguments, any number of `next` and arguments, and a `last`.

    Each holds the spellings that a model may use, with the template's own at the front.
    """

    first: tuple[str, ...]
    next: tuple[str, ...]  # It is empty if a round can have only one call.
    last: tuple[str, ...]
    notation: Notation = JSON
    tagged: TaggedArguments | None = None
    is_trained: bool = True  # The model was trained on this format.

    @property
    def markup(self) -> str:
        tags = (self.tagged.before, self.tagged.after) if self.tagged else ()
        return "\n".join((*self.first, *self.next, *self.last, *tags, *self.notation.quotes))

    def ending_at(self, turn_ends: Collection[str]) -> "CallFormat":
        """Leave out the markup that a model could write only after it has ended its turn."""
        return replace(
            self,
            next=tuple(text for text in self.next if until_any(text, turn_ends) == text),
            last=tuple(until_any(text, turn_ends).rstrip() for text in self.last),
        )

    def written(self, calls: Sequence[ToolCall]) -> str:
        """Write calls for a template that cannot."""
        between = self.next[0] if self.next else f"{self.last[0]}\n{self.first[0]}"
        heads = (self.first[0], *[between] * (len(calls) - 1))
        texts = (
            filled(head, call.name) + self._written_arguments(call.arguments)
            for head, call in zip(heads, calls, strict=True)
        )
        return "".join(texts) + filled(self.last[0])

    def _written_arguments(self, arguments: str) -> str:
        if not (tagged := self.tagged):
            return arguments

        def written(key: str, value: Any) -> str:
            is_raw = tagged.has_raw_strings and isinstance(value, str)
            text = value if is_raw else json.dumps(value, ensure_ascii=False)
            return filled(tagged.before, key=key) + text + filled(tagged.after, key=key)

        pairs = [written(*pair) for pair in json.loads(arguments).items()]
        return tagged.opening + tagged.separator.join(pairs) if pairs else ""


_HERMES_HEAD = f'<tool_call>\n{{"name": "{NAME}", "arguments": '
HERMES = CallFormat((_HERMES_HEAD,), (f"}}\n</tool_call>\n{_HERMES_HEAD}",), ("}\n</tool_call>",))

# These families' templates describe tools, but cannot render a call. A key is telltale text.
UNRENDERED = {
    "List of tools: ": CallFormat(  # LFM2
        (f"<|tool_call_start|>[{NAME}(",),
        (f"), {NAME}(",),
        (")]<|tool_call_end|>",),
        PYTHON,
        TaggedArguments(f"{KEY}=", separator=", "),
    ),
    "<|tool_call|>": CallFormat(  # Granite 3
        (f'<|tool_call|>[{{"name": "{NAME}", "arguments": ',),
        (f'}}, {{"name": "{NAME}", "arguments": ',),
        ("}]",),
    ),
    "<tool_call>": HERMES,  # SmolLM3
}
