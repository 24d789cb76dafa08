"""The workloads that `versus` runs on each server, and the figures that it takes from them."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from splitsecond.lab.benchmark_client import BenchmarkClient, PromptMessages
from splitsecond.lab.context import together
from splitsecond.lab.report import Unit
from splitsecond.lab.run import MEASURED, Label, Sample, total_rate
from splitsecond.lab.texts import PromptSizer, Texts
from splitsecond.protocol.request import Message
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.timeline.timeline import Timeline

CHAT_TOKENS, LONG_TOKENS, REPLY_TOKENS = 550, 1500, 96
MAX_TOKENS = LONG_TOKENS + 2 * REPLY_TOKENS  # Each server's context must hold this many.
OTHER_CHATS, OTHER_TOKENS = 10, 64
FOLLOW_UP_WORDS = 60
MIN_EMISSIONS = 8  # A reply counts as under way after this many pieces of text.
ABANDON_AFTER_S = 0.3
NEWCOMER = "newcomer"


@dataclass(frozen=True)
class WorkloadContext:
    """The context of one workload on one server. The other server gets the same texts."""

    client: BenchmarkClient
    label: Label
    texts: Texts
    sizer: PromptSizer

    def prompt(self, tokens: int) -> str:
        return self.texts.new_prompt(self.sizer.words_for(tokens))

    async def ask(self, prompt: PromptMessages, tokens: int = 1, role: str = MEASURED) -> Sample:
        label = replace(self.label, role=role)
        return await self.client.ask(label, prompt, self.client.greedy(tokens))

    async def chat(self) -> list[Message]:
        opening = self.prompt(CHAT_TOKENS)
        answer = await self.ask(opening, 8, "opening")
        return [Message("user", opening), Message("assistant", answer.text)]


async def _fresh(ctx: WorkloadContext) -> None:
    await ctx.ask(ctx.prompt(CHAT_TOKENS))


async def _lone(ctx: WorkloadContext) -> None:
    await ctx.ask(ctx.texts.story_request(), REPLY_TOKENS)


async def _copy(ctx: WorkloadContext) -> None:
    prompt = f"Repeat this paragraph exactly, word for word:\n\n{ctx.texts.sentences(7)}"
    await ctx.client.ask(ctx.label, prompt, SamplingParams(temperature=0, max_tokens=REPLY_TOKENS))


async def _follow_up(ctx: WorkloadContext) -> None:
    chat = await ctx.chat()
    await ctx.ask([*chat, Message("user", " ".join(ctx.texts.words(FOLLOW_UP_WORDS)))])


async def _return(ctx: WorkloadContext) -> None:
    chat = await ctx.chat()
    for _ in range(OTHER_CHATS):
        await ctx.ask(ctx.prompt(OTHER_TOKENS), role="another chat")
    await ctx.ask([*chat, Message("user", "What happened next?")])


async def _stall(ctx: WorkloadContext) -> None:
    story = ctx.texts.story_request()
    long_prompt = ctx.prompt(LONG_TOKENS)
    is_under_way = asyncio.Event()

    def on_event(timeline: Timeline) -> None:
        if len(timeline.emissions) >= MIN_EMISSIONS or timeline.finished:
            is_under_way.set()

    async def send_newcomer() -> None:
        await is_under_way.wait()
        await ctx.ask(long_prompt, role=NEWCOMER)

    options = ctx.client.greedy(REPLY_TOKENS)
    await together(ctx.client.ask(ctx.label, story, options, on_event), send_newcomer())


async def _stop(ctx: WorkloadContext) -> None:
    label = replace(ctx.label, role="abandoned")
    prompt = ctx.prompt(LONG_TOKENS)
    options = ctx.client.greedy(REPLY_TOKENS)
    await ctx.client.attempt(label, prompt, options, abandon_after_s=ABANDON_AFTER_S)
    await ctx.ask("Hi")


async def _four(ctx: WorkloadContext) -> None:
    await together(*(ctx.ask(ctx.texts.story_request(), REPLY_TOKENS) for _ in range(4)))


@dataclass(frozen=True)
class Figure:
    title: str
    unit: Unit
    read: Callable[[list[Sample]], float | None]
    role: str = MEASURED


@dataclass(frozen=True)
class Workload:
    run: Callable[[WorkloadContext], Awaitable[None]]
    figures: dict[str, Figure]
    tokens: int = 0  # Replies must be this long, or the two sides did not do the same work.


def _first_text(title: str, role: str = MEASURED) -> Figure:
    return Figure(title, "ms", lambda samples: samples[0].metrics.ttft_ms, role)


def _speed(title: str) -> Figure:
    return Figure(title, "tok/s", lambda samples: samples[0].metrics.tokens_per_second)


def _rate_of_four(samples: list[Sample]) -> float | None:
    return total_rate(samples) if len(samples) == 4 else None


WORKLOADS = {
    "fresh": Workload(_fresh, {"fresh": _first_text("Fresh: first text")}),
    "lone": Workload(_lone, {"lone": _speed("Lone: speed")}, REPLY_TOKENS),
    "copy": Workload(_copy, {"copy": _speed("Copy: speed")}),
    "follow-up": Workload(_follow_up, {"follow-up": _first_text("Follow-up: first text")}),
    "return": Workload(_return, {"return": _first_text("Return: first text")}),
    "stall": Workload(
        _stall,
        {
            "stall": Figure("Stall: worst gap", "ms", lambda found: found[0].metrics.gap_ms.max),
            "stall-newcomer": _first_text("Stall: the long prompt's first text", NEWCOMER),
        },
        REPLY_TOKENS,
    ),
    "stop": Workload(_stop, {"stop": _first_text("Stop: first text")}),
    "four": Workload(
        _four, {"four": Figure("Four: total speed", "tok/s", _rate_of_four)}, REPLY_TOKENS
    ),
}
