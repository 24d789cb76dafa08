"""The eight things that `versus` does to a server, and the figure that is read off each."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from splitsecond.lab.benchmark_client import BenchmarkClient
from splitsecond.lab.context import together
from splitsecond.lab.report import Unit
from splitsecond.lab.run import MEASURED, Label, Sample, total_rate
from splitsecond.lab.texts import PromptSizer, Texts
from splitsecond.protocol.request import Message
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.timeline.timeline import Timeline

CHAT_TOKENS, LONG_TOKENS, REPLY_TOKENS = 550, 1500, 96
OTHER_CHATS, OTHER_TOKENS = 10, 64
FOLLOW_UP_WORDS = 60
FLOWING = 8  # pieces of text, after which a reply is under way
ABANDON_AFTER_S = 0.3
NEWCOMER = "newcomer"


@dataclass(frozen=True)
class WorkloadContext:
    """One server's turn at a workload. The other's gets the same texts."""

    probe: BenchmarkClient
    label: Label
    texts: Texts
    ruler: PromptSizer

    def prompt(self, tokens: int) -> str:
        return self.texts.prompt(self.texts.words(self.ruler.words_for(tokens)))

    async def ask(self, said: str | list[Message], tokens: int = 1, role: str = MEASURED) -> Sample:
        return await self.probe.ask(replace(self.label, role=role), said, self.probe.greedy(tokens))

    async def chat(self) -> list[Message]:
        opening = self.prompt(CHAT_TOKENS)
        answer = await self.ask(opening, 8, "opening")
        return [Message("user", opening), Message("assistant", answer.text)]


async def _fresh(scene: WorkloadContext) -> None:
    await scene.ask(scene.prompt(CHAT_TOKENS))


async def _lone(scene: WorkloadContext) -> None:
    await scene.ask(scene.texts.story_request(), REPLY_TOKENS)


async def _copy(scene: WorkloadContext) -> None:
    prompt = f"Repeat this paragraph exactly, word for word:\n\n{scene.texts.sentences(7)}"
    await scene.probe.ask(
        scene.label, prompt, SamplingParams(temperature=0, max_tokens=REPLY_TOKENS)
    )


async def _follow_up(scene: WorkloadContext) -> None:
    chat = await scene.chat()
    await scene.ask([*chat, Message("user", " ".join(scene.texts.words(FOLLOW_UP_WORDS)))])


async def _return(scene: WorkloadContext) -> None:
    chat = await scene.chat()
    for _ in range(OTHER_CHATS):
        await scene.ask(scene.prompt(OTHER_TOKENS), role="another chat")
    await scene.ask([*chat, Message("user", "What happened next?")])


async def _stall(scene: WorkloadContext) -> None:
    story, long, is_flowing = (
        scene.texts.story_request(),
        scene.prompt(LONG_TOKENS),
        asyncio.Event(),
    )

    def watch(timeline: Timeline) -> None:
        if len(timeline.emissions) >= FLOWING or timeline.finished:
            is_flowing.set()

    async def barge_in() -> None:
        await is_flowing.wait()
        await scene.ask(long, role=NEWCOMER)

    await together(
        scene.probe.ask(scene.label, story, scene.probe.greedy(REPLY_TOKENS), watch), barge_in()
    )


async def _stop(scene: WorkloadContext) -> None:
    probe, label = scene.probe, replace(scene.label, role="abandoned")
    await probe.attempt(
        label,
        scene.prompt(LONG_TOKENS),
        probe.greedy(REPLY_TOKENS),
        abandon_after_s=ABANDON_AFTER_S,
    )
    await scene.ask("Hi")


async def _four(scene: WorkloadContext) -> None:
    await together(*(scene.ask(scene.texts.story_request(), REPLY_TOKENS) for _ in range(4)))


@dataclass(frozen=True)
class Figure:
    title: str
    unit: Unit
    read: Callable[[list[Sample]], float | None]
    role: str = MEASURED


@dataclass(frozen=True)
class Workload:
    play: Callable[[WorkloadContext], Awaitable[None]]
    figures: dict[str, Figure]
    tokens: int = 0  # that its replies must have, for the two sides to have done the same work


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
            "stall": Figure(
                "Stall: worst gap", "ms", lambda samples: samples[0].metrics.gap_ms.max
            ),
            "stall-newcomer": _first_text("Stall: the long prompt's first text", NEWCOMER),
        },
        REPLY_TOKENS,
    ),
    "stop": Workload(_stop, {"stop": _first_text("Stop: first text")}),
    "four": Workload(
        _four, {"four": Figure("Four: total speed", "tok/s", _rate_of_four)}, REPLY_TOKENS
    ),
}
