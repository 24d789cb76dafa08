"""A sequence: one admitted request's tokens, its slot in the KV cache, and its sampler.

The slot holds a prefix of `tokens`. Each step computes some of the rest, which is a chunk of the
prompt, or the last sampled token and any that a grammar forced after it. A sequence samples once
all of its tokens are computed.
"""

from contextlib import closing
from dataclasses import dataclass

from splitsecond.protocol import events
from splitsecond.protocol.events import Fault, Finish
from splitsecond.protocol.model import ModelInfo
from splitsecond.protocol.quantities import Clock
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.protocol.tokens import common_prefix_length
from splitsecond.timeline.reasoning import CLOSING
from splitsecond.worker.backend import BatchEntry, ComputeError, Logits, Vocabulary
from splitsecond.worker.kv_cache.manager import Allocation
from splitsecond.worker.output.detokenizer import TextDelta, joined
from splitsecond.worker.output.output_processor import OutputProcessor
from splitsecond.worker.prompt.images import tiles_in
from splitsecond.worker.prompt.prompt_builder import detokenize
from splitsecond.worker.request import WorkerRequest
from splitsecond.worker.scheduler.chunked_prefill import TokenDemand
from splitsecond.worker.scheduler.stalls import StallWatch
from splitsecond.worker.spec_decode.speculative_decoder import Draft, Speculator, StepTime
from splitsecond.worker.structured.compiler import GrammarError

# A request waits for another sequence's prefill only to reuse at least this many more tokens.
MIN_SHARED_TOKENS = 32

# A step cannot be stopped once it decodes, so it reads at most this many of a grammar's tokens.
MAX_FORCED = 31

_DECODE_DEMAND = TokenDemand(1)


@dataclass(frozen=True)
class SequenceConfig:
    """What all of a worker's sequences have in common."""

    model: ModelInfo
    vocabulary: Vocabulary
    cpu_clock: Clock
    report_interval_ns: int
    max_step_ns: float | None
    seeded_model: ModelInfo
    attends_to_pool: bool


