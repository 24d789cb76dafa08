"""What every experiment has: choices that are fixed before it runs, a way to run, and a report."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from splitsecond.errors import PlainError
from splitsecond.lab.bench import Bench
from splitsecond.lab.report import Report
from splitsecond.lab.run import Run
from splitsecond.validation import Problem


def listed(value: Any) -> Any:
    return re.findall(r"[^\s,;]+", value) if isinstance(value, str) else value


Rounds = Annotated[int, Field(ge=2, le=1000, title="Rounds")]
RoundsIfAny = Annotated[int | None, Field(ge=2, le=1000, title="Rounds, or as time allows")]
PromptTokens = Annotated[int, Field(ge=64, le=2**17, title="Prompt tokens")]
ReplyTokens = Annotated[int, Field(ge=2, le=4096, title="Reply tokens")]
Listed = BeforeValidator(listed)


class Plan(BaseModel, ABC):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True
    )

    name: ClassVar[str]
    question: ClassVar[str]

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
    async def conduct(self, bench: Bench) -> None:
        """Adds samples to the bench's run. Raises `PlainError` if it cannot go on."""

    @abstractmethod
    def report(self, run: Run) -> Report:
        """Pure, and good for a run that has any number of its samples."""
