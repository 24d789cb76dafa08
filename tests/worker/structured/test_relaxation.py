"""Tools whose schemas cannot be enforced in full, and replies that may not call."""

import json
from dataclasses import replace

import pytest

from harness.fakes.backend import ScriptedSampler
from harness.fakes.vocabulary import END
from splitsecond.child.sandbox import SandboxLimits
from splitsecond.protocol.request import MAX_TOOLS, Tool
from splitsecond.protocol.sampling_params import Constraint
from splitsecond.worker.structured import compiler, trial_compile
from tests.support.tools import FAMILIES
from tests.worker.formats import test_round_trips as trips
from tests.worker.output import test_tool_calls as calls
from tests.worker.templates import BARE_KEYS, CHANNELS, STYLES, TAGGED

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
WHOLES = {"type": "array", "items": WHOLE}
PAIR = {"type": "object", "properties": {"a": WHOLE, "b": WHOLE}}
NO_PATTERN = "^(?!x)"
JSON_STYLE = STYLES["name as key"]
# Each schema has a value that it allows, and one that what remains of it must still rule out.
KINDS = {
    "uniqueItems": (WHOLES | {"uniqueItems": True, "maxItems": 2}, [1, 2], [1, 2, 3]),
    "contains": (WHOLES | {"contains": {"const": 1}}, [1], ["a"]),
    "not": (WHOLE | {"not": {"const": 1}, "maximum": 5}, 2, 6),
    "if": (
        PAIR | {"if": {"required": ["a"]}, "then": {"properties": {"c": TEXT}}},
        {"b": 1, "c": "x", "a": 1},
        {"a": "x"},
    ),
    "dependentRequired": (PAIR | {"dependentRequired": {"a": ["b"]}}, {"b": 1, "a": 1}, {"c": 1}),
    "propertyNames": (PAIR | {"propertyNames": {"pattern": "^a"}}, {"a": 1}, {"a": "x"}),
    "oneOf": ({"oneOf": [WHOLE | {"maximum": 5}, WHOLE | {"minimum": 3}]}, 1, "x"),
    "look-ahead": (TEXT | {"pattern": NO_PATTERN, "maxLength": 2}, "ab", "abc"),
    "look-ahead in keys": (
        PAIR | {"patternProperties": {NO_PATTERN: WHOLE}, "additionalProperties": False},
        {"z": 1},
        {"a": "x"},
    ),
    "minProperties": (PAIR | {"minProperties": 2}, {"b": 1, "a": 1}, {"a": "x"}),
    "huge constant": (WHOLE | {"const": 2**60}, 2**60, "x"),
    "broken reference": (WHOLES | {"items": {"$ref": "#/gone"}}, ["a"], 1),
    "remote reference": ({"$ref": "other.json", "type": "integer"}, 1, "x"),
    "referred to": ({"$ref": "#/$defs/set"}, [1], ["x"]),
    "invalid value": (WHOLE | {"required": True, "anyOf": 5, "maximum": "9"}, 10, "x"),
    "invalid type": (PAIR | {"properties": {"a": {"type": "int"}, "b": "text"}}, {"b": 1}, 1),
}


def tools_with(schema, **root):
    shared = {"set": WHOLES | {"uniqueItems": True}} if "$defs/set" in str(schema) else {}
    keys = {"v": schema, "mode": {"enum": ["on"]}}
    return [Tool("read", "", {"properties": keys, "$defs": shared} | root)]


def comes_back(style, tools, arguments):
    worker = trips.shared_worker(style)
    trips.say(worker, trips.call("read", arguments))
    reply = worker.ask("Hi", tools=tuple(tools), thinking=False)
    return reply.finished.error or trips.read(reply.calls) == [("read", arguments)]


@pytest.mark.parametrize(
    "style",
    [JSON_STYLE, *(pytest.param(each, marks=pytest.mark.slow) for each in (TAGGED, BARE_KEYS))],
    ids=["json", "tagged", "bare"],
)
@pytest.mark.parametrize(("schema", "right", "wrong"), KINDS.values(), ids=KINDS)
def test_only_the_keyword_is_left_out(style, schema, right, wrong, monkeypatch):
    monkeypatch.setattr(compiler, "source_of", trial_compile.compile_over_bytes)
    tools = tools_with(schema)
    assert comes_back(style, tools, {"mode": "on", "v": right}) is True
    assert json.dumps(schema) in trips.shared_worker(style).prompt_texts[-1]
    assert not trips.admits(style, {"v": wrong}, tools)
    assert not trips.admits(style, {"v": right, "mode": "off"}, tools)
    strict = [replace(tool, is_strict=True) for tool in tools]
    assert "cannot be enforced" in comes_back(style, strict, {"v": right})


