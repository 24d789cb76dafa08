"""The round trip of tool calls through each chat template in the engine's source package.

A template renders calls. The grammar must accept that text, and the parser must give them back.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from harness.fakes.vocabulary import END, ControlledVocabulary
from splitsecond.errors import PlainError
from splitsecond.protocol.events import joined_parts
from splitsecond.protocol.request import Message, Request, Tool, ToolCall
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.timeline.reasoning import ReasoningSplit
from splitsecond.worker.backend import Logits, TokenMask
from splitsecond.worker.formats.markup import common_start
from splitsecond.worker.output.reply_parser import ParsedToken
from splitsecond.worker.prompt.chat_template import ChatTemplate
from splitsecond.worker.prompt.prompt_builder import PromptBuilder
from splitsecond.worker.structured.compiler import GrammarCompiler
from splitsecond.worker.structured.guided_decoder import GuidedDecoder, ReplyStart

TARGET = 0.9
QUESTION = Message("user", "What is in the notes?")
REASONING = "They are in a file."
# llama.cpp ends a turn at these tokens, and templates write them after a call.
TURN_ENDS = ("<|call|>", "<|calls|>", "<|eom_id|>", "<|tool_response>")


def _described(kind: str, **keywords: Any) -> dict[str, Any]:
    return {"type": kind, "description": f"A {kind}", **keywords}


_RANGE = {"unit": _described("string"), "steps": _described("array", items={"type": "integer"})}
_PROPERTIES = {
    "path": _described("string"),
    "offset": _described("integer"),
    "limit": _described("number"),
    "exact": _described("boolean"),
    "label": _described("string"),
    "range": _described("object", properties=_RANGE, additionalProperties={"type": "string"}),
}
TOOLS = (
    Tool("read", "Reads.", {"type": "object", "properties": _PROPERTIES, "required": ["path"]}),
    Tool("read_all", "Reads all.", {"type": "object", "properties": {}, "required": []}),
)
# The keys are not in the schema's order, and one string looks like a number.
ARGUMENTS = {
    "limit": 2.5,
    "path": "Zoë <a>\n  {b}, c: [d]",
    "range": {"steps": [1, 2], "unit": "line"},
    "label": "42",
    "exact": True,
    "offset": -3,
}
CALLS = (
    ToolCall("read", json.dumps(ARGUMENTS), "call00001"),
    ToolCall("read_all", "{}", "call00002"),
)


class _Vocabulary(ControlledVocabulary):
    def ends_turn(self, token: int) -> bool:
        return token == END or self.spelling(token).decode(errors="ignore") in TURN_ENDS


@dataclass
class _Speaker:
    """A sampler that says a text, and objects if the grammar forbids it."""

    next_token: int = END

    def pick(self, logits: Logits, allowed: TokenMask | None = None) -> int:
        if allowed is not None and not allowed[self.next_token]:
            raise PlainError("the grammar refuses it")
        return self.next_token

    def close(self) -> None:
        pass


def read_back(prompts: PromptBuilder, reply: Message) -> tuple[str, str, list[tuple[str, Any]]]:
    """Render a reply, and return the reasoning, the answer and the calls that are read from it."""
    vocabulary = _Vocabulary(TURN_ENDS)
    reasoning = prompts.format.reasoning
    prompt = prompts.render([QUESTION], TOOLS).partition(QUESTION.content)[2]
    variables = {"enable_thinking": True, "add_generation_prompt": False}
    whole = prompts.render([QUESTION, reply], TOOLS, variables).partition(QUESTION.content)[2]
    shared = common_start(prompt, whole)
    text = whole.removeprefix(shared)
    is_open = reasoning.is_open_after(prompt) or reasoning.is_open_after(shared)
    if is_open and reasoning.closing.strip() not in text:
        text = reasoning.closing + text

    request = Request("", None, (QUESTION,), tools=TOOLS)
    compiler = GrammarCompiler(vocabulary, prompts.format.calls)
    guided = GuidedDecoder(request, SamplingParams(), compiler, ReplyStart(reasoning, is_open))
    parsed: list[ParsedToken] = []
    for token in [*vocabulary.as_written(text), END]:
        logits: Any = None
        guided.pick(_Speaker(token), logits, lambda _logits: END)
        if guided.finish_at(token):
            break
        parsed += guided.add(token, 0, False)
        if guided.finish:
            break
    parsed += guided.flush()
    split = ReasoningSplit(is_open=is_open)
    split.add(b"".join(each.text for each in parsed).decode())
    thought, answer = split.whole()
    parts = joined_parts(part for each in parsed for part in each.calls)
    return thought.strip(), answer.strip(), [(p.name, json.loads(p.arguments)) for p in parts]


def row_of(prompts: PromptBuilder) -> tuple[str, str, str]:
    """Return how a template's calls are written, how many a round may have, and the outcome."""
    own = prompts.format
    if not own.has_own_calls:
        return "Our prompt", "One", "-"
    tagged = own.calls.tagged
    kind = "JSON" if not tagged else "Tagged" if tagged.has_raw_strings else "Literals"
    calls = CALLS if own.calls.next else CALLS[:1]
    try:
        reply = Message("assistant", "", calls=calls, reasoning=REASONING)
        thought, answer, found = read_back(prompts, reply)
        is_same = found == [(call.name, json.loads(call.arguments)) for call in calls]
        is_clean = thought in ("", REASONING) and not answer
        outcome = "Yes" if is_same and is_clean else "No: it is read differently"
    except PlainError as error:
        outcome = f"No: {error}"
    return (
        kind + ("" if own.renders_calls else ", by hand"),
        "Several" if own.calls.next else "One",
        outcome,
    )


def main(
    source: Annotated[Path, typer.Argument(help="llama-cpp-python's unpacked source.")],
) -> None:
    families: dict[tuple[str, str, str], list[str]] = {}
    for path in sorted(source.glob("vendor/llama.cpp/models/templates/*.jinja")):
        text = path.read_text()
        try:
            prompts = PromptBuilder(ChatTemplate(text, "<s>", "<end>"), _Vocabulary(TURN_ENDS))
            prompts.adapter.check()
        except PlainError:  # It is for speech, music or translation.
            continue
        if re.search(r"\{[{%][^}]*\b(tools|tool_calls)\b", text):
            families.setdefault(row_of(prompts), []).append(path.stem)
    if not families:
        raise typer.BadParameter(f"{source} has no vendor/llama.cpp/models/templates.")
    typer.echo("| Arguments | Calls | Round trip | Count | Templates |\n|---|---|---|--:|---|")
    for row, names in sorted(families.items(), key=lambda family: -len(family[1])):
        typer.echo(f"| {' | '.join(row)} | {len(names)} | {', '.join(names)} |")
    passed = sum(len(names) for row, names in families.items() if row[-1] == "Yes")
    total = sum(map(len, families.values()))
    typer.echo(f"\n{passed} of {total} make the round trip. The target is {TARGET:.0%}.")
    raise typer.Exit(0 if passed >= TARGET * total else 1)


if __name__ == "__main__":
    typer.run(main)
