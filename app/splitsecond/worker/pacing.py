"""Sending a running reply's events in batches, where drawing them would slow the model down.

When the model has every core, whatever the web process and the browser do stalls all of its
threads: about 15 ms for each frame on a small machine. Events are stamped before they get here,
so holding them changes no figure.
"""

from splitsecond.protocol import EngineEvent

CROWDED_INTERVAL_NS = 200_000_000
_RIDERS = ("prompted", "drafted", "parked")  # each goes with the event that follows it
FEW_CPUS = 4  # with more, giving the browser a whole core costs the model little


def report_interval_ns(device: str, threads: int, cpus: int) -> int:
    return CROWDED_INTERVAL_NS if device == "CPU" and cpus <= min(threads, FEW_CPUS) else 0


class Pacer:
    def __init__(self) -> None:
        self.interval_ns = 0
        self._held: list[EngineEvent] = []
        self._last_kind = ""
        self._released_ns = 0

    def add(self, event: EngineEvent) -> list[EngineEvent]:
        """The events to send now. Only more of the same is held, never a phase's start or end."""
        self._held.append(event)
        if event.kind in _RIDERS or (event.kind == "spent" and event.phase in ("shared", "sample")):
            return []
        is_routine = event.kind == self._last_kind and event.kind in ("emission", "prefilled")
        self._last_kind = event.kind
        if is_routine and event.at_ns - self._released_ns < self.interval_ns:
            return []
        released, self._held, self._released_ns = self._held, [], event.at_ns
        return released
