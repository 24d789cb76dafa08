"""The translation of a request into the JSON body that a remote server expects."""

import dataclasses
from typing import Any

import orjson

from splitsecond.errors import RefusalError
from splitsecond.protocol.model import RemoteModel, chooses_prefill, why_not_enforced
from splitsecond.protocol.request import Message, Request
from splitsecond.protocol.sampling_params import Constraint, SamplingParams

# These change no answer, and make llama-server report more. Most other servers ignore them.
PROGRESS_FIELDS = {"return_progress": True, "timings_per_token": True}


def supported_options(
    request: Request, defaults: SamplingParams, model: RemoteModel
) -> SamplingParams:
    """Refuse options that the server lacks. Drop batched prefill, which is every server's way."""
    options = request.options.over(defaults)
    if request.partial_call and options.max_tokens:  # A remote server must start the call again.
        max_tokens = options.max_tokens + request.partial_call.tokens
        options = dataclasses.replace(options, max_tokens=max_tokens)
    if chooses_prefill(model):
        return options
    if options.speculation:
        raise RefusalError(f"{model.server} cannot be told to speculate.")
    if options.prefill == "autoregressive" or options.prefill_chunk:
        raise RefusalError(f"{model.server} cannot be told how to read a prompt.")
    return dataclasses.replace(options, prefill=None, speculation=None)


def body_of(
    request: Request, options: SamplingParams, model_id: str, model: RemoteModel
) -> dict[str, Any]:
    fields = {k: v for k, v in dataclasses.asdict(options).items() if v is not None}
    if "reuse" in fields:
        fields["cache_prompt"] = fields.pop("reuse")
    if "repeat_penalty" in fields and model.software in ("vLLM", "SGLang"):
        fields["repetition_penalty"] = fields.pop("repeat_penalty")
    if options.top_k == 0 and model.software in ("vLLM", "SGLang"):
        fields["top_k"] = -1  # These servers write -1 for all tokens.
    if options.constraint:
        del fields["constraint"]
        fields |= _constraint(options.constraint, model)
    count = fields.pop("alternatives", None)
    if count is not None:
        is_chat = request.raw is None
        fields |= {"logprobs": True, "top_logprobs": count} if is_chat else {"logprobs": count}
    if request.tools:
        fields |= _tools(request)
    stream = {"stream": True, "stream_options": {"include_usage": True}}
    return {"model": model_id, **_prompt_of(request, model), **fields, **stream}


def _prompt_of(request: Request, model: RemoteModel) -> dict[str, object]:
    if request.raw is not None:
        return {"prompt": request.raw}
    messages = list(map(_message, request.messages))
    if not request.assistant_prefix:
        return {"messages": messages}
    if not model.software:  # An unknown server might start afresh, which would go unnoticed.
        raise RefusalError(f"{model.server} is not known to be able to continue a reply.")
    return {
        "messages": [*messages, _message(Message("assistant", request.assistant_prefix))],
        "continue_final_message": True,
        "add_generation_prompt": False,
    }


def _constraint(constraint: Constraint, model: RemoteModel) -> dict[str, object]:
    if reason := why_not_enforced(constraint, model):
        raise RefusalError(reason)
    if constraint.kind != "json_schema":
        return {constraint.kind: constraint.source}
    try:
        named = {"name": "answer", "schema": orjson.loads(constraint.source)}
    except orjson.JSONDecodeError as error:
        raise RefusalError(f"The schema is not JSON: {error}.") from error
    return {"response_format": {"type": "json_schema", "json_schema": named}}


def _tools(request: Request) -> dict[str, object]:
    # llama-server takes no name in `tool_choice`, so the other tools are left out instead.
    forced = request.must_call
    tools = (tool for tool in request.tools if not forced or tool.name in forced)
    return {
        "tools": [{"type": "function", "function": tool} for tool in tools],
        "tool_choice": "required" if forced else "auto",
        "parallel_tool_calls": False,
    }


def _message(message: Message) -> dict[str, object]:
    fields: dict[str, object] = {"role": message.role, "content": _content(message)}
    if message.calls:
        fields["tool_calls"] = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
            for c in message.calls
        ]
    if message.role == "tool":
        fields["tool_call_id"] = message.call_id
    return fields


def _content(message: Message) -> str | list[dict[str, object]]:
    if not message.pictures:
        return message.content
    parts: list[dict[str, object]] = []
    start = 0
    for picture in message.pictures:
        if text := message.content[start : picture.at]:
            parts.append({"type": "text", "text": text})
        parts.append({"type": "image_url", "image_url": {"url": picture.url}})
        start = picture.at
    if text := message.content[start:]:
        parts.append({"type": "text", "text": text})
    return parts
