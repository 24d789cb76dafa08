"""A template writes calls, the real worker is made to say that text, and the calls come back."""

import json
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.fakes.vocabulary import END, ControlledVocabulary
from splitsecond.child.wire import Submit
from splitsecond.protocol.request import Message, Tool, ToolCall
from splitsecond.timeline.round import Round
from splitsecond.worker.formats.call_parser import ToolCallParser
from splitsecond.worker.output.detokenizer import TextDelta, joined
from splitsecond.worker.structured.grammars import CallGrammar
from tests.support.workers import ScriptedWorker
from tests.worker.templates import BARE_KEYS, CHANNELS, STYLES, TAGGED, Style, chat_template

pytestmark = pytest.mark.slow

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
SPAN = {"type": "object", "properties": {"from": WHOLE, "to": WHOLE}, "required": ["to"]}
READ = Tool(
    "read",
    "Reads.",
    {
        "type": "object",
        "properties": {
            "path": TEXT,
            "offset": WHOLE | {"maximum": 99},
            "limit": {"type": "number"},
            "exact": {"type": "boolean"},
            "mode": {"enum": ["fast", "slow"]},
            "code": {"type": "string", "pattern": "^[a-z]/[0-9]+$", "maxLength": 4},
            "note": {"anyOf": [TEXT, {"type": "null"}]},
            "spans": {"type": "array", "items": {"$ref": "#/$defs/span"}, "maxItems": 2},
            "extra": {"type": "object"},
        },
        "required": ["path"],
        "$defs": {"span": SPAN},
    },
)
TOOLS = (READ, Tool("read_all", "Reads all.", {}))
ARGUMENTS = {
    "exact": False,
    "extra": {"a": [None, "x", {"b": True}]},
    "limit": 2.5,
    "mode": "slow",
    "note": None,
    "offset": -3,
    "path": ' 12\n"Zoë" <b>, {c: [d]} \\ ',
    "spans": [{"to": 2}, {"to": 4, "from": 3}],
}


@pytest.fixture(params=STYLES.values(), ids=STYLES)
def style(request):
    return request.param


def worker_of(style):
    vocabulary = ControlledVocabulary(style.controls)
    return ScriptedWorker(6000, template=style.source, vocabulary=vocabulary, chunk=2048)


shared_worker = cache(worker_of)


def preprocessor_of(worker):
    return worker.parts.input_processor.preprocessor


def call(name, arguments, number=0):
    return ToolCall(name, json.dumps(arguments), f"call0000{number}")


def written(worker, *calls, reasoning="", content=""):
    """Return what the template makes of a reply, from where its generation prompt ends."""
    prompts, user = preprocessor_of(worker).prompts, Message("user", "Hi")
    reply = Message("assistant", content, calls=calls, reasoning=reasoning)
    whole = prompts.adapter.render([user, reply], TOOLS, {"add_generation_prompt": False})
    text = whole.partition("Hi<end>assistant:")[2].removesuffix("<end>")
    return text.removeprefix("<think>\n")


def say(worker, *calls, **texts):
    worker.script.reply = worker.vocabulary.as_written(written(worker, *calls, **texts))


def read(calls):
    return [(each.name, json.loads(each.arguments)) for each in calls]


def admits(style, arguments, tools=TOOLS):
    worker = shared_worker(style)
    compiler = preprocessor_of(worker).compiler
    matcher = compiler.matcher_for(
        CallGrammar(tools, compiler.call_format(is_parallel=True), False)
    )
    tokens = worker.vocabulary.as_written(written(worker, call("read", arguments)).lstrip("\n"))
    return all(map(matcher.take, [*tokens, END]))


