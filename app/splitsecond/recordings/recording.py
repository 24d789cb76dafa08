"""A reply with all that is needed to show it again."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from splitsecond.metrics.diagnosis import Past
from splitsecond.protocol.events import Event, Finished, Replayed
from splitsecond.protocol.request import Message
from splitsecond.store.records import UserMessage
from splitsecond.timeline.timeline import Timeline


@dataclass(frozen=True, eq=False)
class Recording:
    question: UserMessage
    messages: tuple[Message, ...]  # The model was given these, ending with the question.
    past: Past
    prompts: dict[int, str]  # The key is the index of a round.
    recorded: Sequence[Event]

    @cached_property
    def timeline(self) -> Timeline:
        """Return the timeline, which always starts with `Replayed` and always has an end."""
        timeline = Timeline(self.recorded)
        if not timeline.finished:
            timeline.add(Finished(timeline.last_ns, "interrupted", "The recording ends here."))
        if timeline.replayed:
            return timeline
        label = Replayed(0, self.question.message, timeline.model, self.question.hardware)
        # A browser's report can arrive after an event with a later stamp.
        return Timeline([label, *sorted(timeline.events, key=lambda event: event.at_ns)])

    @cached_property
    def length_ns(self) -> int:
        return max(event.at_ns for event in self.timeline.events)