class Sequence:
    def __init__(
        self,
        request: WorkerRequest,
        allocation: Allocation,
        config: SequenceConfig,
        speculator: Speculator | None = None,
    ) -> None:
        self.request = request
        self.tokens = list(request.prompt)
        self.backend = allocation.backend
        self.slot = allocation.slot
        self.checkpoint_lengths = allocation.checkpoint_lengths
        tile_starts = tiles_in(request.prompt) if request.images else []
        self.pending_tiles = [start for start in tile_starts if start >= self.num_computed_tokens]
        self.speculator = speculator or Speculator()
        self.stalls = StallWatch(config.cpu_clock)
        self.output = OutputProcessor(request, config.vocabulary, self.stalls)
        self.last_step = 0
        self.steps_skipped = 0
        self.error: str | None = None
        self.fault: Fault | None = None  # This is set if the request itself caused the error.
        self._config = config
        params = request.sampling_params
        # An unsent message is only prefilled, so it needs no sampler.
        self._sampler = None if request.is_unsent else self.backend.sampler(params, request.prompt)
        self._max_length = len(request.prompt) + (params.max_tokens or config.model.context)
        self._unreported_wait_ns = 0

    @property
    def num_computed_tokens(self) -> int:
        return len(self.slot.tokens)

    @property
    def tokens_left(self) -> int:
        return min(self._max_length, self._config.model.context) - len(self.tokens)

    @property
    def is_prefilling(self) -> bool:
        return len(self.slot.tokens) < len(self.request.prompt)

    @property
    def is_at_tile(self) -> bool:
        return bool(self.pending_tiles) and self.pending_tiles[0] == self.num_computed_tokens

    @property
    def needs_checkpoint(self) -> bool:
        length = self.num_computed_tokens
        return length in self.checkpoint_lengths and length not in self.slot.checkpoints

    def demand(self) -> TokenDemand:
        depth = self.num_computed_tokens
        if not self.is_prefilling:
            uncomputed = len(self.tokens) - depth
            return _DECODE_DEMAND if uncomputed == 1 else TokenDemand(uncomputed, is_decoding=True)
        stops = (*self.checkpoint_lengths, *self.pending_tiles[:1])
        return TokenDemand(
            len(self.tokens) - depth,
            depth,
            self.request.sampling_params.prefill_chunk or 1,
            self.request.has_fixed_chunks,
            self.steps_skipped,
            min((stop - depth for stop in stops if stop > depth), default=None),
            self._config.max_step_ns,
            attends_to_pool=self._config.attends_to_pool,
        )

    def batch_entry(self, count: int, draft: Draft | None = None) -> BatchEntry:
        """Return an entry for the next `count` uncomputed tokens, followed by any draft."""
        start = len(self.slot.tokens)
        drafted = draft.tokens if draft else []
        num_logits = 1 + len(drafted) if start + count == len(self.tokens) else 0
        tokens = self.tokens[start : start + count] + drafted
        return BatchEntry(self.slot.seq_id, start, tokens, num_logits)

    def is_worth_awaiting(self, request: WorkerRequest, num_cached: int) -> bool:
        """Return whether the request should wait to reuse what this sequence will soon prefill."""
        own = self.request
        is_private = own.is_seeded or request.body.cache_salt != own.body.cache_salt
        if is_private or not self.is_prefilling:
            return False
        shared = common_prefix_length(own.prompt, request.prompt)
        if shared <= max(num_cached, self.num_computed_tokens):
            return False
        if request.body.is_in(own.body.group):
            return True
        is_at_full_speed = own.sampling_params.prefill_chunk != 1 and not self.steps_skipped
        saves_enough = request.is_sharing or shared - num_cached >= MIN_SHARED_TOKENS
        return bool(request.sampling_params.reuse) and is_at_full_speed and saves_enough

    def share_prefix_with(self, prompt: list[int]) -> None:
        """Plan a checkpoint for another prompt to start from, if the model needs one."""
        if self.backend.memory == "full":
            return
        shared = common_prefix_length(self.request.prompt, prompt)
        # No logits are kept for a prompt that ends inside ours, so it computes its last token.
        ends_inside_ours = shared == len(prompt) and shared < len(self.request.prompt)
        self.checkpoint_lengths.add(shared - 1 if ends_inside_ours else shared)

    def record_prefill(self, entry: BatchEntry, logits: list[Logits]) -> None:
        if self.is_at_tile:
            del self.pending_tiles[0]
        self.slot.tokens += entry.tokens
        if logits:
            # With its last logits kept, a repeat of the prompt needs no step at all.
            self.slot.logits = logits[0].copy()

    def sample_first(self, logits: Logits) -> Finish | None:
        now = self.output.sampling_since_ns = self.request.clock()
        self._report_wait(now)
        delta, finish, _ = self._sample(logits)
        self.output.emit(delta, is_last=self.output.detokenizer.has_stopped)
        return finish

    def sample_next(
        self, entry: BatchEntry, logits: list[Logits], draft: Draft | None, step: StepTime
    ) -> Finish | None:
        """Sample after a decode step, and go on for as long as the samples match the draft.

        Every token comes from the model's own logits, so a draft never changes the output.
        """
        deltas = []
        num_accepted = 0
        plain_steps = 1  # Without the draft, the same tokens would take this many steps.
        finish = None
        self.slot.tokens += entry.tokens[: -len(logits)]
        sampled_after = entry.tokens[-len(logits) :]
        for index, row in enumerate(logits):
            self.slot.tokens.append(sampled_after[index])
            drafted_token = sampled_after[index + 1] if index + 1 < len(logits) else None
            delta, finish, is_accepted = self._sample(row, drafted_token)
            deltas.append(delta)
            if is_accepted:
                num_accepted += 1
            if finish or not is_accepted or _ends_reasoning(delta):
                break
            if not self._is_next_forced:
                plain_steps += 1
        finish = finish or self._append_forced(row, deltas)
        if draft:
            now = self.request.clock()
            self.request.emit(self.speculator.report(now, draft, num_accepted, plain_steps, step))
        self.output.emit(joined(deltas), is_last=self.output.detokenizer.has_stopped and not draft)
        # The cells of rejected tokens must leave the KV cache.
        if draft and not self.backend.truncate(entry.seq_id, self.num_computed_tokens):
            self.error = "The engine could not take a draft back."
            return "error"
        return finish

    def add_wait(self, took_ns: int) -> None:
        """Count time spent on other sequences: as a phase before sampling, and as a stall after."""
        if self.output.sampling_since_ns is None:
            self._unreported_wait_ns += took_ns
        else:
            self.stalls.note("sharing")

    def report_start(self, allocation: Allocation) -> None:
        request = self.request
        now = request.clock()
        request.emit(events.Prompted(now, request.prompt_text, request.prompt))
        request.emit(
            events.Started(
                now,
                prompt_tokens=len(request.prompt),
                reused_tokens=self.num_computed_tokens - allocation.read_ahead_tokens,
                model=self._config.seeded_model if request.is_seeded else self._config.model,
                options=request.sampling_params,
                cache=allocation.check,
                opens_reasoning=request.opens_reasoning,
                read_ahead_tokens=allocation.read_ahead_tokens,
                tiles=len(self.pending_tiles),
            )
        )

    def report_progress(self, event: events.Encoded | events.Prefilled) -> None:
        self._report_wait(event.at_ns)
        self.request.emit(event)

    def close(self) -> None:
        self._report_wait(self.request.clock())
        self.output.flush()
        if tokens := self.slot.tokens[len(self.request.prompt) :]:
            text = detokenize(tokens, self._config.vocabulary)
            self.request.emit(events.Generated(self.request.clock(), text, tokens))
        if self._sampler:
            self._sampler.close()

    def _report_wait(self, at_ns: int) -> None:
        if self._unreported_wait_ns:
            self.request.emit(events.Spent(at_ns, "shared", self._unreported_wait_ns))
            self._unreported_wait_ns = 0

    @property
    def _is_next_forced(self) -> bool:
        guided = self.request.guided_decoder
        assert guided
        needs_true_logits = self.request.sampling_params.alternatives is not None
        # The speed leaves out the first text's tokens, so no later step may be spent on them.
        return not needs_true_logits and self.output.has_emitted and guided.forces_next

    def _append_forced(self, logits: Logits, deltas: list[TextDelta | None]) -> Finish | None:
        """Append the tokens that the grammar leaves no choice about, and their text to `deltas`.

        Any logits give such a token. It still passes through the sampler, which keeps a history.
        """
        for _ in range(MAX_FORCED):
            if _ends_reasoning(deltas[-1]) or not self._is_next_forced:
                break
            delta, finish, _ = self._sample(logits, is_forced=True)
            deltas.append(delta)
            if finish:
                return finish
        return None

    def _sample(
        self, logits: Logits, drafted_token: int | None = None, *, is_forced: bool = False
    ) -> tuple[TextDelta | None, Finish | None, bool]:
        """Append one token. Return its text, any finish reason, and whether it was drafted."""
        try:
            return self._sample_guided(logits, drafted_token, is_forced)
        except ComputeError as error:
            self.error = error.explained
            if isinstance(error, GrammarError):
                self.fault = "constraint" if self.request.sampling_params.constraint else "tools"
            return None, "error", False

    def _sample_guided(
        self, logits: Logits, drafted_token: int | None, is_forced: bool
    ) -> tuple[TextDelta | None, Finish | None, bool]:
        guided = self.request.guided_decoder
        assert guided
        assert self._sampler
        token = guided.pick(self._sampler, logits, self._likeliest)
        is_drafted = token == drafted_token
        if finish := guided.finish_at(token):
            return None, finish, is_drafted
        self.tokens.append(token)
        delta = self.output.add(token, logits, is_drafted, is_forced)
        if self.output.detokenizer.has_stopped:
            return delta, "stop", is_drafted
        return delta, guided.finish or self._limit_reached(), is_drafted

    def _likeliest(self, logits: Logits) -> int:
        params = SamplingParams(temperature=0, logit_bias=self.request.sampling_params.logit_bias)
        greedy = self.backend.sampler(params, self.request.prompt)
        with closing(greedy):
            return greedy.pick(logits)

    def _limit_reached(self) -> Finish | None:
        if len(self.tokens) == self._max_length:
            return "length"
        return "context" if len(self.tokens) >= self._config.model.context else None


def _ends_reasoning(delta: TextDelta | None) -> bool:
    # An emission ends with the reasoning, so that its tokens are counted exactly.
    return bool(delta and CLOSING in delta.text)
