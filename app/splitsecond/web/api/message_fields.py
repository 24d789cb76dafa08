"""The division of a reply's text between a message's `reasoning_content` and `content`.

The whitespace around reasoning is left out, since a template writes it again when the message
comes back. That is any before the reasoning, one line break after it, and any before the answer.
"""

from splitsecond.timeline.reasoning import OPENING, ReasoningSplit


class SeparateReasoning:
    def __init__(self, prefix: str, *, is_open: bool) -> None:
        """Start after `prefix`, which the client has. `is_open` is for a template's open block."""
        self._split = ReasoningSplit(is_open=is_open)
        self._split.add(prefix)
        reasoning, _ = self._take()
        # The split holds back what may begin a tag. If that is the prefix's, it must not be sent.
        self._known_reasoning, self._known_content = self._split.whole()
        self._has_begun = bool((reasoning + self._known_reasoning).strip())
        self._line_break = ""

    def add(self, text: str, *, is_last: bool = False) -> dict[str, str]:
        """Return what each field gains. This takes time only in proportion to `text`."""
        self._split.add(text)
        reasoning, content = self._split.whole() if is_last else self._take()
        if reasoning or content:
            reasoning = reasoning.removeprefix(self._known_reasoning)
            content = content.removeprefix(self._known_content)
            self._known_reasoning = self._known_content = ""
        reasoning = self._line_break + reasoning if self._has_begun else reasoning.lstrip()
        self._has_begun |= bool(reasoning)
        is_open = self._split.is_reasoning
        if is_last and is_open:  # The reasoning was cut short, and a client may continue it.
            return _fields(reasoning, content)
        self._line_break = "\n" if is_open and reasoning.endswith("\n") else ""
        return _fields(reasoning.removesuffix("\n"), content)

    def _take(self) -> tuple[str, str]:
        texts = "".join(self._split.reasoning), "".join(self._split.answer)
        self._split.reasoning.clear()
        self._split.answer.clear()
        return texts


class InlineReasoning:
    """Leaves reasoning in the content, and supplies an opening tag that the template wrote."""

    def __init__(self, prefix: str, *, is_open: bool) -> None:
        self._opening = OPENING if is_open and not prefix else ""

    def add(self, text: str, *, is_last: bool = False) -> dict[str, str]:
        content = self._opening + text
        self._opening = ""
        return _fields("", content)


def whole_fields(reasoning: str, content: str) -> dict[str, str]:
    """Return the fields of a reply that has already been split."""
    return _fields(reasoning.lstrip().removesuffix("\n"), content)


def _fields(reasoning: str, content: str) -> dict[str, str]:
    fields = {"reasoning_content": reasoning, "content": content}
    return {name: text for name, text in fields.items() if text}
