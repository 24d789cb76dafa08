"""The scheduler, which implements continuous batching.

A request waits in the queue until the KV cache has room for it, and then runs as a sequence. Each
batch has one token for each decoding sequence, and either drafts or a chunk of prefill. When the
cache runs out of cells, a sequence is preempted: its state is offloaded to host memory and restored
later, so nothing is computed twice. An image's tile is slow, so it gets a step of its own.

Every sequence finishes exactly once. Time spent on one sequence is charged to the others as a wait.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import ParamSpec

from splitsecond.protocol.events import Finish, Finished, Parked, Prefilled, SetAside
from splitsecond.protocol.quantities import Clock
from splitsecond.worker.backend import ComputeError, Logits
from splitsecond.worker.faults import logged
from splitsecond.worker.kv_cache.cached_prefix import OffloadedState
from splitsecond.worker.kv_cache.manager import Allocation, KVCacheManager, Offload
from splitsecond.worker.request import WorkerRequest
from splitsecond.worker.scheduler import fairness
from splitsecond.worker.scheduler.batch import Batch, ScheduledTokens, StepResult
from splitsecond.worker.scheduler.chunked_prefill import plan_step
from splitsecond.worker.scheduler.drafting import drafts_for
from splitsecond.worker.scheduler.queue import RequestQueue
from splitsecond.worker.scheduler.sequence import Sequence, SequenceConfig
from splitsecond.worker.spec_decode.speculative_decoder import SpeculativeDecoder, StepTime
from splitsecond.worker.tuning.prefill_cost_model import PrefillCostModel
from splitsecond.worker.tuning.threads import ThreadPolicy

# A sequence starts, or resumes, only if the cache has room for this many tokens of its reply.
MIN_CELLS_TO_START = 128
MIN_CELLS_TO_RESUME = 64
# Counting cells is too slow to do for every token, so up to this many are reserved at once.
MAX_LOOKAHEAD = 16

P = ParamSpec("P")


@dataclass(eq=False)
class Scheduler:
    waiting: RequestQueue
    kv_cache: KVCacheManager
    spec_decoder: SpeculativeDecoder
    prefill_costs: PrefillCostModel
    threads: ThreadPolicy
    config: SequenceConfig
    clock: Clock
    running: list[Sequence] = field(default_factory=list)  # The oldest comes first.
    preempted: dict[Sequence, OffloadedState] = field(default_factory=dict)
    # Admission is too slow for every step, so it runs only after a change that could affect it.
    needs_admission: bool = True
    _step: int = 0
    _next_tile_ns: int = 0

    def schedule(self) -> Batch | None:
        """Admit what fits, and return the next batch if there is anything to compute."""
        if self.needs_admission:
            self._update_queues()
        if not self.running:
            return None
        self.offload_finished()
        ready = [sequence for sequence in self.running if not sequence.is_at_tile]
        has_tiles = len(ready) < len(self.running)
        if has_tiles and (not ready or self.clock() >= self._next_tile_ns):
            at_tile = (sequence for sequence in self.running if sequence.is_at_tile)
            nearest_done = min(at_tile, key=lambda sequence: len(sequence.pending_tiles))
            return Batch([nearest_done], [], is_image=True)
        return self._fill_batch(ready)

    def update(self, batch: Batch, result: StepResult) -> None:
        """Account for a step's time, sample from its logits, and finish the sequences that end."""
        self._add_wait(result.took_ns, but=batch.sequences)
        if batch.is_image:
            self._next_tile_ns = result.ended_ns + result.took_ns  # Text gets an equal time next.
            self.needs_admission = True  # A request may be waiting to share this tile.
        if result.error:
            for sequence in batch.sequences:
                self.finish(sequence, "error", result.error)
            return
        self._split_step_time(batch, result)
        if result.logits is None:  # The step was an image's, or it was aborted.
            return
        step = StepTime(result.took_ns, batch.num_tokens)
        finished = []
        offset = 0
        for scheduled in batch.scheduled:
            started_ns = self.clock()
            logits = result.logits[offset : offset + scheduled.entry.num_logits]
            offset += scheduled.entry.num_logits
            if reason := _guarded(scheduled.sequence, self._advance, scheduled, logits, step):
                finished.append((scheduled.sequence, reason))
            self._add_wait_before_first_token(self.clock() - started_ns, but=scheduled.sequence)
        # Finishing may offload a slot, which is slow, so every sequence gets its text first.
        for sequence, reason in finished:
            self.finish(sequence, reason)

    def finish(self, sequence: Sequence, reason: Finish, error: str | None = None) -> None:
        request = sequence.request
        reason = _guarded(sequence, sequence.close) or reason
        request.flush()
        self.needs_admission = True
        if self.preempted.pop(sequence, None) is None:
            self.running.remove(sequence)
            self.kv_cache.free(sequence.slot, is_awaited=self.waiting.has_group_of(request))
        if sequence.output.has_emitted:
            # A request that waits for room would evict this slot, so offloading cannot be put off.
            offload = self.offload_finished(is_urgent=bool(self.waiting.short_of_room))
            if offload and offload.slot is sequence.slot:
                request.emit(Parked(self.clock(), offload.took_ns))
        self.waiting.discard(request)
        end = Finished(self.clock(), reason, error or sequence.error, fault=sequence.fault)
        request.emit(replace(end, stop_string=sequence.output.detokenizer.stop_string))

    def offload_finished(self, *, is_urgent: bool = False) -> Offload | None:
        """Copy one finished chat to host memory, unless that would delay a first token."""
        if not self.kv_cache.pending_offloads:
            return None
        all_have_emitted = all(sequence.output.has_emitted for sequence in self.running)
        would_stall = self.running and self.kv_cache.can_put_off_offloads
        if not is_urgent and (self.waiting.requests or not all_have_emitted or would_stall):
            return None
        self.flush_events()
        if offload := self.kv_cache.offload_pending():
            self._note_copying(offload.took_ns)
        return offload

    def forget(self, conversation: str) -> None:
        for sequence in [*self.running, *self.preempted]:
            if sequence.request.body.conversation == conversation:
                self.finish(sequence, "cancelled")
        self.kv_cache.forget(conversation)

    def flush_events(self, but: Collection[Sequence] = ()) -> None:
        """Send batched events now, so that they do not wait through slow work."""
        for sequence in self.running:
            if sequence not in but:
                sequence.request.flush()

    # Admission and preemption.

    def _update_queues(self) -> None:
        if self.waiting.requests:  # Admitting one may mean reading its state from disk.
            self.flush_events()
        for sequence in [*self.running, *self.preempted]:
            if sequence.request.cancelled:
                self.finish(sequence, "cancelled")
        self.needs_admission = False
        if self.preempted:
            started_ns = self.clock()
            self._resume()
            self._add_wait_before_first_token(self.clock() - started_ns)
        self._admit()
        # A client or user with nothing running takes room from one that has several sequences.
        for key in fairness.FAIRNESS_KEYS:
            while victim := self._victim_for_newcomer(key):
                self._preempt(victim)
                self._admit()
        started_ns = self.clock()
        if self.kv_cache.compact():
            self._note_copying(self.clock() - started_ns)

    def _admit(self) -> None:
        """Start each waiting request that fits, and report their places in line to the rest."""
        blocked: list[WorkerRequest] = []
        place = 0
        uncharged_since_ns = self.clock()
        for request in fairness.admission_order(self.waiting.requests, self.running):
            may_start = fairness.may_start(request, blocked, self.running, self.preempted)
            started_ns = self.clock()
            try:
                allocation = self._allocate(request) if may_start else None
            except ComputeError as error:
                self.waiting.fail(request, started_ns, error.explained)
                continue
            if allocation is None:
                if not request.is_sharing:
                    blocked.append(request)
                place += 1
                self.waiting.report_place(request, place)
                continue
            for other in blocked:
                other.times_overtaken += 1
            if not self.waiting.pop(request, started_ns):
                self.kv_cache.free(allocation.slot, is_awaited=self.waiting.has_group_of(request))
                continue
            sequence = self._start(request, allocation, started_ns)
            logits = sequence.slot.logits  # These exist if the whole prompt was cached.
            reason = None if logits is None else _guarded(sequence, sequence.sample_first, logits)
            self._add_wait(self.clock() - uncharged_since_ns, but=[sequence])
            if reason:
                self.finish(sequence, reason)
            uncharged_since_ns = self.clock()

    def _allocate(self, request: WorkerRequest) -> Allocation | None:
        """Return a slot for the request, or None if it must wait for room or a shared prefix."""
        context = self.config.model.context
        max_tokens = request.sampling_params.max_tokens or context
        if request.is_seeded:
            return self.kv_cache.allocate_isolated(min(len(request.prompt) + max_tokens, context))
        if not self.kv_cache.slot_table.can_run_more:
            request.is_sharing = False
            return None
        reply_cells = min(max_tokens, MIN_CELLS_TO_START, self.kv_cache.backend.cells // 8)
        length = min(len(request.prompt) + reply_cells, context)
        match = self.kv_cache.matcher.best(request, length)
        for sequence in self.running:
            if sequence.is_worth_awaiting(request, match.tokens):
                request.is_sharing = True
                sequence.share_prefix_with(request.prompt)
                return None
        request.is_sharing = False
        return self.kv_cache.allocate(request, match, length)

    def _start(self, request: WorkerRequest, allocation: Allocation, started_ns: int) -> Sequence:
        interval_ns = self.config.report_interval_ns
        request.batcher.slow_down(interval_ns, is_from_page=request.body.is_from_page)
        if interval_ns and request.body.is_from_page:
            self.threads.yield_core()
        speculator = self.spec_decoder.speculator_for(request.sampling_params)
        sequence = Sequence(request, allocation, self.config, speculator)
        request.spent("cache", started_ns)
        sequence.report_start(allocation)
        self.running.append(sequence)
        return sequence

    def _victim_for_newcomer(self, key: fairness.FairnessKey) -> Sequence | None:
        waiting = self.waiting.short_of_room
        candidates = fairness.preemption_candidates(waiting, self.running, self.preempted, key)
        return fairness.preemption_victim(candidates, key)

    def _preempt(self, sequence: Sequence) -> None:
        started_ns = self.clock()
        self.flush_events()
        self.running.remove(sequence)
        self.preempted[sequence] = self.kv_cache.offload(sequence.slot)
        sequence.stalls.note("displaced")
        sequence.request.emit(SetAside(self.clock()))
        self._add_wait_before_first_token(self.clock() - started_ns)

    def _resume(self) -> None:
        for sequence, state in reversed(list(self.preempted.items())):
            waiting = self.waiting.short_of_room
            if not fairness.may_resume(sequence.request, waiting, self.running, self.preempted):
                continue
            length = len(sequence.tokens)
            reply_cells = min(sequence.tokens_left, MIN_CELLS_TO_RESUME)
            if not self.kv_cache.can_restore(state, length + reply_cells):
                return
            self.flush_events()
            del self.preempted[sequence]
            self.running.append(sequence)
            sequence.slot = self.kv_cache.restore(state, len(sequence.request.prompt), length)
            if sequence.num_computed_tokens < len(state.tokens):
                self.finish(sequence, "error", "The engine could not take this reply up again.")

    # Filling a batch.

    def _fill_batch(self, ready: list[Sequence]) -> Batch | None:
        # A seeded sequence has a context of its own, and the contexts take turns.
        backend = min(ready, key=lambda sequence: sequence.last_step).backend
        ready = [sequence for sequence in ready if sequence.backend is backend]
        self._step += 1
        for sequence in ready:
            sequence.last_step = self._step
            if sequence in self.running:  # An older sequence may just have preempted it.
                self._reserve_cells(sequence)
        ready = [sequence for sequence in ready if sequence in self.running]
        counts = plan_step([sequence.demand() for sequence in ready], self.prefill_costs.token_ns)
        drafts = drafts_for(ready, self.spec_decoder, self.kv_cache.slot_table)
        scheduled = []
        num_tokens = sum(counts)
        for sequence, count in zip(ready, counts, strict=True):
            sequence.steps_skipped = 0 if count else sequence.steps_skipped + 1
            if count:
                draft = drafts.get(sequence.speculator)
                num_tokens += len(draft.tokens) if draft else 0
                entry = sequence.batch_entry(count, draft)
                scheduled.append(ScheduledTokens(sequence, entry, sequence.is_prefilling, draft))
        sequences = [each.sequence for each in scheduled]
        return Batch(sequences, scheduled, num_tokens) if scheduled else None

    def _reserve_cells(self, sequence: Sequence) -> None:
        """Reserve cells for the sequence's tokens, preempting others or itself if need be."""
        if sequence.request.is_seeded or len(sequence.tokens) <= sequence.slot.reserved:
            return
        table = self.kv_cache.slot_table
        num_slots = len(table.slots)
        lookahead = max(0, min(MAX_LOOKAHEAD, sequence.tokens_left, table.free_cells) - 1)
        while not table.reserve(sequence.slot, len(sequence.tokens) + lookahead):
            victim = fairness.preemption_victim(self.running, None) or sequence
            self._preempt(victim)
            if victim is sequence:
                return
        if len(table.slots) < num_slots:
            sequence.stalls.note("evicting")

    # Applying a step's result.

    def _advance(
        self, scheduled: ScheduledTokens, logits: list[Logits], step: StepTime
    ) -> Finish | None:
        sequence, entry, is_prefill, draft = scheduled
        if not is_prefill:
            return sequence.sample_next(entry, logits, draft, step)
        sequence.record_prefill(entry, logits)
        reason = sequence.sample_first(logits[0]) if logits else None
        if sequence.needs_checkpoint:
            started_ns = self.clock()
            self.kv_cache.checkpoint(sequence.slot)
            if not logits:
                sequence.request.spent("cache", started_ns)
        return reason

    def _split_step_time(self, batch: Batch, result: StepResult) -> None:
        """Split a step's time among its sequences by token count."""
        for sequence, entry, is_prefill, _ in batch.scheduled:
            own_ns = result.took_ns * len(entry.tokens) // batch.num_tokens
            if len(batch.scheduled) > 1:
                sequence.add_wait(result.took_ns - own_ns)
            if not is_prefill:
                continue
            if result.logits is None:
                sequence.request.spent("prefill", result.ended_ns - own_ns, result.ended_ns)
            else:
                sequence.report_progress(Prefilled(result.ended_ns, len(entry.tokens), own_ns))
            self.needs_admission = True  # A request may be waiting to share this prefix.

    def _note_copying(self, took_ns: int) -> None:
        self._add_wait_before_first_token(took_ns)
        for sequence in self.running:
            sequence.stalls.note("evicting")

    def _add_wait(self, took_ns: int, but: list[Sequence]) -> None:
        for sequence in (*self.running, *self.preempted):
            if sequence not in but:
                sequence.add_wait(took_ns)

    def _add_wait_before_first_token(self, took_ns: int, but: Sequence | None = None) -> None:
        """Charge a wait that delays a first token, but is too short to count as a stall."""
        for sequence in (*self.running, *self.preempted):
            if sequence is not but and not sequence.output.has_emitted:
                sequence.add_wait(took_ns)


def _guarded(
    sequence: Sequence, work: Callable[P, Finish | None], *args: P.args, **kwargs: P.kwargs
) -> Finish | None:
    """Run one sequence's sampling, parsing or output. An exception finishes only that sequence."""
    try:
        return work(*args, **kwargs)
    except Exception as error:
        sequence.error = logged(error)
        return "error"
