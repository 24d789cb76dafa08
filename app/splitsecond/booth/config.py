"""The booth's configuration and its defaults. docs/booth.md describes each key."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

from splitsecond.booth.blocklist import checked_entry

MAX_BLOCKED_WORDS = 1000  # Searching for this many takes about a millisecond at every token.
MIN_CONTRAST = 3  # This is WCAG's minimum for large text.
BLACK = "#000"
WHITE = "#fff"

LONG_PAGE = """\
A honeybee colony in summer holds tens of thousands of bees, and nobody gives the orders. The \
queen lays eggs, more than a thousand on a good day, but she does not decide who does what. \
Each worker finds her own job from what she sees, smells and feels around her, and the jobs \
change as she ages.

A young worker starts by cleaning the cell that she hatched from. A few days later she becomes \
a nurse, and feeds the larvae. Then glands on her belly begin to make flakes of wax, which she \
chews and presses into comb. The cells have six sides, a shape that holds the most honey for \
the least wax. At about three weeks old she takes a turn as a guard at the entrance, and only \
after that does she fly out to look for food.

A forager brings home nectar in a pouch inside her body, and pollen in baskets on her back \
legs. When she has found a rich patch of flowers, she tells the others with a dance. In the \
dark of the hive she runs in a straight line across the comb, shaking her body from side to \
side, then loops back and runs the line again. This is called the waggle dance. The angle of \
the line gives the direction of the flowers, measured from the sun. The longer she waggles, the \
farther away they are. Other bees follow her closely, feel the dance with their antennae, and \
then fly off to the right place, which may be several kilometres away.

Nectar is mostly water, and would spoil if it were stored as it is. So the bees pass it from \
mouth to mouth, spread it thinly in the cells, and fan it with their wings until it thickens \
into honey. Then they seal each cell with a lid of wax.

That honey is the fuel for winter. Honeybees do not sleep through the cold. They gather in a \
tight ball around the queen and shiver their flight muscles to make heat. Bees on the chilly \
outside slowly trade places with those in the warm middle, until the first flowers of spring \
open and the foragers can fly again."""

RACE_PAGE = """\
A lighthouse has two jobs. It warns ships away from rocks, and it tells them where they are. \
For the second job, a sailor must be able to tell one light from another in the dark. So every \
lighthouse on a coast has its own pattern of flashes, which is printed on the chart. One may \
flash twice every ten seconds, and the next one just once. The lamp itself can be quite small. \
Rings of glass around it gather its light into a narrow beam, and the whole lens turns slowly, \
so that the beam sweeps across the sea."""


def _text(max_length: int) -> StringConstraints:
    return StringConstraints(strip_whitespace=True, min_length=1, max_length=max_length)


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
    """The booth's prompts. The bundled recordings answer exactly these defaults."""

    system: Annotated[str, Field(max_length=2000)] = (
        "You are at a science fair. Answer in two or three short, plain sentences."
    )
    quick: Annotated[list[Prompt], Field(min_length=1, max_length=100)] = [
        "Why is the sky blue?",
        "What do plants need to grow?",
        "Why do we need sleep?",
        "How do fish breathe?",
    ]
    long: ReadingPrompt = ReadingPrompt(
        page=LONG_PAGE, question="How do honeybees tell each other where the flowers are?"
    )
    race: ReadingPrompt = ReadingPrompt(
        page=RACE_PAGE, question="Why does each lighthouse flash in its own pattern?"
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
    blocked_words: Annotated[list[BlockedWord], Field(max_length=MAX_BLOCKED_WORDS)] = []
    idle_seconds: Annotated[float, Field(ge=1, le=86_400)] = 60
    rest_seconds: Annotated[float, Field(ge=0, le=86_400)] = 10
    phone_address: Annotated[str, Field(pattern=r"^https?://[!-~]{1,200}$")] | None = None
    colours: Colours = Colours()
    prompts: Prompts = Prompts()
    limits: Limits = Limits()

    @property
    def scheme(self) -> Literal["dark", "light"]:
        page = self.colours.page or BLACK
        is_light = _contrast(page, BLACK) > _contrast(page, WHITE)
        return self.theme or ("light" if is_light else "dark")

    @property
    def is_readable(self) -> bool:
        page, ink = (BLACK, WHITE) if self.scheme == "dark" else (WHITE, BLACK)
        return _contrast(self.colours.page or page, self.colours.ink or ink) >= MIN_CONTRAST


def _contrast(one: str, other: str) -> float:
    """Return WCAG's contrast ratio between two colours, from 1 to 21."""
    darker, lighter = sorted(map(_luminance, (one, other)))
    return (lighter + 0.05) / (darker + 0.05)


def _luminance(colour: str) -> float:
    digits = colour[1:] if len(colour) == 7 else "".join(2 * digit for digit in colour[1:])
    channels = (value / 255 for value in bytes.fromhex(digits))
    r, g, b = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels)
    return float(0.2126 * r + 0.7152 * g + 0.0722 * b)
