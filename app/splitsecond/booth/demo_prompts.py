"""The prompts that the booth's demos send, each with its sampling parameters."""

from dataclasses import dataclass, replace
from typing import Literal

from splitsecond.booth.config import Prompts
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.store.records import Attachment

RACE_REPLY_TOKENS = 24  # The race compares prefill, so its replies can be short.


@dataclass(frozen=True)
class DemoPrompt:
    topic: Literal["talk", "page", "race"]  # Each topic is a separate conversation in the cache.
    message: str
    attachments: tuple[Attachment, ...] = ()
    options: SamplingParams = SamplingParams()


def long_page(prompts: Prompts, *, reuse: bool) -> DemoPrompt:
    page = Attachment("Page", prompts.long.page)
    options = SamplingParams(temperature=0, prefill="batched", reuse=reuse)
    return DemoPrompt("page", prompts.long.question, (page,), options)


def racers(prompts: Prompts) -> list[DemoPrompt]:
    page = Attachment("Page", prompts.race.page)
    uncached = SamplingParams(temperature=0, max_tokens=RACE_REPLY_TOKENS, reuse=False)
    lanes = (replace(uncached, prefill="batched"), replace(uncached, prefill="autoregressive"))
    return [DemoPrompt("race", prompts.race.question, (page,), options) for options in lanes]
