"""What pydantic finds wrong, as a place and a reason to build a message from."""

from typing import NamedTuple, TypeVar

from pydantic import TypeAdapter, ValidationError

from splitsecond.errors import PlainError

LONGEST_KEY = 100

T = TypeVar("T")


class Problem(NamedTuple):
    path: tuple[str, ...]
    reason: str
    kind: str  # pydantic's name for it

    @classmethod
    def first_in(cls, error: ValidationError) -> "Problem":
        found = error.errors()[0]
        reason = found["msg"].removeprefix("Value error, ")
        if found["type"] == "model_type":  # it would name our class
            reason = "Input should be an object"
        return cls(tuple(str(key)[:LONGEST_KEY] for key in found["loc"]), reason, found["type"])

    @property
    def place(self) -> str:
        return ".".join(self.path)

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}" if self.path else self.reason


def checked(adapter: TypeAdapter[T], value: object, before: str = "") -> T:
    """Raises `PlainError`, whose message starts with `before`."""
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        raise PlainError(f"{before}{Problem.first_in(error)}.") from error
