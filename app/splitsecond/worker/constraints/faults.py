"""The place in a schema that llguidance refuses, which its own errors do not give."""

import json

from llguidance import LLMatcher

from splitsecond.worker.constraints.schemas import Schema, parts_of

_MOST_SEARCHED = 1_000_000  # characters: each part is compiled with all that it could refer to
_PLAINER = {
    "oneOf constraints are not supported": "oneOf is supported only where no value could match two "
    "of its choices. Use anyOf",
}


def fault_in(schema: Schema, label: str) -> str | None:
    """What llguidance says of the innermost part of an `enforceable` schema that it refuses."""
    if not (error := _error_of(schema)):
        return None
    place, suspect, searched = "#", schema, 0
    for pointer, part in list(parts_of(schema))[1:]:
        if searched < _MOST_SEARCHED and (pointer.startswith(f"{place}/") or "$ref" in suspect):
            alone = _alone(part, schema)
            searched += len(json.dumps(alone))
            if _is_cause(own := _error_of(alone), error):
                place, suspect, error = pointer, part, own
    reason = next((said for sign, said in _PLAINER.items() if sign in error), error)
    return f"{label} cannot be enforced, at {place}: {reason}."


def _is_cause(inner: str, outer: str) -> bool:
    """An object passes a part's error on, but only names a key that no value can satisfy."""
    return inner == outer or all(error.startswith("Unsatisfiable") for error in (inner, outer))


def _error_of(schema: Schema) -> str:
    error = LLMatcher.validate_grammar(json.dumps({"grammars": [{"json_schema": schema}]}))
    return error.partition("\n  while processing")[0].strip()


def _alone(part: Schema, root: Schema) -> Schema:
    return part | {key: root[key] for key in ("$schema", "$defs", "definitions") if key in root}