@pytest.mark.parametrize("must_call", [(), ("read", "read_all")])
def test_calls_come_back_typed_and_the_next_round_reuses_them(style, must_call):
    worker = worker_of(style)
    calls = (call("read", ARGUMENTS), call("read_all", {}, 1), call("read", {"path": "7"}, 2))
    calls = calls[:1] if style is CHANNELS else calls
    text = written(worker, *calls)
    # A forced call starts at its markup.
    worker.script.reply = worker.vocabulary.as_written(text.lstrip("\n") if must_call else text)
    first = worker.ask("Hi", tools=TOOLS, must_call=must_call, thinking=False)
    assert (read(first.calls), first.finished.finish) == (read(calls), "tool_calls")
    assert (first.text.strip(), first.tokens) == ("", len(worker.script.reply))
    if style is not TAGGED and not must_call:
        worker.script.reply = b""
        second = worker.ask(
            "Hi", ("assistant", "", (), calls), ("tool", "3"), tools=TOOLS, thinking=False
        )
        assert second.reused_tokens >= first.prompt_tokens + first.tokens - 1


def test_text_and_reasoning_may_come_first(style):
    worker = worker_of(style)
    say(worker, call("read_all", {}), reasoning="Hm.", content="" if style is CHANNELS else "So.")
    round_ = worker.ask("Hi", tools=TOOLS)
    text = round_.text.replace("\n", "").removeprefix("<think>")
    reasons = style in (TAGGED, CHANNELS, BARE_KEYS)
    assert text == "Hm.</think>" * reasons + "So." * (style is not CHANNELS)
    assert read(round_.calls) == [("read_all", {})]


@pytest.mark.parametrize(
    "wrong",
    [
        {"offset": 1},
        {"path": "a", "offset": 100},
        {"path": "a", "offset": "one"},
        {"path": "a", "mode": "other"},
        {"path": "a", "code": "a/123"},
        {"path": "a", "code": "1/1"},
        {"path": "a", "unknown": 1},
        {"path": "a", "spans": [{"from": 1}]},
        {"path": "a", "spans": [{"to": 1}] * 3},
    ],
    ids=str,
)
def test_the_grammar_refuses_what_the_schema_does(style, wrong):
    assert admits(style, {"path": "a"})
    assert not admits(style, wrong)


@pytest.mark.parametrize("style", [TAGGED, BARE_KEYS], ids=["raw", "quoted"])
def test_a_string_without_escapes_keeps_to_its_schema_and_ends_at_its_first_closing(style):
    assert admits(style, {"path": "a", "code": "a/12"})
    tools = [Tool("read", "", {"properties": {"path": TEXT | {"minLength": 2, "maxLength": 5000}}})]
    assert admits(style, {"path": "<a" * 2500}, tools)
    for wrong in ("", "a", "a" * 5002, "</parameter><|q|>abc", "abc</parameter><|q|>abc"):
        assert not admits(style, {"path": wrong}, tools)


def test_no_key_can_be_written_twice():
    worker = shared_worker(TAGGED)
    compiler = preprocessor_of(worker).compiler
    matcher = compiler.matcher_for(CallGrammar(TOOLS, compiler.call_format(is_parallel=True), True))
    assert matcher.take_text("<tool_call>\n<function=read>\n<parameter=path>\na\n</parameter>\n")
    assert not matcher.take_text("<parameter=path>")
    assert matcher.take_text("<parameter=offset>")


def test_a_tool_may_have_many_keys_or_open_ones(style):
    many = {f"k{n}": WHOLE for n in range(70)}
    tool = Tool("read", "", {"properties": many, "required": ["k69"], "additionalProperties": TEXT})
    assert admits(style, {"k68": 1, "k69": 2, "other": "x", "k0": 3}, [tool])
    assert not admits(style, {"k69": 2, "k1": "x"}, [tool])


values = st.text("ab é\n,:{]<'\"\\", max_size=6)


@settings(max_examples=40)
@given(st.sampled_from(list(STYLES.values())), values, values, st.integers(1, 9))
def test_any_cutting_of_the_text_gives_the_same_arguments(style, path, inner, size):
    worker, arguments = shared_worker(style), {"extra": {"k": [inner]}, "path": path}
    text = written(worker, call("read", arguments))
    parser = ToolCallParser(preprocessor_of(worker).prompts.format.calls, TOOLS)
    pieces = (text[start : start + size] for start in range(0, len(text), size))
    whole = joined(TextDelta("", 1, 0, calls=parser.add(piece)) for piece in pieces)
    assert admits(style, arguments)
    assert read(whole.calls) == [("read", arguments)]


