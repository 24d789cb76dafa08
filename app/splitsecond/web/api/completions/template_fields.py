"""The fields of a chat request that control reasoning, or that the chat template reads."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from splitsecond.protocol.sampling_params import ReasoningEffort
from splitsecond.validation import quoted
from splitsecond.web.api.fields import CheckedSchema, OpenModel

BudgetTokens = Annotated[int, Field(ge=-1, lt=2**31)]  # A budget of -1 is none.

_SERVERS_VARIABLES = (
    *("messages", "tools", "add_generation_prompt", "bos_token", "eos_token"),
    *("raise_exception", "strftime_now"),
)


def _check_kwargs(kwargs: dict[str, Any]) -> dict[str, Any]:
    for name in _SERVERS_VARIABLES:
        if name in kwargs:
            raise ValueError(f"the server gives the template {name}, so it cannot be set")
    switch = kwargs.get("enable_thinking", False)
    if not isinstance(switch, bool):
        raise ValueError(f"enable_thinking must be true or false, not {quoted(switch)}")
    return kwargs


class TemplateFields(OpenModel):
    chat_template_kwargs: Annotated[CheckedSchema, AfterValidator(_check_kwargs)] = Field(
        default_factory=dict
    )
    reasoning_effort: Literal["none", ReasoningEffort] | None = None
    reasoning_budget_tokens: BudgetTokens | None = None
    thinking_budget_tokens: BudgetTokens = -1  # This is llama-server's older name.
    reasoning_format: Literal["auto", "deepseek", "deepseek-legacy", "none"] = "auto"

    @property
    def template_kwargs(self) -> dict[str, Any]:
        kwargs = dict(self.chat_template_kwargs)
        if self.reasoning_effort:
            kwargs.pop("reasoning_effort", None)
        return kwargs

    def reasoning_params(self, default_thinking: bool | None) -> dict[str, object]:
        """Return `SamplingParams` fields. As in llama-server, `enable_thinking` beats an effort."""
        effort = self.reasoning_effort
        thinking = default_thinking if effort is None else effort != "none"
        budget = self.reasoning_budget_tokens
        if budget is None:
            budget = self.thinking_budget_tokens
        return {
            "thinking": self.chat_template_kwargs.get("enable_thinking", thinking),
            "reasoning_effort": None if effort == "none" else effort,
            "reasoning_budget": None if budget == -1 else budget,
        }
