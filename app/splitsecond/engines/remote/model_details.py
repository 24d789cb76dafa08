"""What llama-server and Ollama tell of a model on their own routes, beyond /v1/models."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import TypeVar, get_args
from urllib.parse import urlencode

from pydantic import BaseModel, TypeAdapter, ValidationError

from splitsecond.engines.remote.connection import Connection
from splitsecond.errors import PlainError
from splitsecond.protocol.model import Abilities
from splitsecond.protocol.quantities import PositiveCount
from splitsecond.protocol.sampling_params import ReasoningEffort, SamplingParams

# Ollama's own API uses these if the model has none. Its OpenAI route would use 1.0 for both.
_OLLAMA_SAMPLING = {"temperature": 0.8, "top_p": 0.9}
_USUAL_EFFORTS = ("low", "medium", "high")

Body = TypeVar("Body", bound=BaseModel)


@dataclass(frozen=True)
class ModelDetails:
    """None means that the server does not tell."""

    abilities: Abilities | None = None
    sees_pictures: bool | None = None
    defaults: SamplingParams = SamplingParams()
    quant: str | None = None
    context: int | None = None


class _TemplateCaps(BaseModel):
    supports_tool_calls: bool = False
    reasoning_effort_levels: list[str] | None = None  # Older builds do not list them.


class _Modalities(BaseModel):
    vision: bool | None = None


class _Props(BaseModel):
    chat_template: str
    chat_template_caps: _TemplateCaps = _TemplateCaps()
    modalities: _Modalities = _Modalities()


class _Weights(BaseModel):
    family: str = ""
    quantization_level: str = ""


class _Thinking(BaseModel):
    values: list[bool | str]
    default: bool | str | None = None


class _Shown(BaseModel):
    parameters: str = ""  # Each line has a name and a value.
    capabilities: list[str] | None = None
    thinking: _Thinking | None = None  # Older versions do not list its values.
    details: _Weights = _Weights()


class _LoadedModel(BaseModel):
    name: str
    context_length: PositiveCount | None = None


class _Loaded(BaseModel):
    models: list[_LoadedModel]


async def llama_server_details(connection: Connection, model_id: str) -> ModelDetails | None:
    # A llama-server that routes to several models would otherwise load this one.
    query = urlencode({"model": model_id, "autoload": "false"})
    props = await _ask(connection, f"../props?{query}", _Props)
    if not props:
        return None
    template = props.chat_template
    levels: Collection[str] | None = props.chat_template_caps.reasoning_effort_levels
    if levels is None:
        levels = _USUAL_EFFORTS if "reasoning_effort" in template else ()
    abilities = Abilities(
        has_call_format=props.chat_template_caps.supports_tool_calls,
        reasons=bool(re.search("think|reasoning|thought", template, re.IGNORECASE)),
        has_thinking_switch="enable_thinking" in template or "none" in levels,
        efforts=_efforts_among(levels),
    )
    return ModelDetails(abilities, props.modalities.vision)


async def is_ollama(connection: Connection) -> bool:
    """Look for Ollama's greeting, as its `owned_by` is only the namespace of a model's name."""
    try:
        return await connection.ask("../") == b"Ollama is running"
    except PlainError:
        return False


async def ollama_details(connection: Connection, model_id: str) -> ModelDetails | None:
    shown = await _ask(connection, "../api/show", _Shown, {"model": model_id})
    if not shown:
        return None
    parameters = dict(re.findall(r"^(\w+) +(\S+)$", shown.parameters, re.MULTILINE))
    chosen = {name: parameters.get(name, value) for name, value in _OLLAMA_SAMPLING.items()}
    if shown.thinking and isinstance(shown.thinking.default, bool):
        chosen["thinking"] = shown.thinking.default
    try:
        defaults = TypeAdapter(SamplingParams).validate_python(chosen)
    except ValidationError:
        return None
    context = parameters.get("num_ctx", "")
    return ModelDetails(
        _ollama_abilities(shown),
        None if shown.capabilities is None else "vision" in shown.capabilities,
        defaults,
        shown.details.quantization_level or None,
        int(context) if re.fullmatch("[1-9][0-9]{0,8}", context) else None,
    )


async def ollama_context(connection: Connection, model_id: str) -> int | None:
    """Return the context that Ollama chose when it loaded the model, if that is loaded."""
    loaded = await _ask(connection, "../api/ps", _Loaded)
    names = (model_id, f"{model_id}:latest")
    models = loaded.models if loaded else []
    return next((model.context_length for model in models if model.name in names), None)


def _ollama_abilities(shown: _Shown) -> Abilities:
    capabilities = shown.capabilities or []
    reasons = "thinking" in capabilities
    values: Collection[bool | str] = ()
    if shown.thinking:
        values = shown.thinking.values
    elif reasons:  # gpt-oss has levels, and cannot stop reasoning.
        values = _USUAL_EFFORTS if shown.details.family == "gptoss" else (False, True)
    return Abilities(
        has_call_format="tools" in capabilities,
        reasons=reasons,
        has_thinking_switch=False in values and any(values),
        efforts=_efforts_among(values),
    )


def _efforts_among(values: Collection[object]) -> tuple[ReasoningEffort, ...]:
    return tuple(effort for effort in get_args(ReasoningEffort) if effort in values)


async def _ask(
    connection: Connection, path: str, shape: type[Body], body: object = None
) -> Body | None:
    """Return None on any failure, as a proxy may pass on only /v1, and chats work without this."""
    try:
        return shape.model_validate_json(await connection.ask(path, body))
    except (PlainError, ValidationError):
        return None
