"""Our prompts against llama-server's, for the same bodies, with each of the engine's templates."""

import difflib
import json
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from benchmarks.forced_calls import QUESTION, TOOL, Only, Source, templates_with_tools
from benchmarks.peer import PeerSetup
from harness.client import post
from harness.server import serving
from harness.speaking_model import write_speaking_model

SYSTEM = {"role": "system", "content": "Be brief."}
ANSWER = {"role": "assistant", "content": "It is sunny."}
REASONING = {"reasoning_content": "I need the forecast."}
FOLLOW_UP = {"role": "user", "content": "And in Rome?"}
CONTINUED = {"continue_final_message": True, "add_generation_prompt": False}


def _round(*cities: str) -> list[dict[str, Any]]:
    """Return a reply with reasoning and a call for each city, and then the results."""
    calls, results = [], []
    for number, city in enumerate(cities):
        call_id = f"call0000{number}"
        function = {"name": "forecast", "arguments": json.dumps({"city": city, "days": 2})}
        calls.append({"id": call_id, "type": "function", "function": function})
        results.append({"role": "tool", "tool_call_id": call_id, "content": f"Sun in {city}"})
    return [{"role": "assistant", "content": "", "tool_calls": calls} | REASONING, *results]


BODIES: dict[str, dict[str, Any]] = {
    "plain": {"messages": [QUESTION]},
    "system prompt": {"messages": [SYSTEM, QUESTION]},
    "earlier reasoning": {"messages": [QUESTION, ANSWER | REASONING, FOLLOW_UP]},
    "tools": {"messages": [SYSTEM, QUESTION], "tools": [TOOL]},
    "one call": {"messages": [QUESTION, *_round("Paris")], "tools": [TOOL]},
    "two calls": {"messages": [QUESTION, *_round("Paris", "Rome")], "tools": [TOOL]},
    "earlier call": {"messages": [QUESTION, *_round("Paris"), ANSWER, FOLLOW_UP], "tools": [TOOL]},
    "thinking off": {"messages": [QUESTION], "chat_template_kwargs": {"enable_thinking": False}},
    "effort": {"messages": [QUESTION], "reasoning_effort": "low"},
    "effort as a kwarg": {
        "messages": [QUESTION],
        "chat_template_kwargs": {"reasoning_effort": "high"},
    },
    "other kwargs": {
        "messages": [QUESTION, ANSWER | REASONING, FOLLOW_UP],
        "chat_template_kwargs": {"clear_thinking": False, "model_identity": "You are Ada."},
    },
    "continued": {"messages": [QUESTION, ANSWER], **CONTINUED},
    "continued after reasoning": {"messages": [QUESTION, ANSWER | REASONING], **CONTINUED},
}


def prompts_at(url: str) -> dict[str, str | None]:
    """Return the prompt for each body, or None where the server refuses it."""
    return {
        name: post(f"{url}/apply-template", json.dumps(body).encode()).json().get("prompt")
        for name, body in BODIES.items()
    }


def verdict(ours: str | None, theirs: str | None) -> str:
    if ours is None:
        return "We refuse"
    if theirs is None:
        return "Only it refuses"
    return "Same" if ours == theirs else "Different"


def differences(ours: str, theirs: str) -> Iterator[str]:
    """Yield each run of words or tags that differs."""
    left, right = (re.findall(r"<[^<>\s]*>|\w+|\W", prompt) for prompt in (ours, theirs))
    matcher = difflib.SequenceMatcher(None, left, right, autojunk=False)
    for kind, start, end, its_start, its_end in matcher.get_opcodes():
        if kind != "equal":
            before = "".join(left[:start])[-30:]
            own, other = "".join(left[start:end]), "".join(right[its_start:its_end])
            yield f"After {before!r}, we have {own!r} and it has {other!r}"


def main(
    source: Source,
    llama_server: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    only: Only = "",
) -> None:
    verdicts: dict[str, list[str]] = defaultdict(list)
    for path in templates_with_tools(source, only):
        with tempfile.TemporaryDirectory() as folder:
            model = write_speaking_model(Path(folder, "model.gguf"), "Hi", path.read_text())
            with serving(model, "--context", "8192", "--threads", "1") as server:
                ours = prompts_at(server.url)
            try:
                with PeerSetup(llama_server, model, pairs=0).theirs() as (url, _):
                    theirs = prompts_at(url)
            except TimeoutError:  # It exits if it cannot read the template.
                theirs = dict.fromkeys(BODIES)
        for name in BODIES:
            verdicts[name].append(outcome := verdict(ours[name], theirs[name]))
            if outcome != "Same":
                typer.echo(f"{path.stem}, {name}: {outcome}")
            if outcome == "Different":
                for line in differences(ours[name] or "", theirs[name] or ""):
                    typer.echo(f"    {line}")
    columns = ("Same", "Different", "Only it refuses", "We refuse")
    typer.echo(f"\n| Body | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name, outcomes in verdicts.items():
        typer.echo(f"| {name} | {' | '.join(str(outcomes.count(each)) for each in columns)} |")


if __name__ == "__main__":
    typer.run(main)
