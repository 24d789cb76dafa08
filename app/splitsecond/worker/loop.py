"""The decode loop. Reading a prompt, writing a token and checking a draft are one kind of step:
compute what each sequence lacks, and sample where it then lacks nothing."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from splitsecond.protocol.events import Finish, Prefilled
from splitsecond.protocol.quantities import Clock
from splitsecond.worker.backend import BatchEntry, ComputeError, Logits
from splitsecond.worker.kv_cache.manager import KVCacheManager
from splitsecond.worker.scheduler.chunked_prefill import plan_step
from splitsecond.worker.scheduler.image_prefill import ImagePrefill
from splitsecond.worker.scheduler.queue import RequestQueue
from splitsecond.worker.scheduler.read_ahead import ReadAheadRunner
from splitsecond.worker.scheduler.scheduler import Scheduler
from splitsecond.worker.scheduler.sequence import Sequence
from splitsecond.worker.spec_decode.speculative_decoder import Draft, SpeculativeDecoder
from splitsecond.worker.tuning.prefill_cost_model import PrefillCostModel
from splitsecond.worker.tuning.threads import ThreadPolicy


class _Part(NamedTuple):
    sequence: Sequence
    entry: BatchEntry
    is_prompt: bool
    draft: Draft | None = None


@dataclass(frozen=True)
class DecodeLoop:
    scheduler: Scheduler
    kv_cache: KVCacheManager
    queue: RequestQueue
    read_ahead: ReadAheadRunner
    looking: ImagePrefill | None  # for a model that sees
    spec_decoder: SpeculativeDecoder
    threads: ThreadPolicy
    prefill_costs: PrefillCostModel
    clock: Clock
    _steps: Iterator[int] = field(default_factory=lambda: itertools.count(1))

    def run(self) -> None:
        """Until the waitlist is closed."""
        while not self.queue.is_closed:
            if not (self.step() or self.queue.is_closed):
                self.queue.news.wait()
        self._run_tasks()  # a chat that has just been deleted must not reach the disk
        self.kv_cache.close()

    def step(self) -> bool:
        """Whether there was anything to do."""
        scheduler, queue = self.scheduler, self.queue
        if queue.news.is_set() or scheduler.may_admit:
            queue.news.clear()
            if queue.tasks or queue.line:  # a state may have to be read from disk
                scheduler.flush()
            self._run_tasks()
            scheduler.update()
        has_parked = scheduler.park() is not None
        if not scheduler.running:
            return has_parked or scheduler.may_admit or self.read_ahead.step()
        if self.looking and self.looking.step():
            return True
        if parts := self._plan():
            self._compute(parts)
        return True

    def _run_tasks(self) -> None:
        while self.queue.tasks:
            self.queue.tasks.popleft()()

    def _plan(self) -> list[_Part]:
        """A seeded reply has a pool of its own, and the pools take turns."""
        scheduler = self.scheduler
        ready = [sequence for sequence in scheduler.running if not sequence.is_at_tile]
        backend = min(ready, key=lambda sequence: sequence.last_step).backend
        members, step = [g for g in ready if g.backend is backend], next(self._steps)
        for sequence in members:
            sequence.last_step = step
            if sequence in scheduler.running:  # an older one may have needed its room
                scheduler.find_room(sequence, len(sequence.tokens))
        members = [sequence for sequence in members if sequence in scheduler.running]
        counts = plan_step([sequence.demand() for sequence in members], self.prefill_costs.token_ns)
        only_writes = not any(sequence.is_prefilling for sequence in members)
        parts, size = [], sum(counts)
        for sequence, count in zip(members, counts, strict=True):
            sequence.steps_skipped = 0 if count else sequence.steps_skipped + 1
            if count:
                draft = self._draft(sequence, size) if only_writes else None
                size += len(draft.tokens) if draft else 0
                entry = sequence.batch_entry(count, draft)
                parts.append(_Part(sequence, entry, sequence.is_prefilling, draft))
        return parts

    def _draft(self, sequence: Sequence, step_size: int) -> Draft | None:
        if not (sequence.proposers and sequence.output.has_emitted):  # the first text goes alone
            return None
        most = sequence.tokens_left - 1
        draft = self.spec_decoder.draft(sequence.proposers, sequence.tokens, most, step_size)
        length = len(sequence.tokens) + len(draft.tokens) if draft else 0
        has_room = length <= sequence.slot.reserved
        return draft if has_room or self.kv_cache.pool.reserve(sequence.slot, length) else None

    def _compute(self, parts: list[_Part]) -> None:
        scheduler, entries = self.scheduler, [part.entry for part in parts]
        members = [part.sequence for part in parts]
        size = sum(len(entry.tokens) for entry in entries)
        threads = self.threads.for_step(size)
        # The engine calls this back after every graph node, which only a long step can afford.
        is_long = size > len(parts) and all(part.is_prompt for part in parts)
        should_abort = (lambda: self._is_unwanted(members)) if is_long else None
        readers = [part for part in parts if part.is_prompt and len(part.entry.tokens) > 1]
        if readers:
            scheduler.flush(but=[part.sequence for part in readers])
        started_ns = self.clock()
        try:
            rows = members[0].backend.decode(entries, threads, should_abort)
        except ComputeError as error:
            for sequence in members:
                scheduler.end(sequence, "error", error.explained)
            return
        now = self.clock()
        took_ns = now - started_ns
        scheduler.charge(took_ns, but=members)
        self._book(parts, size, took_ns, now, is_aborted=rows is None)
        if rows is None:
            return  # they are all about to end
        if len(parts) == 1:
            self.prefill_costs.observe(size, entries[0].position, took_ns)
            if not parts[0].is_prompt:
                self.spec_decoder.costs.observe(size, took_ns)
        if threads < self.threads.usual.for_step(size):
            for sequence in members:
                sequence.stalls.note("fewer_threads")
        self._deliver(parts, rows, took_ns / size)

    def _is_unwanted(self, members: list[Sequence]) -> bool:
        return self.queue.is_closed or all(sequence.request.cancelled for sequence in members)

    def _book(
        self, parts: list[_Part], size: int, took_ns: int, at_ns: int, *, is_aborted: bool
    ) -> None:
        """A step's time is split by token count."""
        for sequence, entry, is_prompt, _ in parts:
            own_ns = took_ns * len(entry.tokens) // size
            if len(parts) > 1:
                sequence.add_wait(took_ns - own_ns)
            if is_prompt and is_aborted:
                sequence.request.spent("prefill", at_ns - own_ns, at_ns)
            elif is_prompt:
                sequence.report_progress(Prefilled(at_ns, len(entry.tokens), own_ns))
            self.scheduler.may_admit |= is_prompt  # another may be waiting to share it

    def _deliver(self, parts: list[_Part], rows: list[Logits], token_ns: float) -> None:
        """All get their text before any is wound up, which may take longer."""
        scheduler, first, finishes = self.scheduler, 0, list[tuple[Sequence, Finish]]()
        for part in parts:
            sequence, started_ns = part.sequence, self.clock()
            own = rows[first : (first := first + part.entry.num_logits)]
            if finish := self._take(part, own, token_ns):
                finishes.append((sequence, finish))
            scheduler.charge_waiting(self.clock() - started_ns, but=sequence)
        for sequence, finish in finishes:
            scheduler.end(sequence, finish)

    def _take(self, part: _Part, rows: list[Logits], token_ns: float) -> Finish | None:
        sequence, entry, is_prompt, draft = part
        if not is_prompt:
            return sequence.sample_next(entry, rows, draft, token_ns)
        sequence.record_prefill(entry, rows)
        finish = sequence.sample_first(rows[0]) if rows else None
        if sequence.needs_checkpoint:
            started_ns = self.clock()
            self.kv_cache.checkpoint(sequence.slot)
            if not rows:
                sequence.request.spent("cache", started_ns)
        return finish
