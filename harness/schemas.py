"""A schema of each kind, on which structured output is tested and measured."""

from typing import Any

Schema = dict[str, Any]


def object_of(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


_TEXT = {"type": "string"}

SCHEMAS: dict[str, Schema] = {
    "nested": object_of(
        name=_TEXT,
        home=object_of(city=_TEXT, is_capital={"type": "boolean"}),
        hobbies={"type": "array", "items": _TEXT},
    ),
    "enum": object_of(mood={"enum": ["happy", "sad", "naïve", 3, None]}, reason=_TEXT),
    "ref": object_of(start={"$ref": "#/$defs/point"}, end={"$ref": "#/$defs/point"})
    | {"$defs": {"point": object_of(x={"type": "number"}, y={"type": "number"})}},
    "bounded": object_of(
        age={"type": "integer", "minimum": 18, "exclusiveMaximum": 65, "multipleOf": 3},
        score={"type": "number", "minimum": -1.5, "maximum": 0.25},
        tags={"type": "array", "items": _TEXT | {"maxLength": 8}, "minItems": 2, "maxItems": 3},
    ),
    "pattern": object_of(
        code=_TEXT | {"pattern": r"^[A-Z]{3}-\d{4}$"}, day=_TEXT | {"format": "date"}
    ),
}
