"""A request in the terms of the server that it goes to."""

import dataclasses
from typing import Any

from splitsecond.errors import RefusalError
from splitsecond.protocol import Message, Options, RemoteModel, Request, chooses_prefill

# These change no answer, and make llama-server tell more. Most other servers ignore them.
INSIGHT = {"return_progress": True, "timings_per_token": True}


def offered(options: Options, model: RemoteModel) -> Options:
    """Every server reads in batches of its own choosing, so asking for just that is no choice."""
    if chooses_prefill(model):
        return options
    if options.speculation:
        raise RefusalError(f"{model.server} cannot be told to speculate.")
    if options.prefill == "autoregressive" or options.prefill_chunk:
        raise RefusalError(f"{model.server} cannot be told how to read a prompt.")
    return dataclasses.replace(options, prefill=None, speculation=None)


def body_of(
    request: Request, options: Options, model_id: str, model: RemoteModel
) -> dict[str, Any]:
    fields = {k: v for k, v in dataclasses.asdict(options).items() if v is not None}
    if "reuse" in fields:
        fields["cache_prompt"] = fields.pop("reuse")
    if "repeat_penalty" in fields and model.software in ("vLLM", "SGLang"):
        fields["repetition_penalty"] = fields.pop("repeat_penalty")
    if options.top_k == 0 and model.software in ("vLLM", "SGLang"):
        fields["top_k"] = -1  # their way of saying "all"
    stream = {"stream": True, "stream_options": {"include_usage": True}}
    return {"model": model_id, **_prompt_of(request, model), **fields, **stream}


def _prompt_of(request: Request, model: RemoteModel) -> dict[str, object]:
    if request.raw is not None:
        return {"prompt": request.raw}
    if not request.begun:
        return {"messages": request.messages}
    if not model.software:  # it might answer afresh, and that would be passed off as the rest
        raise RefusalError(f"{model.server} is not known to be able to continue a reply.")
    return {
        "messages": (*request.messages, Message("assistant", request.begun)),
        "continue_final_message": True,
        "add_generation_prompt": False,
    }
