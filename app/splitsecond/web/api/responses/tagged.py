"""Validation of a list's entries by their `type`."""

from collections.abc import Callable, Mapping
from typing import Any

from pydantic import WrapValidator

from splitsecond.web.api.fields import OpenModel


def by_type(models: Mapping[str | None, type[OpenModel]], other: type[OpenModel]) -> WrapValidator:
    """Choose each entry's model. A tagged union has no default, and adds its tag to each path."""

    def validate(entry: Any, _: Callable[[Any], Any]) -> OpenModel:
        tag = entry.get("type") if isinstance(entry, dict) else None
        model = models.get(tag, other) if isinstance(tag, str | None) else other
        return model.model_validate(entry)

    return WrapValidator(validate)
