"""How one remote model wants its requests, as learned from its replies and refusals."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

from splitsecond.protocol.model import Software
from splitsecond.protocol.request import Request

# Reasoning comes in a field of one of these names, in Mistral's parts, or between tags in the text.
ReasoningForm = Literal["reasoning_content", "reasoning", "parts", "inline"]

# These change no answer, and make a server report more. Most servers that lack one ignore it.
REPORTING_FIELDS = {
    "return_progress": True,
    "timings_per_token": True,
    "stream_options": {"include_usage": True},
}

_USUAL_FORMS: dict[Software | None, ReasoningForm] = {
    "splitsecond": "reasoning_content",
    "llama-server": "reasoning_content",
    "SGLang": "reasoning_content",
    "vLLM": "reasoning",
    "Ollama": "reasoning",
}
_MESSAGE_FIELDS = ("reasoning_content", "reasoning", "extra_content")
_UNKNOWN_FIELD = re.compile(
    "unknown|unrecognized|unsupported|not (supported|permitted|allowed)|extra_forbidden",
    re.IGNORECASE,
)
_PICTURES = re.compile(r"image|picture|\bvision|multi-?modal", re.IGNORECASE)
_UNABLE = re.compile("not support|only support|cannot see|is not a |unknown variant", re.IGNORECASE)


@dataclass
class ServerQuirks:
    software: Software | None
    refused_fields: set[str] = field(default_factory=set)
    refuses_pictures: bool = False
    _new_names: dict[str, str] = field(default_factory=dict)
    _seen_form: ReasoningForm | None = None

    @property
    def reasoning_form(self) -> ReasoningForm | None:
        """Return the form in which reasoning goes back, or None if it must be left out."""
        form = self._seen_form or _USUAL_FORMS.get(self.software)
        return None if form in self.refused_fields else form

    def learn_form(self, form: ReasoningForm | None) -> None:
        # If a server sends reasoning apart, a tag in its text is only text.
        is_mention = form == "inline" and (self._seen_form or self.software == "splitsecond")
        if form and not is_mention:
            self._seen_form = form

    def learn_refusal(self, message: str, request: Request) -> None:
        self.refused_fields |= {name for name in REPORTING_FIELDS if name in message}
        # A user's picture may be refused for its own sake, but a tool's is always a plain one.
        if {each.role for each in request.messages if each.pictures} == {"tool"}:
            self.refuses_pictures |= bool(_PICTURES.search(message) and _UNABLE.search(message))
        if self.software:
            return
        names = set(re.findall(r"['\"`.](\w+)", message))
        if _UNKNOWN_FIELD.search(message):
            self.refused_fields |= names.intersection(_MESSAGE_FIELDS)
            if {"max_tokens", "max_completion_tokens"} <= names:  # These are OpenAI's words.
                self._new_names["max_tokens"] = "max_completion_tokens"
            if "seed" in names and "extra_forbidden" in names:  # These are Mistral's.
                self._new_names["seed"] = "random_seed"
        elif "reasoning_content" in names:  # DeepSeek demands it beside a tool call.
            self._seen_form = self._seen_form or "reasoning_content"

    def adapted(self, body: dict[str, Any]) -> dict[str, Any]:
        kept = (name for name in body if name not in self.refused_fields)
        return {self._new_names.get(name, name): body[name] for name in kept}
