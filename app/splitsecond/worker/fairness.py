"""Whose turn it is, so that one client's many requests cannot starve another's. Pure.

With a single client, all of this comes to: first come, first served, and the youngest make way.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

from splitsecond.worker.generation import Generation
from splitsecond.worker.job import Job


def clients_of(generations: Iterable[Generation]) -> Counter[str]:
    return Counter(generation.job.request.client for generation in generations)


def in_turn(line: Sequence[Job], running: Sequence[Generation]) -> list[Job]:
    """By how many of its own client's each has before it, running or in line."""
    counts, ahead = clients_of(running), {}
    for job in line:
        ahead[job] = counts[job.request.client]
        counts[job.request.client] += 1
    return sorted(line, key=ahead.__getitem__)


def first_to_make_way(running: Sequence[Generation], keeping: int = 0) -> Generation | None:
    """The youngest of the client with the most, if it has more than it may keep.

    A seeded reply has a pool of its own, so setting it aside would free nothing.
    """
    movable = [generation for generation in reversed(running) if not generation.job.is_seeded]
    counts = clients_of(movable)
    surplus = (g for g in movable if counts[g.job.request.client] > keeping)
    return max(surplus, key=lambda generation: counts[generation.job.request.client], default=None)
