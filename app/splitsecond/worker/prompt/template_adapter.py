"""The template adapter, which probes a chat template and reshapes messages to suit it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from splitsecond.errors import PlainError
from splitsecond.protocol.model import Abilities
from splitsecond.protocol.request import Message, Tool
from splitsecond.worker.formats import probes
from splitsecond.worker.formats.reply_format import reply_format_of
from splitsecond.worker.prompt.message_order import (
    alternating,
    with_single_calls,
    with_systems_folded,
)
from splitsecond.worker.prompt.template_dialect import Template, TemplateDialect
from splitsecond.worker.prompt.thinking_switch import ThinkingSwitch
from splitsecond.worker.prompt.tool_prompt import (
    with_calls_written,
    with_instructions,
    with_results_as_user,
)


class TemplateAdapter:
    def __init__(self, template: Template, turn_ends: Collection[str] = ()) -> None:
        """`turn_ends` holds the spellings of the tokens that end the model's turn."""
        self._dialect = TemplateDialect(template)
        self._probed: dict[str, bool] = {}
        self.format = reply_format_of(self._dialect.try_render, template.source, turn_ends)
        self.thinking = ThinkingSwitch(self._dialect.try_render)

    @property
    def abilities(self) -> Abilities:
        reasons = self.format.reasons or self.thinking.is_present or bool(self.thinking.efforts)
        return Abilities(
            self.format.has_own_calls, reasons, self.thinking.is_present, self.thinking.efforts
        )

    def check(self) -> None:
        """Raise `PlainError` if the template cannot render even the simplest chat."""
        if probes.QUESTION not in self.render([probes.USER]):
            raise PlainError("The model's chat template leaves the user's message out.")

    def render(
        self,
        messages: Sequence[Message],
        tools: Sequence[Tool] = (),
        variables: Mapping[str, Any] | None = None,
    ) -> str:
        own = self.format
        if not own.renders_calls:
            messages = [with_calls_written(message, own.calls) for message in messages]
        elif not own.calls.next:
            messages = with_single_calls(messages)
        if not own.has_own_calls:
            messages = with_results_as_user(messages)
        if tools and not own.describes_tools:
            messages, tools = with_instructions(messages, tools, own.calls), ()
        variables = self.thinking.variables(None, None) if variables is None else variables
        return self._dialect.render(self._arranged(messages), tools, variables)

    def _arranged(self, messages: Sequence[Message]) -> Sequence[Message]:
        """Rearrange the messages only if the template would refuse them or leave one out."""
        if systems := [n for n, message in enumerate(messages) if message.role == "system"]:
            # A template that puts the system prompt in the last message may drop it after a tool.
            ending = " call tool" if messages[-1].role == "tool" else ""
            if not self._renders(f"system user{ending}"):
                messages = with_systems_folded(messages, keeps_first=False)
            elif systems[-1] and not self._renders("system system user assistant system user"):
                messages = with_systems_folded(messages, keeps_first=True)
        is_lenient = self._renders("user user assistant assistant user")
        return messages if is_lenient else alternating(messages)

    def _renders(self, roles: str) -> bool:
        """Return whether the template renders every message of a chat with these roles."""
        if roles not in self._probed:
            chat = [_probe(role, f"probe_text{n}") for n, role in enumerate(roles.split())]
            rendered = self._dialect.try_render(chat, probes.TOOLS if "tool" in roles else ())
            self._probed[roles] = all(message.content in rendered for message in chat)
        return self._probed[roles]


def _probe(role: Any, text: str) -> Message:
    if role == "call":
        return probes.reply("", probes.ARGUMENTS)
    return Message(role, text, call_id=probes.IDS[0])
