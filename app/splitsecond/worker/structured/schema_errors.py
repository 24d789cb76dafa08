"""Finding the place in a schema that llguidance refuses, since its errors do not give one."""

import json

from llguidance import LLMatcher

from splitsecond.validation import quoted
from splitsecond.worker.structured.schemas import Schema, parts_of, reachable

# Each part is compiled with all that it could refer to, so the search needs a limit.
_MAX_SEARCHED_CHARACTERS = 1_000_000
_NO_SCHEMA = "schema must be an object or boolean"
_PLAINER = {
    "oneOf constraints are not supported": "oneOf is supported only where no value could match two "
    "of its choices. Use anyOf",
}


def fault_in(schema: Schema, label: str) -> str | None:
    """Explain the innermost part of a schema that llguidance refuses, or return None."""
    if not (error := _error_of(schema)):
        return None
    if _NO_SCHEMA in error:
        for pointer, part in reachable(schema):
            if not isinstance(part, dict | bool):
                reason = f'{quoted(part)} is not a schema. Give one such as {{"type": "string"}}'
                return f"{label} cannot be enforced, at {pointer}: {reason}."
    place, suspect = "#", schema
    searched = 0
    for pointer, part in list(parts_of(schema))[1:]:
        may_be_inside = pointer.startswith(f"{place}/") or "$ref" in suspect
        if may_be_inside and searched < _MAX_SEARCHED_CHARACTERS:
            alone = _alone(part, schema)
            searched += len(json.dumps(alone))
            part_error = _error_of(alone)
            if _is_cause(part_error, error):
                place, suspect, error = pointer, part, part_error
    reason = next((text for fragment, text in _PLAINER.items() if fragment in error), error)
    return f"{label} cannot be enforced, at {place}: {reason}."


def _is_cause(inner: str, outer: str) -> bool:
    # An object repeats a part's error, but rewords it if no value can satisfy the part.
    return inner == outer or all(error.startswith("Unsatisfiable") for error in (inner, outer))


def _error_of(schema: Schema) -> str:
    error = LLMatcher.validate_grammar(json.dumps({"grammars": [{"json_schema": schema}]}))
    return error.partition("\n  while processing")[0].strip()


def _alone(part: Schema, root: Schema) -> Schema:
    shared = ("$schema", "$defs", "definitions", "x-guidance")
    return part | {key: root[key] for key in shared if key in root}