@pytest.mark.parametrize(
    ("root", "arguments"),
    [
        ({"type": "array"}, {"v": 1}),
        ({"properties": {"v": {"type": "text"}}}, {"v": "some words"}),
        ({"properties": {"v": {"const": "<tool_call>"}}}, {"v": "a"}),
        ({"required": [f"k{n}" for n in range(65)]}, {"v": 1}),
        ({"properties": [], "additionalProperties": False}, {"other": "a"}),
    ],
)
def test_the_parser_follows_what_is_enforced(root, arguments):
    assert comes_back(TAGGED, tools_with(WHOLE, **root), arguments) is True


def test_keys_come_in_any_order_beside_unknown_keywords_and_are_retold_so():
    tools = tools_with({"oneOf": [PAIR | {"x-order": 1}, TEXT]}, nullable=False)
    arguments = {"mode": "on", "v": {"b": 1, "a": 2}}
    assert trips.admits(JSON_STYLE, arguments, tools)
    worker = trips.shared_worker(CHANNELS)
    worker.ask("Hi", ("assistant", "", (), (trips.call("read", arguments),)), max_tokens=1)
    assert json.dumps(arguments) in worker.prompt_texts[-1]


@pytest.mark.slow
def test_a_tool_that_is_too_costly_keeps_its_types_and_spoils_no_other(monkeypatch):
    monkeypatch.setattr(trial_compile, "GRAMMAR_LIMITS", SandboxLimits(0.5, 1024))
    costly = {"type": "object", "patternProperties": {f"^{n}$": {} for n in range(270)}}
    [read], [other] = tools_with(costly), tools_with(WHOLE | {"maximum": 5})
    tools = [read, replace(other, name="other")]
    assert trips.admits(JSON_STYLE, {"v": {"7": 1}}, tools)
    assert not trips.admits(JSON_STYLE, {"v": 1}, tools)
    assert not trips.admits(JSON_STYLE, {"v": 6}, [replace(read, name="other"), other])


@pytest.mark.slow
def test_the_most_tools_can_be_called_and_are_compiled_once(monkeypatch):
    wide = {"properties": {f"k{n}": WHOLE for n in range(800)}}
    name = "mcp__" + "n" * 240
    tools = [Tool(f"{name}{n}", "", {"properties": {f"a{n}": TEXT}}) for n in range(MAX_TOOLS - 1)]
    grammars = trips.preprocessor_of(trips.shared_worker(TAGGED)).compiler
    call_format = grammars.call_format(is_parallel=True)
    for description in ("Monday", "Tuesday"):
        offered = [*tools, Tool("read", description, json.loads(json.dumps(wide)))]
        matcher = grammars.matcher_for(trips.CallGrammar(offered, call_format, True))
        written = [trips.call(f"{name}7", {"a7": "x"}), trips.call("read", {"k799": 1, "k0": 2})]
        for token in [*grammars.vocabulary.as_written(call_format.written(written)), END]:
            assert matcher.allowed()[token]
            matcher.take(token)
        monkeypatch.setattr(trial_compile, "Sandbox", None)


def prefer(worker, monkeypatch, text):
    """Make the model say the text for as long as it may, and then end with "!"."""
    wanted = [*worker.vocabulary.as_written(text), END]

    def pick(sampler, logits, allowed=None):
        written = logits.tokens[len(sampler.prompt) :]
        if wanted[: len(written)] != written:
            return END
        return wanted[len(written)] if allowed is None or allowed[wanted[len(written)]] else 33

    monkeypatch.setattr(ScriptedSampler, "pick", pick)


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_a_reply_that_may_not_call_has_the_same_prompt_and_no_call(family, monkeypatch):
    worker = calls.worker_of(family)
    prefer(worker, monkeypatch, family.written("add", calls.SUM))
    free = worker.ask("Hi", tools=calls.TOOLS)
    barred = worker.ask("Hi", tools=calls.TOOLS, may_call=False)
    assert (len(free.calls), barred.calls, barred.finished.finish) == (1, [], "stop")
    assert barred.reused_tokens == barred.prompt_tokens == free.prompt_tokens
    assert barred.text.endswith("!")
    assert not any(markup in barred.text for markup in ("<tool_call>", '"add"'))


@pytest.mark.parametrize("style", [TAGGED, CHANNELS], ids=["tagged", "channels"])
def test_a_reply_that_may_not_call_reasons_and_answers_as_usual(style, monkeypatch):
    worker = trips.worker_of(style)
    asked = {"tools": trips.TOOLS, "may_call": False}
    prefer(worker, monkeypatch, trips.written(worker, reasoning="Hm.", content="a <tool> to=b"))
    assert worker.ask("Hi", **asked).text.replace("\n", "").endswith("Hm.</think>a <tool> to=b")
    prefer(worker, monkeypatch, trips.written(worker, trips.call("read_all", {}), reasoning="Hm."))
    assert worker.ask("Hi", **asked).text.replace("\n", "").endswith("Hm.</think>!")


def test_a_reply_that_may_not_call_keeps_its_constraint():
    worker = calls.worker_of(FAMILIES["qwen"])
    digits = Constraint("regex", "[0-9]+")
    calls.says(worker, "12")
    assert worker.ask("Hi", tools=calls.TOOLS, may_call=False, constraint=digits).text == "12"
