"""The parts of a round's decoding time in which it was preempted, suspended or shared a step."""

from dataclasses import dataclass

from splitsecond.protocol.events import Emission, SetAside


@dataclass
class Pauses:
    set_aside_ns: int = 0
    suspended_ns: int = 0
    shared_ns: int = 0  # In these gaps the engine also worked on other replies.
    # These count each gap that held a pause in full, and the tokens that ended it.
    paused_gaps_ns: int = 0
    paused_tokens: int = 0

    def add_gap(self, before: Emission, emission: Emission, set_aside: SetAside | None) -> None:
        gap_ns = emission.at_ns - before.at_ns
        self.suspended_ns += emission.suspended_ns
        if set_aside:
            self.set_aside_ns += max(0, emission.at_ns - set_aside.at_ns - emission.suspended_ns)
        if set_aside or emission.suspended_ns:
            self.paused_gaps_ns += gap_ns
            self.paused_tokens += emission.tokens or emission.chunks
        elif emission.cause == "sharing":
            self.shared_ns += gap_ns
