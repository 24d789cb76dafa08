"""An arm as people write it: "threads=1, prefill-chunk=32"."""

import re
from dataclasses import dataclass, fields

from pydantic import TypeAdapter, ValidationError

from splitsecond.lab.numbers import ungrouped
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.settings import EngineOverrides
from splitsecond.validation import Problem

_RESTART = [field.name for field in fields(EngineOverrides)]
_OPTIONS = [field.name for field in fields(SamplingParams) if field.name != "stop"]
_SEPARATOR = re.compile(r"(?<!\d),|,(?!\d{3}\b)")  # Not the comma of "context=1,024".


@dataclass(frozen=True)
class Arm:
    name: str
    restart: EngineOverrides
    options: SamplingParams


def parsed(text: str) -> Arm:
    """Raises `ValueError`, with the reason."""
    chosen: dict[str, str] = {}
    for change in filter(str.strip, _SEPARATOR.split(text)):
        name, is_set, value = (part.strip() for part in change.partition("="))
        key = name.removeprefix("--").replace("-", "_").lower()
        if not is_set or key in chosen:
            raise ValueError(f'write "{text}" as NAME=VALUE, NAME=VALUE, with each name once')
        if key not in _RESTART + _OPTIONS:
            raise ValueError(f'"{name}" is none of {", ".join(_RESTART + _OPTIONS)}')
        chosen[key] = ungrouped(value)
    if not chosen:
        raise ValueError("an arm must set something")
    try:
        restart = TypeAdapter(EngineOverrides).validate_python(
            {k: v for k, v in chosen.items() if k in _RESTART}
        )
        options = TypeAdapter(SamplingParams).validate_python(
            {k: v for k, v in chosen.items() if k in _OPTIONS}
        )
    except ValidationError as error:
        raise ValueError(f'in "{text}", {Problem.first_in(error)}') from error
    return Arm(", ".join(f"{key}={value}" for key, value in chosen.items()), restart, options)
