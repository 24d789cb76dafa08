"""Text that came in one read from the network is one emission, however many chunks it was."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace

from splitsecond.protocol.events import CallPart, Emission, Event


class ReadMerger:
    """A read's chunks are parsed without a wait, so it is over when the event loop next runs."""

    def __init__(self, tell: Callable[[Event], None]) -> None:
        self._tell = tell
        self._held: list[Emission] = []

    def add(self, event: Event) -> None:
        if not isinstance(event, Emission):
            self.flush()
            self._tell(event)
            return
        if not self._held:
            asyncio.get_running_loop().call_soon(self.flush)
        self._held.append(event)

    def flush(self) -> None:
        held, self._held = self._held, []
        if held:
            self._tell(merged(held))


def merged(emissions: Sequence[Emission]) -> Emission:
    counts = [emission.tokens for emission in emissions if emission.tokens]
    parts = [emission.call for emission in emissions if emission.call]
    call = CallPart("".join(part.name for part in parts), "".join(part.arguments for part in parts))
    picks = tuple(pick for emission in emissions for pick in emission.picks or ())
    # Picks with a hole in them would misspell the text of a branch.
    has_all_picks = all(emission.picks for emission in emissions)
    return replace(
        emissions[0],
        text="".join(emission.text for emission in emissions),
        tokens=sum(counts) if len(counts) == len(emissions) else None,
        call=call if parts else None,
        picks=picks if has_all_picks else None,
        chunks=len(emissions),
    )