def test_a_model_may_space_its_arguments_in_its_own_way():
    worker = worker_of(BARE_KEYS)
    text = "<|use>call:read{\n path: <|q|>a<|q|> ,\n offset: 1, spans:[ {to: 2} ]\n}<use|>"
    worker.script.reply = worker.vocabulary.as_written(text)
    arguments = {"path": "a", "offset": 1, "spans": [{"to": 2}]}
    assert read(worker.ask("Hi", tools=TOOLS).calls) == [("read", arguments)]


def test_a_string_may_hold_a_control_character():
    assert admits(STYLES["name as key"], {"path": "\x1b[0m"})


def test_a_long_string_streams():
    worker = worker_of(TAGGED)
    say(worker, call("read", {"path": "x" * 50}), reasoning="Hm.")
    parts = [e.call.arguments for e in worker.ask("Hi", tools=TOOLS).emissions if e.call]
    assert parts.count("x") == 50


@pytest.mark.parametrize("after", ["", "\n", "\nAnd now I wait.", "\n<tool_call>\n<function=gone>"])
def test_whatever_follows_a_complete_call_ends_the_round(after):
    worker = worker_of(TAGGED)
    text = written(worker, call("read_all", {}), reasoning="Hm.")
    worker.script.reply = worker.vocabulary.as_written(text + after)
    round_ = worker.ask("Hi", tools=TOOLS)
    assert (read(round_.calls), round_.finished.finish) == ([("read_all", {})], "tool_calls")


@pytest.mark.parametrize("limit", [2, 9, 23])
def test_a_limit_between_calls_drops_none_of_them(limit):
    worker = worker_of(BARE_KEYS)
    calls = [call("read_all", {}), call("read", {"path": "é"}), call("read_all", {})]
    tokens = worker.vocabulary.as_written(written(worker, *calls))
    request = worker.request(
        "r", "Hi", tools=TOOLS, must_call=("read", "read_all"), max_tokens=limit
    )
    for _ in tokens:
        worker.timelines["r"] = round_ = Round(worker.clock())
        worker.handle(Submit(request, worker.clock()))
        [queued] = worker.loop.queue.requests
        so_far = queued.prompt_text.rpartition("assistant:")[2]
        worker.script.reply = tokens[len(worker.vocabulary.as_written(so_far)) :]
        worker.settle()
        request = replace(request, cut_call_tokens=round_.tokens)
        if round_.finished.finish != "length":
            break
    assert (round_.finished.finish, read(round_.calls)) == ("tool_calls", read(calls))


OPTIONAL = {"anyOf": [TEXT, {"type": "null"}]}


@pytest.mark.parametrize(
    ("given", "value"),
    [
        (OPTIONAL, "    x = 1"),
        (OPTIONAL, ""),
        (OPTIONAL, None),
        ({"enum": ["1", 2, None]}, "1"),
        ({"enum": ["1", 2, None]}, 2),
        ({"anyOf": [{}, {"type": "null"}]}, "words"),
        ({"anyOf": [{"enum": ["auto"]}, TEXT]}, "automatic"),
        ({"allOf": [{"$ref": "#/$defs/span"}]}, {"to": 1}),
        ({"type": "object", "properties": {"dc:t": WHOLE}}, {}),
    ],
    ids=str,
)
def test_a_value_that_may_have_several_types_keeps_its_own(style, given, value):
    worker, arguments = shared_worker(style), {"dc:v": value}
    tools = [Tool("read", "", {"properties": {"dc:v": given}, "$defs": {"span": SPAN}})]
    parser = ToolCallParser(preprocessor_of(worker).prompts.format.calls, tools)
    assert admits(style, arguments, tools)
    assert read(parser.add(written(worker, call("read", arguments)))) == [("read", arguments)]


