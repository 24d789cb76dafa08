"""Whose turn it is, so that one's many requests cannot starve another's. Pure.

Each rule holds among clients, and then among their users. With a single one of those, all of this
comes to: first come, first served, and the youngest make way.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence

from splitsecond.worker.request import WorkerRequest
from splitsecond.worker.scheduler.sequence import Generation

FairnessKey = Callable[[WorkerRequest], Hashable]


def client_of(job: WorkerRequest) -> Hashable:
    """Seeded replies have a pool of their own, so turns at it are counted apart."""
    return job.request.client, job.is_seeded


def user_of(job: WorkerRequest) -> Hashable:
    return client_of(job), job.request.user


FAIRNESS_KEYS: tuple[FairnessKey, ...] = (client_of, user_of)


def counted(generations: Iterable[Generation], party: FairnessKey) -> Counter[Hashable]:
    return Counter(party(generation.job) for generation in generations)


def in_turn(line: list[WorkerRequest], running: Sequence[Generation]) -> list[WorkerRequest]:
    """By how many of its own party's each has before it, running or in line."""
    for party in reversed(FAIRNESS_KEYS):
        counts, ahead = counted(running, party), {}
        for job in line:
            ahead[job] = counts[party(job)]
            counts[party(job)] += 1
        line = sorted(line, key=ahead.__getitem__)
    return line


def rivals_of(
    newcomers: Sequence[WorkerRequest], running: Sequence[Generation], party: FairnessKey
) -> list[Generation]:
    """A new client may take room from any other, and a new user only from its own client."""
    if party is client_of:
        return list(running) if newcomers else []
    clients = set(map(client_of, newcomers))
    return [generation for generation in running if client_of(generation.job) in clients]


def preemption_victim(
    running: Sequence[Generation], party: FairnessKey | None
) -> Generation | None:
    """The youngest of whoever has the most. For a newcomer, each such `party` keeps one.

    A seeded reply has a pool of its own, so setting it aside would free nothing.
    """
    movable = [generation for generation in reversed(running) if not generation.job.is_seeded]
    counts = {kind: counted(movable, kind) for kind in FAIRNESS_KEYS}
    surplus = (g for g in movable if not party or counts[party][party(g.job)] > 1)
    return max(
        surplus, key=lambda g: [counts[kind][kind(g.job)] for kind in FAIRNESS_KEYS], default=None
    )
