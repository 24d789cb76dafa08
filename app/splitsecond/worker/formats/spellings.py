"""Other spellings of a call's markup, which models write though their templates never do."""

import re
from dataclasses import replace
from itertools import product

from splitsecond.worker.formats.call_format import CallFormat
from splitsecond.worker.formats.markup import ID, NAME

# Mistral's models leave the id for the server to add.
_CALL_ID = re.compile(rf', "id": "{ID}"|\[CALL_ID\]{ID}')

_QWEN_OPENER = "<tool_call>\n"  # Qwen3-Coder sometimes leaves this out.

_LLAMA = f'{{"name": "{NAME}", "parameters": '
_LLAMA_STARTS = (
    '<|python_tag|>{"name": ',
    '<|python_tag|>{"type": "function", "name": ',
    '{"type": "function", "name": ',
    '{"name":',
    '{\n  "name": ',
    '{\n    "name": ',
)

# gpt-oss names the tool before or after its channel, and may leave out the type of the content.
_HARMONY = f" to=functions.{NAME}"
_HARMONY_HEADS = tuple(
    f"{start}{content_type}<|message|>"
    for channel, content_type in product(
        ("<|channel|>commentary", "<|channel|>analysis"),
        (" <|constrain|> json", " <|constrain|>json", " json", " code", ""),
    )
    for start in (_HARMONY + channel, channel + _HARMONY)
)


def with_other_spellings(derived: CallFormat) -> CallFormat:
    [first] = derived.first
    if first == _LLAMA:
        others = (_LLAMA.replace('{"name": ', start) for start in _LLAMA_STARTS)
        return replace(derived, first=(first, *others))
    if first.startswith(f"{_HARMONY}<|channel|>"):
        between = (text.partition(_HARMONY)[0] for text in derived.next)
        later = (start + head for start in between for head in _HARMONY_HEADS)
        return replace(derived, first=(first, *_HARMONY_HEADS), next=(*derived.next, *later))
    if first.startswith(f"{_QWEN_OPENER}<function="):
        return replace(derived, first=(first, first.removeprefix(_QWEN_OPENER)))
    return replace(
        derived,
        first=_with_and_without_id(derived.first),
        next=_with_and_without_id(derived.next),
        last=_with_and_without_id(derived.last),
    )


def _with_and_without_id(spellings: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*spellings, *(_CALL_ID.sub("", text) for text in spellings))))