@pytest.mark.parametrize("given", ["string", 5, {"type": "dict"}, {"properties": []}], ids=str)
def test_a_malformed_strict_schema_is_refused_in_every_form(style, given):
    tool = Tool("read", "", {"properties": {"v": given}}, is_strict=True)
    end = shared_worker(style).ask("Hi", tools=(tool,)).finished
    assert end.error.startswith("The parameters of read cannot be enforced, at #/properties/v")


@pytest.mark.parametrize("ignored", [{"minimum": "2020-01-01"}, {"maximum": None}])
def test_a_keyword_of_another_type_does_no_harm(style, ignored):
    assert admits(style, {"v": "a"}, [Tool("read", "", {"properties": {"v": TEXT | ignored}})])


def test_json_arguments_may_use_what_only_llguidance_follows():
    style = STYLES["name as key"]
    anchored = {"properties": {"v": {"$ref": "#n"}}, "$defs": {"x": WHOLE | {"$anchor": "n"}}}
    many = {f"k{n}": WHOLE for n in range(70)}
    assert admits(style, {"v": 1}, [Tool("read", "", anchored)])
    assert admits(style, {}, [Tool("read", "", {"properties": {"v": {"enum": []}}})])
    tool = Tool("read", "", {"properties": many, "required": list(many)})
    assert admits(style, dict.fromkeys(many, 1), [tool])


def test_a_request_may_allow_only_one_call():
    worker = worker_of(TAGGED)
    say(worker, call("read_all", {}), call("read_all", {}), reasoning="Hm.")
    assert len(worker.ask("Hi", tools=TOOLS, parallel_calls=False).calls) == 1


def test_a_call_closes_reasoning_but_a_mention_of_its_tag_does_not():
    worker = worker_of(TAGGED)
    text = "Use <tool_call> now.\n" + written(worker, call("read_all", {}))
    worker.script.reply = [*text[:21].encode(), *worker.vocabulary.as_written(text[21:])]
    round_ = worker.ask("Hi", tools=TOOLS)
    assert round_.text == "Use <tool_call> now.\n</think>"
    assert read(round_.calls) == [("read_all", {})]


def test_a_template_that_shows_one_call_a_turn_gets_each_with_its_result():
    worker = worker_of(CHANNELS)
    calls = (call("read_all", {}, 1), call("read", {"path": "a"}, 2))
    results = [("tool", f"result{n}", (), (), f"call0000{n}") for n in (2, 1)]
    worker.ask("Hi", ("assistant", "So.", (), calls, "", "Hm."), *results, tools=TOOLS)
    turns = worker.prompt_texts[0].split("<end>")[2:-1]
    assert [turn.rpartition(">")[2] for turn in turns] == [
        '{"path": "a"}',
        "tool:result2",
        "{}",
        "tool:result1",
    ]
    assert "Hm.\n\nSo." in turns[2]


def test_a_template_that_cannot_render_calls_has_them_written_for_it():
    worker = worker_of(Style(chat_template("{{ m.content }}", start="List of tools: ")))
    text = '<|tool_call_start|>[read(path="a", exact=true), read_all()]<|tool_call_end|>'
    worker.script.reply = text.encode()
    calls = worker.ask("Hi", tools=TOOLS).calls
    assert read(calls) == [("read", {"path": "a", "exact": True}), ("read_all", {})]
    worker.ask("Hi", ("assistant", "", (), tuple(calls)), ("tool", "3"), tools=TOOLS)
    assert f"assistant:{text}<end>tool:3<end>" in worker.prompt_texts[1]


def test_a_template_that_does_not_describe_tools_gets_our_text_with_its_own_form():
    source = TAGGED.source.replace("{{ tools|tojson }}", "")
    worker = worker_of(TAGGED._replace(source=source))
    worker.ask("Hi", tools=TOOLS)
    assert "write:\n<tool_call>\n<function=NAME>\n<parameter=KEY>\nVALUE" in worker.prompt_texts[0]


def test_a_form_that_cannot_be_read_back_is_not_used():
    reply = "{% for c in m.tool_calls %}<do>{{ c.function.name }}</do>{% endfor %}"
    worker = worker_of(Style(chat_template(reply)))
    assert not preprocessor_of(worker).prompts.adapter.abilities.has_call_format
