"""The translation of a request into the JSON body that a remote server expects."""

import dataclasses
from typing import Any

import orjson

from splitsecond.engines.remote.discovery import ServedModel
from splitsecond.engines.remote.messages import chat_fields
from splitsecond.engines.remote.options import BUDGET_FIELDS, TAKE_TEMPLATE_KWARGS
from splitsecond.engines.remote.quirks import ServerQuirks
from splitsecond.errors import RefusalError
from splitsecond.protocol.model import RemoteModel, why_not_enforced
from splitsecond.protocol.request import Request, Tool
from splitsecond.protocol.sampling_params import Constraint, SamplingParams

_REASONING_OPTIONS = ("thinking", "reasoning_effort", "reasoning_budget")


def body_of(
    request: Request, options: SamplingParams, served: ServedModel, quirks: ServerQuirks
) -> dict[str, Any]:
    model = served.model
    fields = {k: v for k, v in dataclasses.asdict(options).items() if v is not None}
    fields = {k: v for k, v in fields.items() if k not in _REASONING_OPTIONS}
    if "reuse" in fields:
        fields["cache_prompt"] = fields.pop("reuse")
    if "repeat_penalty" in fields and model.software in ("vLLM", "SGLang"):
        fields["repetition_penalty"] = fields.pop("repeat_penalty")
    if options.top_k == 0 and model.software in ("vLLM", "SGLang"):
        fields["top_k"] = -1  # These servers write -1 for all tokens.
    if biases := fields.pop("logit_bias", None):
        # OpenAI takes only whole numbers, which must be written as such.
        fields["logit_bias"] = {str(t): int(b) if b == int(b) else b for t, b in biases}
    if options.constraint:
        del fields["constraint"]
        fields |= _constraint(options.constraint, model)
    count = fields.pop("alternatives", None)
    if count is not None:
        is_chat = request.raw is None
        fields |= {"logprobs": True, "top_logprobs": count} if is_chat else {"logprobs": count}
    # Ollama ignores `tool_choice`, so only a prompt without the tools prevents a call.
    if request.tools and (request.may_call or model.software != "Ollama"):
        fields |= _tools(request)
    if request.raw is not None:
        return {"model": served.id, "prompt": request.raw, **fields}
    fields |= _reasoning(request, options, served)
    return {"model": served.id, **chat_fields(request, served, quirks), **fields}


def _reasoning(request: Request, options: SamplingParams, served: ServedModel) -> dict[str, object]:
    software = served.model.software
    effort = options.reasoning_effort
    fields: dict[str, object] = {}
    variables = dict(request.template_kwargs)
    if software in TAKE_TEMPLATE_KWARGS and options.thinking is not None:
        variables["enable_thinking"] = options.thinking
    if software == "llama-server" and effort:  # An older one ignores the field of this name.
        variables["reasoning_effort"] = effort
    if variables:
        fields["chat_template_kwargs"] = variables
    if effort:
        fields["reasoning_effort"] = effort
    elif options.thinking is False and software not in ("vLLM", "SGLang"):  # They may refuse it.
        fields["reasoning_effort"] = "none"
    elif options.thinking and served.details.defaults.thinking is False:
        # Ollama's OpenAI route has no word for "on", but takes any level to mean that.
        offered = served.details.abilities.efforts if served.details.abilities else ()
        fields["reasoning_effort"] = offered[0] if offered else "medium"
    if software and options.reasoning_budget is not None:
        fields[BUDGET_FIELDS[software]] = options.reasoning_budget
    return fields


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
    fields: dict[str, object] = {
        "tools": list(map(_tool, tools)),
        "tool_choice": "required" if forced else "auto" if request.may_call else "none",
    }
    if not request.parallel_calls:  # Otherwise the server knows best whether its model can.
        fields["parallel_tool_calls"] = False
    return fields


def _tool(tool: Tool) -> dict[str, object]:
    strict = {"strict": True} if tool.is_strict else {}
    return {"type": "function", "function": tool.definition | strict}
