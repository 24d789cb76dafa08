"""Tools, schemas, and a small chat template and a call in each form that models write."""

import re
from typing import NamedTuple

from harness.fakes.vocabulary import THINK, ByteVocabulary
from harness.schemas import object_of
from splitsecond.protocol.events import CallPart, Emission
from splitsecond.protocol.request import Tool
from splitsecond.worker.backend import SpecialToken
from tests.support.events import at, finished, started

WEATHER = Tool("weather", "The weather in a city.", object_of(city={"type": "string"}))
ADD = Tool("add", "Adds two numbers.", object_of(a={"type": "integer"}, b={"type": "integer"}))


def calling(name, arguments, start_ms=0):
    """A round that ends in a call: its first token after 100 ms, and then 10 tokens in 100 ms."""
    parts = [(0, CallPart(), 1), (50, CallPart(name), 5), (100, CallPart("", arguments), 5)]
    emissions = (Emission(at(start_ms + 100 + ms), "", n, call=part) for ms, part, n in parts)
    return [started(start_ms), *emissions, finished(start_ms + 200, "tool_calls")]


class Family(NamedTuple):
    """NAME and ARGUMENTS in `call` are filled in."""

    call: str
    controls: tuple = ()
    has_template: bool = True

    def written(self, name, arguments):
        return self.call.replace("NAME", name).replace("ARGUMENTS", arguments)

    @property
    def template(self):
        if not self.has_template:
            return "{% for m in messages %}{{ m.role }}:{{ m.content }}<end>{% endfor %}assistant:"
        call = self.call.removeprefix("<|python_tag|>")
        call = call.replace("NAME", "{{ c.function.name }}")
        call = call.replace("ARGUMENTS", "{{ c.function.arguments|tojson }}")
        return (
            "{% if tools %}{{ tools|tojson }}<end>{% endif %}"
            "{% for m in messages %}{{ m.role }}:{{ m.content }}"
            "{% for c in m.tool_calls %}{{ '' }}" + call + "{% endfor %}<end>{% endfor %}assistant:"
        )


_HERMES = '<tool_call>\n{"name": "NAME", "arguments": ARGUMENTS}\n</tool_call>'
_LLAMA = '{"name": "NAME", "parameters": ARGUMENTS}'
FAMILIES = {
    "fallback": Family(_HERMES, has_template=False),
    "qwen": Family(_HERMES),
    "hermes": Family(_HERMES, ("<tool_call>", "</tool_call>")),
    "llama": Family(_LLAMA, ("<|python_tag|>",)),
    "llama-tagged": Family(f"<|python_tag|>{_LLAMA}", ("<|python_tag|>",)),
    "mistral-list": Family(
        '[TOOL_CALLS][{"name": "NAME", "arguments": ARGUMENTS}]', ("[TOOL_CALLS]",)
    ),
    "mistral": Family("[TOOL_CALLS]NAME[ARGS]ARGUMENTS", ("[TOOL_CALLS]", "[ARGS]")),
}


class ControlledVocabulary(ByteVocabulary):
    """With further control tokens."""

    def __init__(self, controls):
        super().__init__()
        self.controls = controls
        self.size = THINK + 1 + len(controls)
        self.special_tokens |= {
            text: SpecialToken(n, True) for n, text in enumerate(controls, THINK + 1)
        }

    def piece(self, token):
        return b"<think>" if token == THINK else super().piece(token)

    def spelling(self, token):
        return (
            self.controls[token - THINK - 1].encode() if token > THINK else super().spelling(token)
        )

    def as_written(self, text):
        """A model writes a control token, and not its spelling."""
        parts = re.split(f"({'|'.join(map(re.escape, self.controls)) or '(?!)'})", text)
        return [
            token
            for part in parts
            for token in (
                [self.special_tokens[part].token] if part in self.controls else part.encode()
            )
        ]
