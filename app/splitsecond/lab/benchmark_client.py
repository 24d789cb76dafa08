"""One engine under test: sending it a request, and making a sample of the reply."""

import asyncio
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from splitsecond.errors import PlainError
from splitsecond.lab.run import Label, LabRun, Sample
from splitsecond.lab.texts import PromptSizer, Texts
from splitsecond.metrics.figures import figures_of
from splitsecond.metrics.gaps import gaps_before
from splitsecond.protocol.engine import Engine
from splitsecond.protocol.model import Model, ModelInfo
from splitsecond.protocol.quantities import NS_PER_MS, Clock
from splitsecond.protocol.request import Message, Request, new_id
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.timeline.following import follow
from splitsecond.timeline.timeline import Timeline

RULER_WORDS = 200
MAX_TOKENS_PER_WORD = 8  # as with a tokenizer that knows only letters
SPARE_TOKENS = 16  # a prompt's size is only near the one that was meant

PromptMessages = str | Sequence[Message]


@dataclass(frozen=True)
class BenchmarkClient:
    engine: Engine
    model: Model
    run: LabRun
    clock: Clock
    began_ns: int
    on_request: Callable[[], object]

    def greedy(self, tokens: int) -> SamplingParams:
        """Exactly so many, where the server is known to take `ignore_eos`, and a step for each:
        a model that may not stop repeats itself, which drafts would make look fast."""
        is_known = isinstance(self.model, ModelInfo) or self.model.software is not None
        return SamplingParams(
            temperature=0, max_tokens=tokens, ignore_eos=is_known or None, speculation=False
        )

    def holds(self, tokens: int) -> bool:
        return self.model.context is None or tokens + SPARE_TOKENS <= self.model.context

    def require_room(self, tokens: int) -> None:
        if not self.holds(tokens):
            raise PlainError(
                f"This needs a context of {tokens + SPARE_TOKENS:,} tokens, "
                f"and the model's is {self.model.context:,}."
            )

    async def ask(
        self,
        label: Label,
        said: PromptMessages,
        options: SamplingParams,
        watch: Callable[[Timeline], None] | None = None,
    ) -> Sample:
        """Raises `PlainError` for a reply that fails, once it is recorded."""
        sample = await self.attempt(label, said, options, watch)
        if sample.error:
            raise PlainError(sample.error)
        return sample

    async def attempt(
        self,
        label: Label,
        said: PromptMessages,
        options: SamplingParams,
        watch: Callable[[Timeline], None] | None = None,
        abandon_after_s: float | None = None,
    ) -> Sample:
        messages = (Message("user", said),) if isinstance(said, str) else tuple(said)
        request, timeline = Request(new_id(), None, messages, options), Timeline()
        if abandon_after_s is not None:
            asyncio.get_running_loop().call_later(abandon_after_s, self.engine.cancel, request.id)
        self.on_request()
        t0_ns = self.clock()
        async for _ in follow(self.engine, request, timeline, t0_ns):
            if timeline.replayed:
                raise PlainError("The model has stopped running.")
            if watch:
                watch(timeline)
        sample = Sample(
            label,
            (t0_ns - self.began_ns) / NS_PER_MS,
            figures_of(timeline),
            [ms for _, ms in gaps_before(timeline.first)],
            timeline.text,
            timeline.finished.error if timeline.finished else None,
        )
        self.run.samples.append(sample)
        return sample

    async def ruler(self, texts: Texts, series: str = "") -> PromptSizer:
        """From the counts of two replies, which are also the warm-up."""
        room = (self.model.context or sys.maxsize) // MAX_TOKENS_PER_WORD
        sizes, longer = [], min(RULER_WORDS, room)
        for words in (0, longer):
            prompt = texts.prompt(texts.words(words))
            sample = await self.ask(Label(series, words, role="ruler"), prompt, self.greedy(2))
            sizes.append(sample.metrics.prompt_tokens or 0)
        if not 0 < sizes[0] < sizes[1]:
            raise PlainError("The server does not count a prompt's tokens, so none can be sized.")
        return PromptSizer(sizes[0], (sizes[1] - sizes[0]) / longer)
