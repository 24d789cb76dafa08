"""The line that the server logs for a reply. It has the main figures, and none of the text."""

from splitsecond.chat.turn import Turn
from splitsecond.metrics.log_line import figure_pairs


def log_line(turn: Turn, *, is_refused: bool) -> str:
    if is_refused:
        return f"reply {turn.id} refused"
    timeline = turn.timeline
    kind = "replay" if timeline.replayed else "reply"
    # After tool calls, the other figures are the last round's.
    tools = {"tool_calls": len(timeline.uses), "tools_ms": timeline.tools_ms}
    pairs = figure_pairs(timeline.current, **(tools if timeline.uses else {}))
    return f"{kind} {turn.id} {timeline.state} {pairs}"
