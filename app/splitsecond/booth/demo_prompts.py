"""What the booth asks of the model."""

from dataclasses import dataclass
from typing import Literal

from splitsecond.booth.config import Prompts, ReadingPrompt
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.store.records import Attachment

Demonstration = Literal["quick", "long", "again", "race"]

RACE_REPLY_TOKENS = 24  # the race is over the reading


@dataclass(frozen=True)
class DemoPrompt:
    thread: Literal["talk", "page", "race"]  # each is a conversation of its own in the cache
    message: str
    attachments: tuple[Attachment, ...] = ()
    options: SamplingParams = SamplingParams()


def long_page(prompts: Prompts, *, reuse: bool) -> DemoPrompt:
    return _reading(
        "page", prompts.long, SamplingParams(temperature=0, prefill="batched", reuse=reuse)
    )


def racers(prompts: Prompts) -> list[DemoPrompt]:
    cold = SamplingParams(temperature=0, max_tokens=RACE_REPLY_TOKENS, reuse=False)
    strategies = (SamplingParams(prefill="batched"), SamplingParams(prefill="autoregressive"))
    return [_reading("race", prompts.race, strategy.over(cold)) for strategy in strategies]


def _reading(
    thread: Literal["page", "race"], reading: ReadingPrompt, options: SamplingParams
) -> DemoPrompt:
    return DemoPrompt(thread, reading.question, (Attachment("Page", reading.page),), options)
