"""The query parameters of a replay's URL."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

from splitsecond.protocol.quantities import NS_PER_MS
from splitsecond.validation import checked

View = Literal["chat", "inspector", "booth"]
Scheme = Literal["light", "dark"]
Instant = Annotated[float, Field(ge=0, le=1e13, allow_inf_nan=False)]  # The unit is milliseconds.


class ReplayQuery(BaseModel, frozen=True):
    trace: str | None = None
    against: str | None = None
    at: Instant | None = None
    view: View = "chat"
    theme: Scheme | None = None


def query_of(query: Mapping[str, str]) -> ReplayQuery:
    given = {name: value for name, value in query.items() if value}
    return checked(TypeAdapter(ReplayQuery), given, "In this address, ")


def in_ns(ms: float) -> int:
    return round(ms * NS_PER_MS)
