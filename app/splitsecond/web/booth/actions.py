"""What a booth's page may ask over its socket."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from splitsecond.booth.demo_prompts import Demonstration


@dataclass(frozen=True)
class AskAction:
    action: Literal["send"]
    message: str


@dataclass(frozen=True)
class Demonstrate:
    action: Literal["demonstrate"]
    name: Demonstration


@dataclass(frozen=True)
class Signal:
    """A `beat` says that the page is alive, and a `touch` that someone is there."""

    action: Literal["beat", "touch", "stop", "start_over"]


BoothAction = AskAction | Demonstrate | Signal

ACTIONS: TypeAdapter[BoothAction] = TypeAdapter(
    Annotated[BoothAction, Field(discriminator="action")]
)
