"""The decode loop. Reading a prompt, writing a token and checking a draft are one kind of step:
compute what each sequence lacks, and sample where it then lacks nothing."""

import itertools
from collections.abc import Iterator, Sequence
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
from splitsecond.worker.scheduler.sequence import Generation
from splitsecond.worker.spec_decode.speculative_decoder import Draft, SpeculativeDecoder
from splitsecond.worker.tuning.prefill_cost_model import PrefillCostModel
from splitsecond.worker.tuning.threads import ThreadPolicy


class _Part(NamedTuple):
    generation: Generation
    entry: BatchEntry
    is_prompt: bool
    draft: Draft | None = None


@dataclass(frozen=True)
class DecodeLoop:
    roster: Scheduler
    keeper: KVCacheManager
    waitlist: RequestQueue
    read_ahead: ReadAheadRunner
    looking: ImagePrefill | None  # for a model that sees
    speculator: SpeculativeDecoder
    threads: ThreadPolicy
    speed: PrefillCostModel
    clock: Clock
    _steps: Iterator[int] = field(default_factory=lambda: itertools.count(1))

    def run(self) -> None:
        """Until the waitlist is closed."""
        while not self.waitlist.is_closed:
            if not (self.step() or self.waitlist.is_closed):
                self.waitlist.news.wait()
        self._do_chores()  # a chat that has just been deleted must not reach the disk
        self.keeper.close()

    def step(self) -> bool:
        """Whether there was anything to do."""
        roster, waitlist = self.roster, self.waitlist
        if waitlist.news.is_set() or roster.may_admit:
            waitlist.news.clear()
            if waitlist.chores or waitlist.line:  # a state may have to be read from disk
                roster.flush()
            self._do_chores()
            roster.update()
        has_parked = roster.park() is not None
        if not roster.running:
            return has_parked or roster.may_admit or self.read_ahead.step()
        if self.looking and self.looking.step():
            return True
        if parts := self._plan():
            self._compute(parts)
        return True

    def _do_chores(self) -> None:
        while self.waitlist.chores:
            self.waitlist.chores.popleft()()

    def _plan(self) -> list[_Part]:
        """A seeded reply has a pool of its own, and the pools take turns."""
        roster = self.roster
        ready = [generation for generation in roster.running if not generation.reading.is_at_tile]
        backend = min(ready, key=lambda generation: generation.last_step).backend
        members, step = [g for g in ready if g.backend is backend], next(self._steps)
        for generation in members:
            generation.last_step = step
            if generation in roster.running:  # an older one may have needed its room
                roster.find_room(generation, len(generation.reading.tokens))
        members = [generation for generation in members if generation in roster.running]
        counts = plan_step(
            [generation.reading.want() for generation in members], self.speed.token_ns
        )
        only_writes = not any(generation.reading.is_prefilling for generation in members)
        parts, size = [], sum(counts)
        for generation, count in zip(members, counts, strict=True):
            reading = generation.reading
            reading.passed_over = 0 if count else reading.passed_over + 1
            if count:
                draft = self._draft(generation, size) if only_writes else None
                size += len(draft.tokens) if draft else 0
                entry = reading.entry(count, draft.tokens if draft else None)
                parts.append(_Part(generation, entry, reading.is_prefilling, draft))
        return parts

    def _draft(self, generation: Generation, step_size: int) -> Draft | None:
        if not (generation.guessers and generation.has_emitted):  # the first text goes alone
            return None
        reading, most = generation.reading, generation.tokens_left - 1
        draft = self.speculator.draft(generation.guessers, reading.tokens, most, step_size)
        length = len(reading.tokens) + len(draft.tokens) if draft else 0
        has_room = length <= reading.resident.reserved
        return draft if has_room or self.keeper.pool.reserve(reading.resident, length) else None

    def _compute(self, parts: list[_Part]) -> None:
        roster, entries = self.roster, [part.entry for part in parts]
        members = [part.generation for part in parts]
        size = sum(len(entry.tokens) for entry in entries)
        threads = self.threads.for_step(size)
        # The engine calls this back after every graph node, which only a long step can afford.
        is_long = size > len(parts) and all(part.is_prompt for part in parts)
        should_abort = (lambda: self._is_unwanted(members)) if is_long else None
        readers = [part for part in parts if part.is_prompt and len(part.entry.tokens) > 1]
        if readers:
            roster.flush(but=[part.generation for part in readers])
        started_ns = self.clock()
        try:
            rows = members[0].backend.decode(entries, threads, should_abort)
        except ComputeError as error:
            for generation in members:
                roster.end(generation, "error", error.explained)
            return
        now = self.clock()
        took_ns = now - started_ns
        roster.charge(took_ns, but=members)
        self._book(parts, size, took_ns, now, is_aborted=rows is None)
        if rows is None:
            return  # they are all about to end
        if len(parts) == 1:
            self.speed.observe(size, entries[0].position, took_ns)
            if not parts[0].is_prompt:
                self.speculator.costs.observe(size, took_ns)
        if threads < self.threads.usual.for_step(size):
            for generation in members:
                generation.stalls.note("fewer_threads")
        self._deliver(parts, rows, took_ns / size)

    def _is_unwanted(self, members: list[Generation]) -> bool:
        return self.waitlist.is_closed or all(generation.job.cancelled for generation in members)

    def _book(
        self, parts: list[_Part], size: int, took_ns: int, at_ns: int, *, is_aborted: bool
    ) -> None:
        """A step's time is split by token count."""
        for generation, entry, is_prompt, _ in parts:
            own_ns = took_ns * len(entry.tokens) // size
            if len(parts) > 1:
                generation.wait(took_ns - own_ns)
            if is_prompt and is_aborted:
                generation.job.spent("prefill", at_ns - own_ns, at_ns)
            elif is_prompt:
                generation.tell(Prefilled(at_ns, len(entry.tokens), own_ns))
            self.roster.may_admit |= is_prompt  # another may be waiting to share it

    def _deliver(self, parts: list[_Part], rows: Sequence[Logits], token_ns: float) -> None:
        """All get their text before any is wound up, which may take longer."""
        roster, first, finishes = self.roster, 0, list[tuple[Generation, Finish]]()
        for part in parts:
            generation, started_ns = part.generation, self.clock()
            own = rows[first : (first := first + part.entry.num_logits)]
            if finish := self._take(part, own, token_ns):
                finishes.append((generation, finish))
            roster.charge_waiting(self.clock() - started_ns, but=generation)
        for generation, finish in finishes:
            roster.end(generation, finish)

    def _take(self, part: _Part, rows: Sequence[Logits], token_ns: float) -> Finish | None:
        generation, entry, is_prompt, draft = part
        reading = generation.reading
        if not is_prompt:
            finish = generation.write(entry, rows, draft, token_ns)
            if draft and not generation.backend.truncate(
                entry.seq_id, len(reading.resident.tokens)
            ):
                self.roster.end(generation, "error", "The engine could not take a draft back.")
                return None
            return finish
        reading.read(entry, rows[0] if rows else None)
        finish = generation.begin_writing(rows[0]) if rows else None
        if reading.wants_checkpoint:
            started_ns = self.clock()
            self.keeper.checkpoint(reading.resident)
            if not rows:
                generation.job.spent("cache", started_ns)
        return finish
