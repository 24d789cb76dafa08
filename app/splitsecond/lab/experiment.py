"""The base of every experiment. Its fields are the choices, which are fixed before it runs."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
)

from splitsecond.addresses import api_address
from splitsecond.errors import PlainError
from splitsecond.lab.context import ExperimentContext
from splitsecond.lab.numbers import listed, ungrouped, whole_numbers
from splitsecond.lab.report import Report
from splitsecond.lab.run import LabRun
from splitsecond.validation import Problem

NUMBER_TYPES = (int, float, int | None)

Rounds = Annotated[int, Field(ge=2, le=1000, title="Rounds")]
OptionalRounds = Annotated[int | None, Field(ge=2, le=1000, title="Rounds, or as time allows")]
PromptTokens = Annotated[int, Field(ge=64, le=2**17, title="Prompt tokens")]
ReplyTokens = Annotated[int, Field(ge=2, le=4096, title="Reply tokens")]
Listed = WrapValidator(whole_numbers)


def _without_secrets(url: str) -> str:
    try:
        return str(api_address(url))
    except PlainError as error:
        raise ValueError(str(error).rstrip(".")) from error


ServerAddress = Annotated[str, AfterValidator(_without_secrets)]


def some_of(known: Collection[str]) -> WrapValidator:
    """Return a validator for a list of names, which takes each once and in any case."""

    def validate(value: Any, handler: ValidatorFunctionWrapHandler) -> tuple[str, ...]:
        names = handler(listed(value))
        if unknown := [name for name in names if name.lower() not in known]:
            raise ValueError(f'"{unknown[0]}" is none of {", ".join(known)}')
        return tuple(dict.fromkeys(map(str.lower, names)))

    return WrapValidator(validate)


class Experiment(BaseModel, ABC):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True
    )

    name: ClassVar[str]
    question: ClassVar[str]

    @field_validator("*", mode="before")
    @classmethod
    def _without_grouping(cls, value: Any, info: ValidationInfo) -> Any:
        is_number = cls.model_fields[str(info.field_name)].annotation in NUMBER_TYPES
        return ungrouped(value) if is_number and isinstance(value, str) else value

    @classmethod
    def of(cls, choices: Mapping[str, object]) -> Self:
        try:
            return cls.model_validate(choices)
        except ValidationError as error:
            problem = Problem.first_in(error)
            choice = problem.path[0].replace("_", "-")
            if problem.kind == "extra_forbidden":
                raise PlainError(f'{cls.name} takes no "{choice}".') from error
            if problem.kind == "missing":
                raise PlainError(f"{cls.name} needs a {choice}.") from error
            raise PlainError(f"{choice}: {problem.reason}.") from error

    @abstractmethod
    async def measure(self, ctx: ExperimentContext) -> None:
        """Add samples to `ctx.run`. Raise `PlainError` if the run cannot go on."""

    @abstractmethod
    def report(self, run: LabRun) -> Report:
        """Derive a report from a run, which may be unfinished. This must have no side effects."""
