"""What a chat's page says of API clients: their open requests, and any wait behind one."""

from markupsafe import Markup

from splitsecond.chat.conversation import Conversation
from splitsecond.timeline.round import Round
from splitsecond.web.services import Services


def api_parts(services: Services, conversation: Conversation) -> dict[str, Markup]:
    entries = services.request_log.open_api_requests
    rounds = [turn.timeline.current for turn in conversation.writing]
    ahead = [entry for entry in entries if any(_delays(entry.round, own) for own in rounds)]
    render = services.templates.render
    return {
        "api-count": render("chat/api-count", count=len(entries)),
        "api-wait": render("chat/api-wait", ahead=ahead),
    }


def _delays(other: Round, own: Round) -> bool:
    """Return whether a reply waits for another request. Decoding hardly slows a prefill."""
    if own.state == "queued":
        return bool(other.started or other.forwarded)
    return own.state == other.state == "prefill"
