"""The merging of all chunks that came in one network read into one emission."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace

from splitsecond.protocol.events import CallPart, Emission, Event


class ReadMerger:
    def __init__(self, emit: Callable[[Event], None]) -> None:
        self._emit = emit
        self._held: list[Emission] = []

    def add(self, event: Event) -> None:
        if not isinstance(event, Emission):
            self.flush()
            self._emit(event)
            return
        if not self._held:
            # A read's chunks are parsed without a wait, so it is over when the loop next runs.
            asyncio.get_running_loop().call_soon(self.flush)
        self._held.append(event)

    def flush(self) -> None:
        if held := self._held:
            self._held = []
            self._emit(_merge(held))


def _merge(emissions: Sequence[Emission]) -> Emission:
    counts = [emission.tokens for emission in emissions if emission.tokens]
    parts = [emission.call for emission in emissions if emission.call]
    call = CallPart("".join(part.name for part in parts), "".join(part.arguments for part in parts))
    picks = tuple(pick for emission in emissions for pick in emission.picks or ())
    # Logprobs that skip a token would misspell the text of a branch.
    has_all_picks = all(emission.picks for emission in emissions)
    return replace(
        emissions[0],
        text="".join(emission.text for emission in emissions),
        tokens=sum(counts) if len(counts) == len(emissions) else None,
        call=call if parts else None,
        picks=picks if has_all_picks else None,
        chunks=len(emissions),
    )
