"""Tokens on their way into a sequence: a prompt, and then the reply that is added to it."""

from splitsecond.worker.backend import BatchEntry, Logits
from splitsecond.worker.kv_cache.cached_prefix import common_prefix_length
from splitsecond.worker.kv_cache.slots import Slot
from splitsecond.worker.prompt.images import tiles_in
from splitsecond.worker.request import WorkerRequest
from splitsecond.worker.scheduler.chunked_prefill import TokenDemand

_WRITING = TokenDemand(1)


class Reading:
    def __init__(self, request: WorkerRequest, slot: Slot, marks: set[int]) -> None:
        self.request = request
        self.slot = slot
        self.tokens = list(request.prompt)
        self.marks = marks  # the lengths at which a checkpoint is wanted
        self.passed_over = 0
        starts = tiles_in(request.prompt) if request.images else []
        self.tiles = [start for start in starts if start >= len(slot.tokens)]  # still unread

    @property
    def is_prefilling(self) -> bool:
        return len(self.slot.tokens) < len(self.request.prompt)

    @property
    def is_at_tile(self) -> bool:
        return bool(self.tiles) and self.tiles[0] == len(self.slot.tokens)

    @property
    def wants_checkpoint(self) -> bool:
        length = len(self.slot.tokens)
        return length in self.marks and length not in self.slot.checkpoints

    def mark_for(self, prompt: list[int]) -> None:
        """A checkpoint that this other prompt can start from."""
        common = common_prefix_length(self.request.prompt, prompt)
        # If it ends inside ours, there are no logits for it, and it computes its own last token.
        self.marks.add(common - (common == len(prompt) < len(self.request.prompt)))

    def want(self) -> TokenDemand:
        if not self.is_prefilling:
            return _WRITING
        request, depth = self.request, len(self.slot.tokens)
        stops = (*self.marks, *self.tiles[:1])
        next_stop = min((stop - depth for stop in stops if stop > depth), default=None)
        chunk = request.sampling_params.prefill_chunk or 1
        lacking = len(self.tokens) - depth
        return TokenDemand(
            lacking, depth, chunk, request.has_fixed_chunks, self.passed_over, next_stop
        )

    def entry(self, count: int, draft: list[int] | None = None) -> BatchEntry:
        start = len(self.slot.tokens)
        tokens = self.tokens[start : start + count] + (draft or [])
        num_logits = 1 + len(draft or ()) if start + count == len(self.tokens) else 0
        return BatchEntry(self.slot.seq_id, start, tokens, num_logits)

    def read(self, entry: BatchEntry, logits: Logits | None) -> None:
        """A part of the prompt. With its last logits kept, the same prompt needs no step at all."""
        if self.is_at_tile:
            del self.tiles[0]
        self.slot.tokens += entry.tokens
        if logits is not None:
            self.slot.logits = logits.copy()
