"""The client of an engine under test. It sends requests, and records each reply as a sample."""

import asyncio
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from splitsecond.errors import PlainError
from splitsecond.lab.run import SIZING, Label, LabRun, Sample
from splitsecond.lab.texts import PromptSizer, Texts
from splitsecond.metrics.figures import figures_of, gaps_before
from splitsecond.protocol.engine import Engine
from splitsecond.protocol.model import Model, ModelInfo
from splitsecond.protocol.quantities import NS_PER_MS, Clock
from splitsecond.protocol.request import Message, Request, new_id
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.timeline.following import run_request
from splitsecond.timeline.timeline import Timeline

SIZING_WORDS = 200
MAX_TOKENS_PER_WORD = 8  # This allows for a tokenizer that knows only letters.
SPARE_TOKENS = 16  # A prompt's size is only near the size that was asked for.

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
        """Return greedy settings that decode this many tokens, one in each step.

        The count is exact only if the server is known to take `ignore_eos`.
        A model that may not stop repeats itself, which speculation would make look fast.
        """
        model = self.model
        takes_ignore_eos = isinstance(model, ModelInfo) or model.software not in (None, "Ollama")
        return SamplingParams(
            temperature=0, max_tokens=tokens, ignore_eos=takes_ignore_eos or None, speculation=False
        )

    def fits(self, tokens: int) -> bool:
        return self.model.context is None or tokens + SPARE_TOKENS <= self.model.context

    def require_room(self, tokens: int) -> None:
        if not self.fits(tokens):
            raise PlainError(
                f"This needs a context of {tokens + SPARE_TOKENS:,} tokens, "
                f"and the model's is {self.model.context:,}."
            )

    async def ask(
        self,
        label: Label,
        prompt: PromptMessages,
        options: SamplingParams,
        on_event: Callable[[Timeline], None] | None = None,
    ) -> Sample:
        """Send a request and record its sample. Raise `PlainError` if the reply failed."""
        sample = await self.attempt(label, prompt, options, on_event)
        if sample.error:
            raise PlainError(sample.error)
        return sample

    async def attempt(
        self,
        label: Label,
        prompt: PromptMessages,
        options: SamplingParams,
        on_event: Callable[[Timeline], None] | None = None,
        abandon_after_s: float | None = None,
    ) -> Sample:
        """Send a request and record its sample, even if the reply fails."""
        messages = (Message("user", prompt),) if isinstance(prompt, str) else tuple(prompt)
        request = Request(new_id(), None, messages, options)
        if abandon_after_s is not None:
            asyncio.get_running_loop().call_later(abandon_after_s, self.engine.cancel, request.id)
        return await self.send(label, request, on_event)

    async def send(
        self, label: Label, request: Request, on_event: Callable[[Timeline], None] | None = None
    ) -> Sample:
        timeline = Timeline()
        self.on_request()
        t0_ns = self.clock()
        async for _ in run_request(self.engine, request, timeline, t0_ns):
            if timeline.replayed:
                raise PlainError("The model has stopped running.")
            if on_event:
                on_event(timeline)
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

    async def measure_sizer(self, texts: Texts, series: str = "") -> PromptSizer:
        """Build a sizer from the token counts of two requests, which also warm the engine up."""
        max_words = (self.model.context or sys.maxsize) // MAX_TOKENS_PER_WORD
        long_words = min(SIZING_WORDS, max_words)
        sizes = []
        for words in (0, long_words):
            prompt = texts.new_prompt(words)
            sample = await self.ask(Label(series, words, role=SIZING), prompt, self.greedy(2))
            sizes.append(sample.metrics.prompt_tokens or 0)
        empty_tokens, long_tokens = sizes
        if not 0 < empty_tokens < long_tokens:
            raise PlainError("The server does not count a prompt's tokens, so none can be sized.")
        return PromptSizer(empty_tokens, (long_tokens - empty_tokens) / long_words)
