"""The event batcher, which holds a reply's events back when drawing them would slow the model.

When the model has every core, whatever the web process and the browser do stalls all of its
threads: about 15 ms for each frame on a small machine. Events are stamped before they get here,
so holding them changes no figure. The decode loop releases them before any long work.
"""

from splitsecond.protocol.events import EngineEvent

CROWDED_INTERVAL_NS = 200_000_000
# Each of these is sent with the event that follows it.
_DEFERRED_KINDS = ("prompted", "generated", "drafted", "parked")
# A program's stream costs far less than a frame, but on a small model still a tenth of a step.
# Its start is not held, so that a late last token cannot skew a rate that the client times.
STREAM_INTERVAL_NS = 20_000_000
STREAM_UNHELD = 32
FEW_CPUS = 4  # With more, giving the browser a whole core costs the model little.


def report_interval_ns(device: str, threads: int, cpus: int) -> int:
    return CROWDED_INTERVAL_NS if device == "CPU" and cpus <= min(threads, FEW_CPUS) else 0


class EventBatcher:
    def __init__(self) -> None:
        self._interval_ns = self._unheld = 0
        self._held: list[EngineEvent] = []
        self._last_kind = ""
        self._released_ns = 0

    def slow_down(self, interval_ns: int, *, is_from_page: bool) -> None:
        self._interval_ns = interval_ns if is_from_page else min(interval_ns, STREAM_INTERVAL_NS)
        self._unheld = 0 if is_from_page else STREAM_UNHELD

    def add(self, event: EngineEvent) -> list[EngineEvent]:
        """Return the events to send now. Those that start or end a phase are never held."""
        self._held.append(event)
        if event.kind in _DEFERRED_KINDS or (
            event.kind == "spent" and event.phase in ("shared", "sample")
        ):
            return []
        is_routine = event.kind == self._last_kind and event.kind in ("emission", "prefilled")
        self._last_kind = event.kind
        if event.kind == "emission":
            self._unheld -= 1
        is_early = event.at_ns - self._released_ns < self._interval_ns
        if is_routine and is_early and self._unheld <= 0:
            return []
        self._released_ns = event.at_ns
        return self.release()

    def release(self) -> list[EngineEvent]:
        released, self._held = self._held, []
        return released
