"""The formats in which model families write a tool call."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class ToolCallFormat:
    """A call is `marker`, `gap`, `before_name`, a name, `before_arguments`, JSON and `closing`."""

    marker: str
    gap: str
    before_name: str
    before_arguments: str
    closing: str
    # With these, a call that is the whole answer needs no marker. They can replace `before_name`.
    bare_starts: tuple[str, ...] = ()
    has_short_ids: bool = False  # Its templates accept only ids of nine letters and digits.

    def written(self, name: str, arguments: str) -> str:
        return f"{self.opening(name)}{arguments}{self.closing}"

    def opening(self, name: str) -> str:
        return f"{self.marker}{self.gap}{self.head(name)}"

    def head(self, name: str) -> str:
        return f"{self.before_name}{name}{self.before_arguments}"

    def heads(self, name: str) -> list[str]:
        others = [f"{start}{name}{self.before_arguments}" for start in self.bare_starts]
        return [self.head(name), *others]

    def bare_openings(self, names: Iterable[str]) -> list[str]:
        """List the starts of a call with no marker. The name keeps other JSON from matching."""
        starts = (self.before_name, *self.bare_starts) if self.bare_starts else ()
        return [f'{start}{name}"' for start in starts for name in names]


HERMES = ToolCallFormat("<tool_call>", "\n", '{"name": "', '", "arguments": ', "}\n</tool_call>")
LLAMA = ToolCallFormat(
    "<|python_tag|>",
    "",
    '{"name": "',
    '", "parameters": ',
    "}",
    bare_starts=(
        '{"name":"',
        '{"type": "function", "name": "',
        '{\n  "name": "',
        '{\n    "name": "',
    ),
)
MISTRAL_LIST = ToolCallFormat(
    "[TOOL_CALLS]", "", '[{"name": "', '", "arguments": ', "}]", has_short_ids=True
)
MISTRAL = ToolCallFormat("[TOOL_CALLS]", "", "", "[ARGS]", "", has_short_ids=True)


def format_in(rendered: str, name: str) -> ToolCallFormat | None:
    """Return the format in which a template rendered a call of the named tool."""
    for call_format in (HERMES, MISTRAL_LIST):
        openings = (call_format.marker + gap + call_format.head(name) for gap in ("", " ", "\n"))
        if any(opening in rendered for opening in openings):
            return call_format
    if f"{MISTRAL.marker}{name}[" in rendered:  # Some put an id between the name and [ARGS].
        return MISTRAL
    return LLAMA if LLAMA.head(name) in rendered else None
