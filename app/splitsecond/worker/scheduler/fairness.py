"""Whose turn it is, so that one's many requests cannot starve another's. Pure.

Each rule holds among clients, and then among their users. With a single one of those, all of this
comes to: first come, first served, and the youngest make way.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable

from splitsecond.worker.request import WorkerRequest
from splitsecond.worker.scheduler.sequence import Sequence

FairnessKey = Callable[[WorkerRequest], Hashable]


def client_of(request: WorkerRequest) -> Hashable:
    """Seeded replies have a pool of their own, so turns at it are counted apart."""
    return request.body.client, request.is_seeded


def user_of(request: WorkerRequest) -> Hashable:
    return client_of(request), request.body.user


FAIRNESS_KEYS: tuple[FairnessKey, ...] = (client_of, user_of)


def counted(sequences: Iterable[Sequence], key: FairnessKey) -> Counter[Hashable]:
    return Counter(key(sequence.request) for sequence in sequences)


def in_turn(line: list[WorkerRequest], running: list[Sequence]) -> list[WorkerRequest]:
    """By how many of its own party's each has before it, running or in line."""
    for key in reversed(FAIRNESS_KEYS):
        counts, ahead = counted(running, key), {}
        for request in line:
            ahead[request] = counts[key(request)]
            counts[key(request)] += 1
        line = sorted(line, key=ahead.__getitem__)
    return line


def rivals_of(
    newcomers: list[WorkerRequest], running: list[Sequence], key: FairnessKey
) -> list[Sequence]:
    """A new client may take room from any other, and a new user only from its own client."""
    if key is client_of:
        return list(running) if newcomers else []
    clients = set(map(client_of, newcomers))
    return [sequence for sequence in running if client_of(sequence.request) in clients]


def preemption_victim(running: list[Sequence], key: FairnessKey | None) -> Sequence | None:
    """The youngest of whoever has the most. For a newcomer, each such `party` keeps one.

    A seeded reply has a pool of its own, so setting it aside would free nothing.
    """
    movable = [sequence for sequence in reversed(running) if not sequence.request.is_seeded]
    counts = {kind: counted(movable, kind) for kind in FAIRNESS_KEYS}
    surplus = (g for g in movable if not key or counts[key][key(g.request)] > 1)
    return max(
        surplus,
        key=lambda g: [counts[kind][kind(g.request)] for kind in FAIRNESS_KEYS],
        default=None,
    )
