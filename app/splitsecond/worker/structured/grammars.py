"""llguidance grammars for constraints and tool calls. An invalid one raises `PlainError`."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from llguidance import LLMatcher, LLTokenizer

from splitsecond.errors import PlainError
from splitsecond.protocol.request import Tool
from splitsecond.protocol.sampling_params import MAX_CONSTRAINT_CHARACTERS, Constraint
from splitsecond.worker.formats.call_format import CallFormat
from splitsecond.worker.structured.call_rules import CallRules
from splitsecond.worker.structured.gbnf import as_lark, check_parts
from splitsecond.worker.structured.schema_errors import fault_in
from splitsecond.worker.structured.schemas import Schema, enforceable, parsed, parts_of

TOO_DEEP = "The schema is nested too deeply."


@dataclass(frozen=True)
class AnswerGrammar:
    constraint: Constraint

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
    label = "The tools"

    def check_size(self) -> None:
        schemas = (tool.parameters for tool in self.tools)
        size = sum(len(json.dumps(s, ensure_ascii=False, separators=(",", ":"))) for s in schemas)
        if size > MAX_CONSTRAINT_CHARACTERS:
            raise PlainError(
                f"The tools' parameters have {size:,} characters in all, and may have "
                f"{MAX_CONSTRAINT_CHARACTERS:,}. Offer fewer tools."
            )

    def check_literals(self, controls: Collection[str]) -> None:
        """Refuse a key or a constant that the grammar would force as a control token."""
        for tool in self.tools if controls else ():
            for pointer, part in parts_of(tool.parameters):
                keys = list(part["properties"]) if isinstance(part.get("properties"), dict) else []
                literals = [keys, *map(part.get, ("const", "enum", "pattern", "required"))]
                text = json.dumps(literals, ensure_ascii=False)
                if control := next((each for each in controls if each in text), None):
                    raise PlainError(
                        f"The parameters of {tool.name} cannot be enforced, at {pointer}: "
                        f"{control} is part of this model's markup for calls."
                    )

    def source(self) -> str:
        schemas = {tool.name: _arguments(tool) for tool in self.tools}
        for name, schema in schemas.items():  # The rules take a valid schema for granted.
            if fault := fault_in(schema, f"The parameters of {name}"):
                raise PlainError(fault)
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


def compiled(source: str, tokenizer: LLTokenizer) -> LLMatcher:
    native = LLMatcher(tokenizer, source, log_level=0)
    native.compute_bitmask()  # Some errors appear only with the first mask.
    return native


def refusal(grammar: Grammar, failed: LLMatcher) -> PlainError:
    error = failed.get_error()
    return PlainError(grammar.fault("nothing matches it." if "NoExtension" in error else error))


def _joined(*grammars: dict[str, Any]) -> str:
    return json.dumps({"grammars": grammars})


def _arguments(tool: Tool) -> Schema:
    if tool.parameters.get("type", "object") != "object":
        raise PlainError(f"The parameters of {tool.name} must be the schema of an object.")
    schema = {"type": "object"} | tool.parameters
    is_bare = not schema.get("properties") and schema.keys() <= {"type", "properties", "title"}
    closed = schema | {"additionalProperties": False} if is_bare else schema
    return enforceable(closed, f"The parameters of {tool.name}")


def _regex_error(error: str) -> str:
    """Extract the regex parser's message from an error that quotes a generated grammar."""
    _, found, pointed = error.partition("regex parse error:")
    return pointed.partition("\n   1 |")[0].rstrip() if found else error.strip()
