"""A model's Jinja chat template, with the filters and globals that such templates expect."""

import json
from collections.abc import Mapping, Sequence
from datetime import date
from functools import partial
from typing import NoReturn

from jinja2 import TemplateError, TemplateSyntaxError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import SandboxedEnvironment

from splitsecond.errors import PlainError

_MAX_REASON = 500

_Objects = Sequence[Mapping[str, object]]


class ChatTemplate:
    def __init__(self, source: str, bos_text: str, eos_text: str) -> None:
        self.source = source
        # Some templates append to lists. They get only copies, in a process of their own.
        environment = SandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _GenerationTag]
        )
        # Jinja's own filter escapes HTML, and orjson omits the spaces that models were trained on.
        environment.filters["tojson"] = partial(json.dumps, ensure_ascii=False, default=list)
        names = {
            "bos_token": bos_text,
            "eos_token": eos_text,
            "add_generation_prompt": True,
            "documents": None,
            "raise_exception": _raise_exception,
            # It is always midnight, since a time of day would defeat the prefix cache.
            "strftime_now": lambda pattern: date.today().strftime(pattern),
        }
        try:
            self._template = environment.from_string(source, names)
        except MemoryError:
            raise
        except Exception as error:  # Deep nesting raises Python's errors, not Jinja's.
            line = f" at line {error.lineno}" if isinstance(error, TemplateSyntaxError) else ""
            raise _failure(f"is not valid Jinja{line}", error) from error

    def render(
        self, turns: _Objects, tools: _Objects | None, variables: Mapping[str, object]
    ) -> str:
        try:
            today = {"date_string": date.today().strftime("%d %b %Y")}  # Llama 3's reads this.
            return self._template.render({**today, **variables}, messages=turns, tools=tools)
        except MemoryError:
            raise
        except Exception as error:  # A template is untrusted code, and can raise anything.
            raise _failure("refused this chat", error) from error


class _GenerationTag(Extension):
    """The `{% generation %}` tag, which marks text for training. Here it renders its body."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _failure(what: str, error: Exception) -> PlainError:
    # The reason may quote a message, with the surrogates that escape its special tokens.
    reason = str(error)[:_MAX_REASON].encode(errors="ignore").decode()
    return PlainError(f"The model's chat template {what}: {reason}")


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)
