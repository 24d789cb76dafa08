"""The ways to ask for a constraint: OpenAI's, llama-server's, and a regex."""

from typing import Literal

import orjson
from pydantic import Field

from splitsecond.protocol.sampling_params import ANY_OBJECT, MAX_CONSTRAINT_CHARACTERS, Constraint
from splitsecond.web.api.errors import ApiError
from splitsecond.web.api.fields import CheckedSchema, Fields


class NamedSchema(Fields):
    name: str = ""
    description: str = ""
    strict: bool = True  # it always is
    definition: CheckedSchema = Field(alias="schema")


class ResponseFormat(Fields):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None
    definition: CheckedSchema | None = Field(None, alias="schema")  # llama-server's place for it

    @property
    def constraint(self) -> Constraint | None:
        schema = self.json_schema.definition if self.json_schema else self.definition
        if self.type != "json_object" and (schema is None) != (self.type == "text"):
            reason = f"The type {self.type} {'needs a' if schema is None else 'takes no'} schema."
            raise ApiError(400, reason, param="response_format")
        if schema is None:
            return ANY_OBJECT if self.type == "json_object" else None
        return _of_schema(schema)


class ConstraintFields(Fields):
    response_format: ResponseFormat | None = None
    json_schema: CheckedSchema | None = None
    grammar: str = ""
    regex: str = ""

    def constraints(self) -> dict[str, Constraint]:
        """Those that are given, by their fields."""
        ways = {
            "response_format": self.response_format.constraint if self.response_format else None,
            "json_schema": None if self.json_schema is None else _of_schema(self.json_schema),
            "grammar": Constraint("grammar", self.grammar) if self.grammar else None,
            "regex": Constraint("regex", self.regex) if self.regex else None,
        }
        return {name: constraint for name, constraint in ways.items() if constraint}

    def constraint(self) -> Constraint | None:
        given = self.constraints()
        for name, constraint in given.items():
            if len(given) > 1:
                raise ApiError(400, f"Give only one of {' and '.join(given)}.", param=name)
            if len(constraint.source) > MAX_CONSTRAINT_CHARACTERS:
                reason = f"{name} is over the limit of {MAX_CONSTRAINT_CHARACTERS:,} characters."
                raise ApiError(400, reason, param=name)
        return next(iter(given.values()), None)


def _of_schema(schema: CheckedSchema) -> Constraint:
    return Constraint("json_schema", orjson.dumps(schema).decode())
