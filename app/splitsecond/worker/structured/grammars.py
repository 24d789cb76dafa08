"""llguidance grammars for constraints and tool calls. An invalid one raises `PlainError`."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from llguidance import LLMatcher, LLParserLimits, LLTokenizer

from splitsecond.errors import PlainError
from splitsecond.protocol.request import Tool
from splitsecond.protocol.sampling_params import Constraint
from splitsecond.worker.formats.call_format import CallFormat
from splitsecond.worker.structured.call_rules import CallRules
from splitsecond.worker.structured.gbnf import as_lark, check_parts
from splitsecond.worker.structured.relaxation import relaxed
from splitsecond.worker.structured.schema_errors import fault_in
from splitsecond.worker.structured.schemas import Schema, enforceable, parsed, parts_of

TOO_DEEP = "The schema is nested too deeply."
MAX_TOOL_CHARACTERS = 1_000_000
CHARACTERS_PER_SCALE, TOOLS_PER_SCALE = 100_000, 64

_BARE = {"type", "properties", "title"}
_SCALED_LIMITS = ("max_items_in_row", "initial_lexer_fuel", "step_lexer_fuel", "max_grammar_size")


@dataclass(frozen=True)
class AnswerGrammar:
    constraint: Constraint
    scale = 1

    @property
    def text(self) -> str:
        return self.constraint.source

    @property
    def arguments(self) -> dict[str, Schema]:
        return {}

    @property
    def label(self) -> str:
        return f"The {self.constraint.kind.removeprefix('json_')}"

    def check_size(self) -> None:
        # `Constraint` already limits the number of characters.
        if self.constraint.kind == "grammar":
            check_parts(self.constraint.source)

    def source(self) -> str:
        match self.constraint:
            case Constraint("json_schema", source):
                return _joined({"json_schema": enforceable(parsed(source), self.label)})
            case Constraint("regex", source):
                return LLMatcher.grammar_from_regex(source)
        return LLMatcher.grammar_from_lark(as_lark(self.constraint.source))

    def fault(self, error: str) -> str:
        """Explain llguidance's error, with the place in the constraint that causes it."""
        if self.constraint.kind != "json_schema":
            return f"{self.label} cannot be enforced: {_regex_error(error)}"
        schema = enforceable(parsed(self.constraint.source), self.label)
        return fault_in(schema, self.label) or f"{self.label} cannot be enforced: {error}"


@dataclass(frozen=True)
class CallGrammar:
    tools: Sequence[Tool]
    call_format: CallFormat
    is_forced: bool
    controls: Collection[str] = ()  # These control tokens are part of the markup.
    label = "The tools"

    @cached_property
    def text(self) -> str:
        schemas = [tool.parameters for tool in self.tools]
        return json.dumps(schemas, ensure_ascii=False, separators=(",", ":"))

    @property
    def scale(self) -> int:
        """Return the factor on the limits of time and work, since each tool adds to both."""
        return 1 + len(self.text) // CHARACTERS_PER_SCALE + len(self.tools) // TOOLS_PER_SCALE

    def check_size(self) -> None:
        if (size := len(self.text)) > MAX_TOOL_CHARACTERS:
            raise PlainError(
                f"The tools' parameters have {size:,} characters in all, and may have "
                f"{MAX_TOOL_CHARACTERS:,}. Offer fewer tools."
            )

    @cached_property
    def arguments(self) -> dict[str, Schema]:
        """Return the schema that is enforced for each tool."""
        return {tool.name: self._arguments(tool) for tool in self.tools}

    def source(self) -> str:
        return self._source(self.arguments)

    def _arguments(self, tool: Tool) -> Schema:
        schema = _closed_if_bare(tool.parameters)
        if not tool.is_strict:
            schema = relaxed(schema, partial(self._is_enforceable, tool.name))
        return self._enforced(tool.name, schema)

    def _is_enforceable(self, name: str, schema: Schema) -> bool:
        try:
            source = self._source({name: self._enforced(name, schema)})
        except PlainError:
            return False
        return not LLMatcher.validate_grammar(source)

    def _enforced(self, name: str, given: Schema) -> Schema:
        label = f"The parameters of {name}"
        if given.get("type", "object") != "object":
            raise PlainError(f"{label} must be the schema of an object.")
        self._check_literals(given, label)
        schema = enforceable({"type": "object"} | given, label)
        if fault := fault_in(schema, label):  # The rules take a valid schema for granted.
            raise PlainError(fault)
        return schema

    def _check_literals(self, schema: Schema, label: str) -> None:
        """Refuse a key or a constant that the grammar would force as a control token."""
        for pointer, part in parts_of(schema) if self.controls else ():
            keys = list(part["properties"]) if isinstance(part.get("properties"), dict) else []
            literals = [keys, *map(part.get, ("const", "enum", "pattern", "required"))]
            text = json.dumps(literals, ensure_ascii=False)
            if control := next((each for each in self.controls if each in text), None):
                raise PlainError(
                    f"{label} cannot be enforced, at {pointer}: "
                    f"{control} is part of this model's markup for calls."
                )

    def _source(self, schemas: dict[str, Schema]) -> str:
        rules = CallRules(self.call_format, is_forced=self.is_forced)
        try:
            return LLMatcher.grammar_from_lark(rules.lark(schemas))
        # llguidance does not check the keywords that it ignores, and those can hold anything.
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise PlainError(self.fault(f"a keyword has an unusable value ({error}).")) from error

    def fault(self, error: str) -> str:
        reason, _, _grammar = error.partition("\n")
        return f"{self.label} cannot be enforced: {reason}"


Grammar = AnswerGrammar | CallGrammar


def compiled(source: str, tokenizer: LLTokenizer, scale: int) -> LLMatcher:
    usual = LLParserLimits()
    limits = LLParserLimits(**{name: scale * getattr(usual, name) for name in _SCALED_LIMITS})
    native = LLMatcher(tokenizer, source, log_level=0, limits=limits)
    native.compute_bitmask()  # Some errors appear only with the first mask.
    return native


def refusal(grammar: Grammar, failed: LLMatcher) -> PlainError:
    error = failed.get_error()
    return PlainError(grammar.fault("nothing matches it." if "NoExtension" in error else error))


def _joined(*grammars: dict[str, Any]) -> str:
    return json.dumps({"grammars": grammars})


def _closed_if_bare(schema: Schema) -> Schema:
    is_bare = not schema.get("properties") and schema.keys() <= _BARE
    return schema | {"additionalProperties": False} if is_bare else schema


def _regex_error(error: str) -> str:
    """Extract the regex parser's message from an error that quotes a generated grammar."""
    _, found, pointed = error.partition("regex parse error:")
    return pointed.partition("\n   1 |")[0].rstrip() if found else error.strip()
