"""An experiment's choices as a form's fields."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args, get_origin

from splitsecond.lab.experiment import NUMBER_TYPES, Experiment


@dataclass(frozen=True)
class FormField:
    name: str
    title: str
    value: str
    options: tuple[str, ...]
    kind: Literal["number", "text", "lines"]
    is_required: bool


def fields_of(plan: type[Experiment], chosen: Mapping[str, object]) -> list[FormField]:
    """Each field holds what was typed or chosen before, or else its default."""
    fields = []
    for name, field in plan.model_fields.items():
        value = chosen.get(name, None if field.is_required() else field.default)
        if isinstance(value, tuple | list):
            value = ("\n" if name == "arm" else ", ").join(map(str, value))
        is_number = field.annotation in NUMBER_TYPES
        fields.append(
            FormField(
                name,
                field.title or name,
                "" if value is None else str(value),
                get_args(field.annotation) if get_origin(field.annotation) is Literal else (),
                "lines" if name == "arm" else "number" if is_number else "text",
                field.is_required(),
            )
        )
    return fields
