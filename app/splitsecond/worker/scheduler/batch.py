"""What the scheduler and the decode loop hand each other in a step."""

from typing import NamedTuple

from splitsecond.worker.backend import BatchEntry, Logits
from splitsecond.worker.scheduler.sequence import Sequence
from splitsecond.worker.spec_decode.speculative_decoder import Draft


class ScheduledTokens(NamedTuple):
    sequence: Sequence
    entry: BatchEntry
    is_prefill: bool
    draft: Draft | None


class Batch(NamedTuple):
    """One step's work on one backend. An image batch is one sequence's next tile, and no tokens."""

    sequences: list[Sequence]
    scheduled: list[ScheduledTokens]
    num_tokens: int = 0
    is_image: bool = False


class StepResult(NamedTuple):
    """A step's outcome. An image step has no logits, and neither has an aborted or failed step."""

    logits: list[Logits] | None
    took_ns: int
    ended_ns: int
    error: str | None = None
