"""The translation of a request's messages into those that a remote server expects."""

from splitsecond.engines.remote.discovery import ServedModel
from splitsecond.engines.remote.quirks import ReasoningForm, ServerQuirks
from splitsecond.errors import RefusalError
from splitsecond.protocol.request import Message, Request, ToolCall
from splitsecond.protocol.result_pictures import with_notes, with_user_turns
from splitsecond.timeline.reasoning import CLOSING, OPENING, ReasoningSplit


def chat_fields(request: Request, served: ServedModel, quirks: ServerQuirks) -> dict[str, object]:
    """Return the messages, and the fields that make the server continue the last, if it should."""
    sees_pictures = served.details.sees_pictures
    if sees_pictures is None:
        sees_pictures = not quirks.refuses_pictures
    # OpenAI's format allows pictures only from the user.
    turns = (with_user_turns if sees_pictures else with_notes)(request.messages)
    messages = [_message(message, quirks) for message in turns]
    if not request.assistant_prefix:
        return {"messages": messages}
    software = served.model.software
    if software in (None, "Ollama"):  # It might start afresh, which would go unnoticed.
        raise RefusalError(f"{served.model.server} is not known to be able to continue a reply.")
    last = {"role": "assistant", "content": request.assistant_prefix}
    continued: bool | str = True
    split = ReasoningSplit()
    split.add(request.assistant_prefix)
    if split.has_reasoning and continues_reasoning_apart(served, quirks):
        last["reasoning_content"], last["content"] = split.whole()
        # An empty answer would be taken to mean that the reasoning goes on.
        awaits_answer = not (split.is_reasoning or last["content"])
        if software == "llama-server":
            continued = "reasoning_content" if split.is_reasoning else "content"
        elif awaits_answer:
            last["content"] = "\n\n"
    return {
        "messages": [*messages, last],
        "continue_final_message": continued,
        "add_generation_prompt": False,
    }


def continues_reasoning_apart(served: ServedModel, quirks: ServerQuirks) -> bool:
    """Return whether a continued reply's reasoning goes, and comes back, in its own field."""
    if served.model.software != "llama-server":
        return served.model.software == "splitsecond"
    abilities = served.details.abilities
    return quirks.reasoning_form != "inline" and (not abilities or abilities.reasons)


def _message(message: Message, quirks: ServerQuirks) -> dict[str, object]:
    fields: dict[str, object] = {"role": message.role, "content": _content(message)}
    if message.reasoning and quirks.reasoning_form:
        fields |= _reasoning(message, quirks.reasoning_form)
    if message.calls:
        fields["tool_calls"] = [_call(call, quirks) for call in message.calls]
    if message.role == "tool":
        fields["tool_call_id"] = message.call_id
    return fields


def _reasoning(message: Message, form: ReasoningForm) -> dict[str, object]:
    if form == "inline":
        return {"content": OPENING + message.reasoning + CLOSING + message.content}
    if form == "parts":
        thinking = {"type": "thinking", "thinking": _text_parts(message.reasoning)}
        return {"content": [thinking, *_text_parts(message.content)]}
    return {form: message.reasoning}


def _call(call: ToolCall, quirks: ServerQuirks) -> dict[str, object]:
    function = {"name": call.name, "arguments": call.object_text}
    fields: dict[str, object] = {"id": call.id, "type": "function", "function": function}
    # A stored call may come from another server. None that is recognised has this field.
    if call.extra and not quirks.software and "extra_content" not in quirks.refused_fields:
        fields["extra_content"] = call.extra
    return fields


def _content(message: Message) -> str | list[dict[str, object]]:
    if not message.pictures:
        return message.content
    parts: list[dict[str, object]] = []
    start = 0
    for picture in message.pictures:
        parts += _text_parts(message.content[start : picture.at])
        parts.append({"type": "image_url", "image_url": {"url": picture.url}})
        start = picture.at
    return parts + _text_parts(message.content[start:])


def _text_parts(text: str) -> list[dict[str, object]]:
    return [{"type": "text", "text": text}] if text else []
