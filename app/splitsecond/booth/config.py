"""What the operator may choose. docs/booth.md describes each key."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

from splitsecond.booth import default_prompts
from splitsecond.booth.blocklist import checked_entry
from splitsecond.booth.contrast import BLACK, MIN_FOR_LARGE_TEXT, WHITE, contrast

MAX_BLOCKED = 1000  # that many take about a millisecond to look for, at every token


def _text(most: int) -> StringConstraints:
    return StringConstraints(strip_whitespace=True, min_length=1, max_length=most)


HexColour = Annotated[str, Field(pattern=r"^#([0-9a-fA-F]{3}){1,2}$")]
Prompt = Annotated[str, _text(500)]
BlockedWord = Annotated[str, _text(60), AfterValidator(checked_entry)]


class ConfigSection(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


class Colours(ConfigSection):
    page: HexColour | None = None
    ink: HexColour | None = None
    reused: HexColour | None = None
    prefill: HexColour | None = None
    decode: HexColour | None = None
    stall: HexColour | None = None


class ReadingPrompt(ConfigSection):
    page: Annotated[str, _text(20_000)]
    question: Prompt


class Prompts(ConfigSection):
    system: Annotated[str, Field(max_length=2000)] = default_prompts.SYSTEM
    quick: Annotated[list[Prompt], Field(min_length=1, max_length=100)] = list(
        default_prompts.QUICK
    )
    long: ReadingPrompt = ReadingPrompt(
        page=default_prompts.LONG_PAGE, question=default_prompts.LONG_QUESTION
    )
    race: ReadingPrompt = ReadingPrompt(
        page=default_prompts.RACE_PAGE, question=default_prompts.RACE_QUESTION
    )


class Limits(ConfigSection):
    prompt_characters: Annotated[int, Field(ge=1, le=4000)] = 300
    reply_tokens: Annotated[int, Field(ge=1, le=1000)] = 120
    requests_per_minute: Annotated[int, Field(ge=1, le=100_000)] = 20
    line: Annotated[int, Field(ge=1, le=100)] = 10


class BoothConfig(ConfigSection):
    title: Annotated[str, _text(80)] = "Watch a language model work"
    logo: str | None = None
    theme: Literal["dark", "light"] | None = None
    typing: bool = True
    blocked_words: Annotated[list[BlockedWord], Field(max_length=MAX_BLOCKED)] = []
    idle_seconds: Annotated[float, Field(ge=1, le=86_400)] = 60
    rest_seconds: Annotated[float, Field(ge=0, le=86_400)] = 10
    phone_address: Annotated[str, Field(pattern=r"^https?://[!-~]{1,200}$")] | None = None
    colours: Colours = Colours()
    prompts: Prompts = Prompts()
    limits: Limits = Limits()

    @property
    def scheme(self) -> Literal["dark", "light"]:
        page = self.colours.page or BLACK
        return self.theme or ("light" if contrast(page, BLACK) > contrast(page, WHITE) else "dark")

    @property
    def is_readable(self) -> bool:
        page, ink = (BLACK, WHITE) if self.scheme == "dark" else (WHITE, BLACK)
        return contrast(self.colours.page or page, self.colours.ink or ink) >= MIN_FOR_LARGE_TEXT
