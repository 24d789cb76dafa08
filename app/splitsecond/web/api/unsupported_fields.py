"""The unknown fields of a request that are refused, since they would change the reply.

They are other servers' fields that this one lacks, and misspellings of its own. A field that only
tunes another, as `mirostat_tau` does, is passed over.
"""

import re
from collections.abc import Mapping
from functools import cache
from typing import ClassVar, NoReturn, Self

import orjson
from pydantic import BaseModel, ValidationError, model_validator

from splitsecond.web.api.fields import OpenModel

# This maps a field to its values that ask for nothing.
OffValues = Mapping[str, tuple[object, ...]]

_MIN_TYPO_LENGTH = 6  # A shorter name is often one letter from another word, as seed and speed are.
_MAX_TYPO_LENGTH = 40


def _off_when(names: str, *values: object) -> dict[str, tuple[object, ...]]:
    return dict.fromkeys(names.split(), values)


REQUEST_FIELDS: OffValues = {
    # These are OpenAI's. Some belong to only one of the two endpoints.
    **_off_when("audio moderation web_search_options messages prompt system"),
    **_off_when("functions tools", []),
    **_off_when("function_call tool_choice", "none", "auto"),
    **_off_when("modalities", ["text"]),
    **_off_when("best_of", 1),
    **_off_when("echo continue_final_message", False),
    **_off_when("suffix", ""),
    **_off_when("top_logprobs", 0),
    **_off_when("max_output_tokens reasoning_effort"),
    **_off_when("reasoning chat_template_kwargs", {}),
    # These are llama-server's.
    **_off_when("mirostat dynatemp_range dry_multiplier xtc_probability n_indent n_probs", 0),
    **_off_when("top_n_sigma t_max_predict_ms", 0, -1),
    **_off_when("adaptive_target n_predict reasoning_budget_tokens thinking_budget_tokens", -1),
    **_off_when("typical_p tfs_z n_cmpl", 1),
    **_off_when("repeat_last_n", 64),
    **_off_when("min_keep", 0, 1),
    **_off_when("samplers"),
    **_off_when("lora grammar_triggers stop_sequences", []),
    **_off_when("grammar_lazy post_sampling_probs", False),
    **_off_when("reasoning_budget_message", ""),
    # These are vLLM's and SGLang's.
    **_off_when("guided_json guided_regex guided_choice guided_grammar structural_tag ebnf"),
    **_off_when("structured_outputs mm_processor_kwargs", {}),
    **_off_when("stop_token_ids bad_words logits_processors documents", []),
    **_off_when("use_beam_search include_stop_str_in_output no_stop_trim", False),
    **_off_when("skip_special_tokens include_reasoning", True),
    **_off_when("allowed_token_ids truncate_prompt_tokens prompt_logprobs prompt_embeds"),
    **_off_when("chat_template add_special_tokens lora_path thinking_token_budget"),
    # These are Ollama's, and those of hosted services.
    **_off_when("options", {}),
    **_off_when("format template", ""),
    **_off_when("images", []),
    **_off_when("raw", False),
    **_off_when("num_predict", -1),
    **_off_when("top_a", 0),
    **_off_when("think thinking enable_thinking max_new_tokens"),
}
MESSAGE_FIELDS: OffValues = {
    **_off_when("audio function_call"),
    **_off_when("images", []),
    **_off_when("prefix partial", False),  # These ask for the message to be continued.
}


class CheckedModel(OpenModel):
    """A part of a body that passes over only what cannot change the reply."""

    unsupported: ClassVar[OffValues] = {}
    refuses_misspellings: ClassVar[bool] = True

    @model_validator(mode="after")
    def _check_unknown_fields(self) -> Self:
        for name, value in (self.model_extra or {}).items():
            off_values = self.unsupported.get(name)
            if off_values is None:
                meant = self.refuses_misspellings and _field_meant_by(name, type(self))
                if meant and meant not in self.model_fields_set:
                    _refuse(name, f"it is not a known field, but {meant} is")
            elif value not in off_values:
                off = orjson.dumps(off_values[0]).decode() if off_values else "null"
                _refuse(name, f"it is not supported, other than as {off}")
        return self


def _refuse(name: str, reason: str) -> NoReturn:
    """Raise an error whose place is the field. A `ValueError`'s would be the part around it."""
    context = {"error": ValueError(reason)}
    raise ValidationError.from_exception_data(
        name, [{"type": "value_error", "loc": (name,), "input": None, "ctx": context}]
    )


def _field_meant_by(name: str, part: type[BaseModel]) -> str | None:
    if len(name) > _MAX_TYPO_LENGTH:
        return None
    fields = _fields_by_spelling(part)
    return next((fields[spelling] for spelling in _spellings(name) if spelling in fields), None)


@cache
def _fields_by_spelling(part: type[BaseModel]) -> dict[str, str]:
    names = [field.alias or name for name, field in part.model_fields.items()]
    return {spelling: name for name in names for spelling in _spellings(name)}


def _spellings(name: str) -> list[str]:
    """Return a name's letters, also with each left out. Names that are one slip apart share one."""
    letters = re.sub("[-_]", "", name.lower())
    if len(letters) < _MIN_TYPO_LENGTH:
        return [letters]
    return [letters, *(letters[:n] + letters[n + 1 :] for n in range(len(letters)))]
