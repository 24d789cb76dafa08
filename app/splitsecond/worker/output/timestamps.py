"""Converting instants as they enter and leave the worker.

The worker times everything on a clock that stands still while it is suspended, so no phase and no
learnt speed includes a suspension. The web process expects instants on the system's clock.
"""

from dataclasses import replace

from splitsecond.child.parent import Reporter
from splitsecond.child.wire import ChildMessage, Command, EventBatch, Submit
from splitsecond.suspension import RunningClock, SuspensionMarker


def on_running_clock(
    command: Command, report: Reporter, clock: RunningClock
) -> tuple[Command, Reporter]:
    """Return the command as the worker reads it, and a reporter that converts its events back."""
    if not isinstance(command, Submit):
        return command, report
    marker = SuspensionMarker(clock, command.sent_ns)

    def report_converted(message: ChildMessage) -> None:
        if isinstance(message, EventBatch):
            events = (
                replace(event, at_ns=clock.to_system(event.at_ns)) for event in message.events
            )
            message = EventBatch(message.request_id, [marker.marked(event) for event in events])
        report(message)

    return replace(command, sent_ns=clock.to_running(command.sent_ns)), report_converted
