"""Benchmarks of structured output, tools, pictures and logprobs, on the real models."""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, cycle
from pathlib import Path
from typing import Any

import jsonschema
import orjson

from benchmarks.bench import Bench
from benchmarks.inference import REPLY, STORY
from benchmarks.results import Result, interleave, rate_ratio
from harness.client import chatting, post
from harness.pictures import VISION_MODEL, circle_png
from harness.schemas import SCHEMAS, Schema, object_of
from harness.server import COMMAND, pull, serving

SAMPLED_RUNS, MAX_TOKENS = 200, 256
TOOL_PROMPT_TOKENS = 700
RULE = "Check each sum twice before you answer. "
QUESTIONS = (
    "What is 1234 * 5678?",
    "Use the calculator: what is 17% of 2,340?",
    "What time is it?",
    "What is today's date? Use a tool.",
)
STORY_SCHEMA = object_of(
    title={"type": "string", "maxLength": 40},
    scenes={
        "type": "array",
        "minItems": 20,
        "items": object_of(day={"type": "integer"}, text={"type": "string"}),
    },
)


def validity(bench: Bench) -> Iterator[Result]:
    """Sample under each schema in turn, once as an answer and once as a required tool call."""
    cases = cycle((schema, is_call) for schema in SCHEMAS.values() for is_call in (False, True))
    finished = valid = 0
    for seed, (schema, is_call) in zip(range(SAMPLED_RUNS), cases, strict=False):
        text = _sampled(bench.server.url, schema, seed, is_call=is_call)
        if text is None:
            continue
        finished += 1
        if _is_valid(text, schema):
            valid += 1
    detail = f"of {SAMPLED_RUNS}, within {MAX_TOKENS} tokens"
    yield Result("Sampled runs that finish", "%", "≥", 90, [100 * finished / SAMPLED_RUNS], detail)
    yield Result("Those that are valid", "%", "≥", 100, [100 * valid / finished], f"of {finished}")


def _sampled(url: str, schema: Schema, seed: int, *, is_call: bool) -> str | None:
    """Return the generated JSON, or None if it reached the token limit."""
    tool = {"type": "function", "function": {"name": "record", "parameters": schema}}
    asked = {
        "messages": [{"role": "user", "content": "Make up a record, in JSON."}],
        "seed": seed,
        "temperature": 0.8,
        "max_tokens": MAX_TOKENS,
        **({"tools": [tool], "tool_choice": "required"} if is_call else {"json_schema": schema}),
    }
    answer = post(f"{url}/v1/chat/completions", orjson.dumps(asked)).raise_for_status()
    [choice] = answer.json()["choices"]
    if choice["finish_reason"] == "length":
        return None
    message = choice["message"]
    return str(message["tool_calls"][0]["function"]["arguments"] if is_call else message["content"])


def _is_valid(text: str, schema: Schema) -> bool:
    draft = jsonschema.Draft202012Validator
    try:
        return draft(schema, format_checker=draft.FORMAT_CHECKER).is_valid(orjson.loads(text))
    except orjson.JSONDecodeError:
        return False


def schema_rate(bench: Bench) -> Iterator[Result]:
    constraint = {"kind": "json_schema", "source": orjson.dumps(STORY_SCHEMA).decode()}
    arms: dict[str, Callable[[], float]] = {
        "schema": partial(_rate, bench.server.url, constraint=constraint),
        "free": partial(_rate, bench.server.url),
        "logprobs": partial(_rate, bench.server.url, alternatives=5),
    }
    samples = interleave(arms, bench.rounds)
    yield rate_ratio("Rate under a schema, against free text", 0.9, samples, "schema", "free")
    yield rate_ratio("Rate with five alternatives a token", 0.9, samples, "logprobs", "free")


def _rate(url: str, **options: object) -> float:
    with chatting(url) as chat:
        return float(chat.ask(STORY, **REPLY, **options)["metrics"]["tokens_per_second"])


def tool_rounds(bench: Bench) -> Iterator[Result]:
    def rounds(rules: int) -> list[dict[str, Any]]:
        post(f"{bench.server.url}/parts/cache", b"").raise_for_status()
        with chatting(bench.server.url) as chat:
            setup = {"tools": ["calculator"], "must_call": True, "system": RULE * rules}
            chat.change(action="configure", **setup)
            trace = chat.ask(QUESTIONS[0], temperature=0, max_tokens=48)
        return [round_["metrics"] for round_ in trace["rounds"][:2]]

    few, more = (rounds(rules)[0]["prompt_tokens"] for rules in (1, 2))
    rules = 1 + round((TOOL_PROMPT_TOKENS - few) / (more - few))
    pairs = interleave({"loop": partial(rounds, rules)}, bench.rounds)["loop"]
    yield _second_ttft("TTFT of round 2 of a tool loop, against round 1", pairs)


def unprompted(bench: Bench) -> Iterator[Result]:
    called = 0
    for seed, question in zip(range(100), cycle(QUESTIONS), strict=False):
        with chatting(bench.server.url) as chat:
            chat.change(action="configure", tools=["calculator", "clock"])
            trace = chat.ask(question, seed=seed, max_tokens=64)
        if trace["rounds"][0]["metrics"]["finish"] == "tool_calls":
            called += 1
    yield Result("Calls that the model makes unprompted", "%", "≥", 0, [called], "of 100")


def pictures(bench: Bench) -> Iterator[Result]:
    with serving(pull(VISION_MODEL, "q8_0")) as server:
        shades = count(100)  # Each picture differs, so that none is in the cache.

        def two_questions() -> list[dict[str, Any]]:
            with chatting(server.url) as chat:
                picture = chat.attachment("a.png", circle_png(f"rgb({next(shades) % 256},0,0)"))
                asked = {"message": "What colour is the circle?", "options": {"max_tokens": 16}}
                chat.request(action="send", attachments=[picture], **asked)
                traces = chat.finish(), chat.ask("And the background?", max_tokens=1)
            return [trace["metrics"] for trace in traces]

        pairs = interleave({"chat": two_questions}, max(3, bench.rounds // 3))["chat"]
    yield _second_ttft("TTFT of a follow-up about a picture, against the first", pairs)


def _second_ttft(measure: str, pairs: list[list[dict[str, Any]]]) -> Result:
    ratios = [second["ttft_ms"] / first["ttft_ms"] for first, second in pairs]
    detail = "; ".join(
        f"{statistics.median(one['ttft_ms'] for one in side):,.0f} ms "
        f"for {side[0]['computed_tokens']} tokens"
        for side in zip(*pairs, strict=True)
    )
    return Result(measure, "×", "≤", 0.2, ratios, detail)


def scoring(bench: Bench) -> Iterator[Result]:
    def beside_a_score(text: Path) -> float:
        command = [COMMAND, "score", str(text), "--model", str(bench.model)]
        with (
            tempfile.TemporaryFile() as output,
            subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL) as score,
        ):
            while output.tell() < 1000 and score.poll() is None:
                time.sleep(0.1)
            time.sleep(1.5)  # The worker needs this long to notice the other busy process.
            try:
                return _rate(bench.server.url)
            finally:
                score.terminate()

    with tempfile.TemporaryDirectory() as folder:
        text = Path(folder, "long.txt")
        text.write_text(RULE * 10_000)
        arms: dict[str, Callable[[], float]] = {
            "beside": partial(beside_a_score, text),
            "alone": partial(_rate, bench.server.url),
        }
        samples = interleave(arms, max(3, bench.rounds // 2), rest_s=2)
    yield rate_ratio("Rate while a file is scored", 0.9, samples, "beside", "alone")
