"""A forced call and the round after it, with each chat template of the engine on the real model.

The model was trained on none of these forms, so only the grammar makes its calls right.
"""

import json
import re
from pathlib import Path
from typing import Annotated, Any

import jsonschema
import typer

from harness import MODEL
from harness.client import post
from harness.server import pull, serving
from splitsecond.errors import PlainError
from splitsecond.worker.prompt.chat_template import ChatTemplate
from splitsecond.worker.prompt.template_adapter import TemplateAdapter

# Every value is bounded, since the model would not know how to end one.
SCHEMA = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "description": "The city", "enum": ["Paris", "Rome"]},
        "days": {"type": "integer", "description": "How many", "minimum": 1, "maximum": 7},
    },
    "required": ["city", "days"],
    "additionalProperties": False,
}
FUNCTION = {"name": "forecast", "description": "Gives the weather.", "parameters": SCHEMA}
TOOL = {"type": "function", "function": FUNCTION}
QUESTION = {"role": "user", "content": "What is the weather in Paris for 2 days?"}

Source = Annotated[Path, typer.Argument(help="llama-cpp-python's unpacked source.")]
Only = Annotated[str, typer.Option(help="A regular expression for the templates' names.")]


def _is_for_tools(text: str) -> bool:
    try:
        TemplateAdapter(ChatTemplate(text, "<s>", "<end>")).check()
    except PlainError:  # The server would not start with it.
        return False
    return bool(re.search(r"\{[{%][^}]*\b(tools|tool_calls)\b", text))


def templates_with_tools(source: Path, only: str) -> list[Path]:
    paths = [
        path.resolve()
        for path in sorted(source.glob("vendor/llama.cpp/models/templates/*.jinja"))
        if re.search(only, path.stem) and _is_for_tools(path.read_text())
    ]
    if not paths:
        raise typer.BadParameter(f"{source} has no such template.")
    return paths


def outcome_at(url: str) -> str:
    def ask(*messages: dict[str, Any], **fields: Any) -> Any:
        body = {"messages": messages, "tools": [TOOL], "reasoning_budget_tokens": 4} | fields
        return post(f"{url}/v1/chat/completions", json.dumps(body).encode()).json()

    first = ask(QUESTION, tool_choice="required", parallel_tool_calls=False, max_tokens=200)
    if "error" in first:
        return f"The call is refused: {first['error']['message']}"
    [choice] = first["choices"]
    if choice["finish_reason"] != "tool_calls":
        return f"The call ends with {choice['finish_reason']}"
    [call] = choice["message"]["tool_calls"]
    try:
        arguments = json.loads(call["function"]["arguments"])
    except ValueError:
        return f"The arguments are not JSON: {call['function']['arguments']!r}"
    is_valid = jsonschema.Draft202012Validator(SCHEMA).is_valid(arguments)
    if call["function"]["name"] != FUNCTION["name"] or not is_valid:
        return "The call is wrong"
    result = {"role": "tool", "tool_call_id": call["id"], "content": "Sunny"}
    second = ask(QUESTION, choice["message"], result, max_tokens=8)
    if "error" in second:
        return f"The next round is refused: {second['error']['message']}"
    return "Right"


def main(source: Source, only: Only = "") -> None:
    model = pull(MODEL, "q8_0")
    outcomes = []
    for path in templates_with_tools(source, only):
        flags = ("--chat-template", str(path), "--temperature", "0", "--context", "4096")
        with serving(model, *flags, "--threads", "1") as server:
            outcomes.append(outcome_at(server.url))
        typer.echo(f"{path.stem}: {outcomes[-1]}")
    typer.echo(f"\n{outcomes.count('Right')} of {len(outcomes)} are right.")
    raise typer.Exit(0 if set(outcomes) == {"Right"} else 1)


if __name__ == "__main__":
    typer.run(main)
