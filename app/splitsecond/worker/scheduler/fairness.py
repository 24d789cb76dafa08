"""Fair scheduling, as pure functions. One caller's many requests must not starve another's.

Each rule applies among clients first, and then among a client's users. With a single caller, the
policy is first come, first served, and the newest sequence is preempted first. `RequestQueue.pop`
completes the round robin, by moving an admitted caller's other requests to the back.
"""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable

from splitsecond.worker.request import WorkerRequest
from splitsecond.worker.scheduler.sequence import Sequence

# A request that does not fit lets this many of its user's later requests start before it.
MAX_OVERTAKEN = 8

FairnessKey = Callable[[WorkerRequest], Hashable]


def client_of(request: WorkerRequest) -> Hashable:
    # Seeded requests have contexts of their own, so their turns are counted separately.
    return request.body.client, request.is_seeded


def user_of(request: WorkerRequest) -> Hashable:
    return client_of(request), request.body.user


FAIRNESS_KEYS: tuple[FairnessKey, ...] = (client_of, user_of)


def admission_order(waiting: list[WorkerRequest], running: list[Sequence]) -> list[WorkerRequest]:
    """Sort requests by how many of the same caller's are running or waiting ahead of each."""
    for key in reversed(FAIRNESS_KEYS):
        counts = _count_by(key, running)
        ahead = {}
        for request in waiting:
            ahead[request] = counts[key(request)]
            counts[key(request)] += 1
        waiting = sorted(waiting, key=ahead.__getitem__)
    return waiting


def may_start(
    request: WorkerRequest,
    blocked: list[WorkerRequest],
    running: list[Sequence],
    preempted: Collection[Sequence],
) -> bool:
    """Return whether a request may start before the blocked requests and preempted sequences."""
    if not all(_may_overtake(request, other) for other in blocked):
        return False
    if request.is_seeded or not preempted:
        return True
    # Preempted sequences go first, unless all their callers are being served and this one is not.
    for key in FAIRNESS_KEYS:
        served = _count_by(key, running).keys()
        if _count_by(key, preempted).keys() <= served and key(request) not in served:
            return True
    return False


def may_resume(
    request: WorkerRequest,
    waiting: list[WorkerRequest],
    running: list[Sequence],
    preempted: Collection[Sequence],
) -> bool:
    """Return False if the request's caller would have to give the room up again at once."""
    return not any(
        key(request) in _count_by(key, preemption_candidates(waiting, running, preempted, key))
        for key in FAIRNESS_KEYS
    )


def preemption_candidates(
    waiting: list[WorkerRequest],
    running: list[Sequence],
    preempted: Collection[Sequence],
    key: FairnessKey,
) -> list[Sequence]:
    """Return the running sequences that may be preempted for a caller who has none started.

    A new client may take room from any other client, but a new user only from its own client.
    """
    served = _count_by(key, (*running, *preempted))
    newcomers = [request for request in waiting if key(request) not in served]
    if key is client_of:
        return list(running) if newcomers else []
    clients = set(map(client_of, newcomers))
    return [sequence for sequence in running if client_of(sequence.request) in clients]


def preemption_victim(candidates: list[Sequence], key: FairnessKey | None) -> Sequence | None:
    """Return the newest sequence of the caller with the most. With a key, each caller keeps one."""
    # A seeded sequence has a context of its own, so preempting it would free nothing.
    newest_first = [sequence for sequence in reversed(candidates) if not sequence.request.is_seeded]
    counts = {each: _count_by(each, newest_first) for each in FAIRNESS_KEYS}

    def load(sequence: Sequence) -> list[int]:
        return [counts[each][each(sequence.request)] for each in FAIRNESS_KEYS]

    if key:
        newest_first = [each for each in newest_first if counts[key][key(each.request)] > 1]
    return max(newest_first, key=load, default=None)


def _may_overtake(request: WorkerRequest, other: WorkerRequest) -> bool:
    if request.is_seeded != other.is_seeded:  # They do not wait for the same room.
        return True
    return user_of(request) == user_of(other) and other.times_overtaken < MAX_OVERTAKEN


def _count_by(key: FairnessKey, sequences: Iterable[Sequence]) -> Counter[Hashable]:
    return Counter(key(sequence.request) for sequence in sequences)
