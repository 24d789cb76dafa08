"""Whose turn it is, so that one's many requests cannot starve another's. Pure.

Each rule holds among clients, and then among their users. With a single one of those, all of this
comes to: first come, first served, and the youngest make way.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence

from splitsecond.worker.request import Job
from splitsecond.worker.scheduler.sequence import Generation

Party = Callable[[Job], Hashable]


def client_of(job: Job) -> Hashable:
    """Seeded replies have a pool of their own, so turns at it are counted apart."""
    return job.request.client, job.is_seeded


def user_of(job: Job) -> Hashable:
    return client_of(job), job.request.user


PARTIES: tuple[Party, ...] = (client_of, user_of)


def counted(generations: Iterable[Generation], party: Party) -> Counter[Hashable]:
    return Counter(party(generation.job) for generation in generations)


def in_turn(line: list[Job], running: Sequence[Generation]) -> list[Job]:
    """By how many of its own party's each has before it, running or in line."""
    for party in reversed(PARTIES):
        counts, ahead = counted(running, party), {}
        for job in line:
            ahead[job] = counts[party(job)]
            counts[party(job)] += 1
        line = sorted(line, key=ahead.__getitem__)
    return line


def rivals_of(
    newcomers: Sequence[Job], running: Sequence[Generation], party: Party
) -> list[Generation]:
    """A new client may take room from any other, and a new user only from its own client."""
    if party is client_of:
        return list(running) if newcomers else []
    clients = set(map(client_of, newcomers))
    return [generation for generation in running if client_of(generation.job) in clients]


def first_to_make_way(running: Sequence[Generation], party: Party | None) -> Generation | None:
    """The youngest of whoever has the most. For a newcomer, each such `party` keeps one.

    A seeded reply has a pool of its own, so setting it aside would free nothing.
    """
    movable = [generation for generation in reversed(running) if not generation.job.is_seeded]
    counts = {kind: counted(movable, kind) for kind in PARTIES}
    surplus = (g for g in movable if not party or counts[party][party(g.job)] > 1)
    return max(surplus, key=lambda g: [counts[kind][kind(g.job)] for kind in PARTIES], default=None)
