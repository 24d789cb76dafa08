"""What a chat's page says of API clients: their open requests, and any wait behind one."""

from markupsafe import Markup

from splitsecond.chat.conversation import Conversation
from splitsecond.web.services import Services


def api_parts(services: Services, conversation: Conversation) -> dict[str, Markup]:
    entries = services.request_log.open_api_requests
    # Until the engine takes up an API request, the reply waits for something else.
    ahead = [entry for entry in entries if entry.round.started or entry.round.forwarded]
    is_waiting = any(turn.timeline.current.is_waiting for turn in conversation.writing)
    render = services.templates.render
    return {
        "api-count": render("chat/api-count", count=len(entries)),
        "api-wait": render("chat/api-wait", ahead=ahead if is_waiting else []),
    }
