"""The options that a remote server will apply. The reply records no others."""

from dataclasses import replace

from splitsecond.engines.remote.discovery import ServedModel
from splitsecond.errors import RefusalError
from splitsecond.protocol.model import Abilities, chooses_prefill
from splitsecond.protocol.request import Request
from splitsecond.protocol.sampling_params import SamplingParams, nearest_effort

TAKE_TEMPLATE_KWARGS = ("splitsecond", "llama-server", "vLLM", "SGLang")
# An older llama-server reads only its second name for the budget.
BUDGET_FIELDS = {"splitsecond": "reasoning_budget_tokens", "llama-server": "thinking_budget_tokens"}


def supported_options(
    request: Request, defaults: SamplingParams, served: ServedModel
) -> SamplingParams:
    """Refuse options that the server lacks, and drop those that it would ignore."""
    model = served.model
    options = _with_supported_reasoning(request.options.over(defaults), request, served)
    if request.cut_call_tokens and options.max_tokens:  # A remote server must start the call again.
        options = replace(options, max_tokens=options.max_tokens + request.cut_call_tokens)
    if model.software == "Ollama":
        if request.template_kwargs:
            raise RefusalError(f"{model.server} is Ollama, which takes no chat_template_kwargs.")
        if options.logit_bias:
            raise RefusalError(f"{model.server} is Ollama, which takes no logit_bias.")
        options = replace(
            options, top_k=None, min_p=None, repeat_penalty=None, reuse=None, ignore_eos=None
        )
    if chooses_prefill(model):
        return options
    if options.speculation:
        raise RefusalError(f"{model.server} cannot be told to speculate.")
    if options.prefill == "autoregressive" or options.prefill_chunk:
        raise RefusalError(f"{model.server} cannot be told how to read a prompt.")
    return replace(options, prefill=None, speculation=None)  # Every server prefills in batches.


def _with_supported_reasoning(
    options: SamplingParams, request: Request, served: ServedModel
) -> SamplingParams:
    software = served.model.software
    abilities = served.details.abilities
    # Without known abilities, the page has no switch to undo a choice made for another model.
    if request.raw is not None or (request.is_from_page and not abilities):
        abilities = Abilities()
    thinking = options.thinking
    effort = options.reasoning_effort
    takes_budget = software in BUDGET_FIELDS
    if abilities:
        thinking = thinking if abilities.has_thinking_switch else None
        effort = effort and nearest_effort(effort, abilities.efforts)
        takes_budget = takes_budget and abilities.reasons
    elif thinking and software not in TAKE_TEMPLATE_KWARGS:
        thinking = None  # OpenAI's format can only switch it off.
    return replace(
        options,
        thinking=thinking,
        reasoning_effort=None if thinking is False else effort,
        reasoning_budget=options.reasoning_budget if takes_budget else None,
    )
