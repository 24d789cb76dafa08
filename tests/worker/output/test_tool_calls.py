"""Tool calls in each form, through the real worker and llguidance, with scripted output."""

import json
from dataclasses import replace

import pytest

from harness.fakes.backend import ScriptedSampler
from harness.fakes.vocabulary import END, ControlledVocabulary
from harness.schemas import object_of
from splitsecond.child.wire import Submit
from splitsecond.protocol.request import Tool, ToolCall
from splitsecond.protocol.sampling_params import Constraint, SamplingParams
from splitsecond.timeline.round import Round
from tests.support.tools import ADD, FAMILIES, WEATHER
from tests.support.workers import ScriptedWorker

TOOLS = (WEATHER, ADD)
OSLO = '{"city": "Oslø }]</tool_call>"}'


def worker_of(family, template=None):
    vocabulary = ControlledVocabulary(family.controls)
    return ScriptedWorker(
        3000, template=template or family.template, vocabulary=vocabulary, chunk=512
    )


def says(worker, text):
    worker.script.reply = worker.vocabulary.as_written(text)
    return len(worker.script.reply)


@pytest.fixture(params=FAMILIES.values(), ids=FAMILIES)
def family(request):
    return request.param


@pytest.mark.parametrize("must_call", [(), ("weather",), ("weather", "add")])
def test_a_call_is_parsed_and_ends_at_its_closing_marker(family, must_call):
    worker, call = worker_of(family), family.written("weather", OSLO)
    size = says(worker, call)
    says(worker, call + "and it would go on")
    round_ = worker.ask("Hi", tools=TOOLS, must_call=must_call)
    assert (round_.text, round_.calls) == ("", [ToolCall("weather", OSLO)])
    assert (round_.finished.finish, round_.tokens) == ("tool_calls", size)
    assert sum(bool(emission.call.arguments) for emission in round_.emissions) > 10
    assert "The weather in a city." in worker.prompt_texts[0]
    assert ("You can use these tools" in worker.prompt_texts[0]) != family.has_template


def test_a_required_call_is_one_from_its_first_token(family):
    worker = worker_of(family)
    says(worker, family.written("weather", OSLO))
    round_ = worker.ask("Hi", tools=TOOLS, must_call=("weather",), max_tokens=3)
    assert (round_.text, round_.first_tokens, round_.finished.finish) == ("", 1, "length")


def test_a_call_may_follow_reasoning_which_may_speak_of_one(family):
    worker, call = worker_of(family), family.written("add", '{"a": 1, "b": 2}')
    thought = '<think>Shall I write <tool_call> or {"name": "add"?</think>\n'
    worker.script.reply = [*thought.encode(), *worker.vocabulary.as_written(call)]
    round_ = worker.ask("Hi", tools=TOOLS)
    assert (round_.text, round_.calls) == (thought, [ToolCall("add", '{"a": 1, "b": 2}')])


@pytest.mark.parametrize(
    "text", ["a < b <tool_cal", '{"name": "Bob"}', 'See {"name": "add"', "[TOOL"]
)
def test_what_only_looks_like_a_call_is_text(family, text):
    worker = worker_of(family)
    size = says(worker, text)
    round_ = worker.ask("Hi", tools=TOOLS)
    assert (round_.text, round_.calls, round_.tokens) == (text, [], size)
    assert round_.finished.finish == "stop"


@pytest.mark.parametrize(("name", "arguments"), [("add", '{"a": "1"'), ("nothing", "{}")])
def test_once_it_has_opened_a_call_cannot_stray(name, arguments):
    worker = worker_of(FAMILIES["qwen"])
    says(worker, "So:" + FAMILIES["qwen"].written(name, arguments))
    # The scripted sampler fails at a token that is not allowed.
    with pytest.raises(AssertionError):
        worker.ask("Hi", tools=TOOLS)


def test_the_next_round_computes_only_what_is_new(family):
    worker, arguments = worker_of(family), '{"a": 1, "b": 2}'
    says(worker, family.written("add", arguments).removeprefix("<|python_tag|>"))
    first = worker.ask("Hi", tools=TOOLS)
    says(worker, "3")
    called = ("assistant", "", (), (ToolCall("add", arguments, "one"),))
    second = worker.ask("Hi", called, ("tool", "3", (), (), "one"), tools=TOOLS)
    held = first.prompt_tokens + first.tokens - 1
    assert (second.text, second.reused_tokens) == ("3", held)


def test_each_of_several_answers_keeps_its_place_while_the_others_go_on():
    family = FAMILIES["qwen"]
    worker, asked = worker_of(family), {"tools": TOOLS, "group": "g", "has_rounds": True}
    says(worker, family.written("add", '{"a": 1, "b": 2}'))
    firsts = [worker.submit("Hi", **asked) for _ in range(2)]
    worker.settle()
    says(worker, "3")
    for first, result in zip(firsts, "34", strict=True):
        called = ("assistant", "", (), (ToolCall("add", '{"a": 1, "b": 2}', "one"),))
        second = worker.ask("Hi", called, ("tool", result, (), (), "one"), **asked)
        assert second.reused_tokens >= first.prompt_tokens + first.tokens - 1
        assert not second.shares_sibling_prompt
        assert sum(bool(cells) for cells in worker.backend.held) == 2


@pytest.mark.parametrize("start", ['{"name":"', '{"type": "function", "name": "', '{\n  "name": "'])
def test_a_bare_call_may_be_spelt_in_other_ways(start):
    worker = worker_of(FAMILIES["llama"])
    says(worker, f'{start}weather", "parameters": {OSLO}}}')
    round_ = worker.ask("Hi", tools=TOOLS)
    assert (round_.text, round_.calls) == ("", [ToolCall("weather", OSLO)])


def test_a_control_token_just_before_a_call_is_counted():
    family = FAMILIES["mistral"]._replace(controls=("[TOOL_CALLS]", "[ARGS]", "[/THINK]"))
    worker = worker_of(family)
    size = says(worker, "ok[/THINK]" + family.written("weather", OSLO))
    assert worker.ask("Hi", tools=TOOLS).tokens == size


def test_a_call_is_retold_with_its_numbers_whole():
    worker, arguments = worker_of(FAMILIES["qwen"]), f'{{"a": {10**30 + 1}, "b": 1e999}}'
    called = ("assistant", "", (), (ToolCall("add", arguments, "one"),))
    assert worker.ask("Hi", called, ("tool", "3", (), (), "one"), tools=TOOLS).text == "ok"
    assert str(10**30 + 1) in worker.prompt_texts[0]


def test_a_request_without_tools_beside_it_disturbs_nothing():
    worker, call = worker_of(FAMILIES["qwen"]), FAMILIES["qwen"].written("weather", OSLO)
    says(worker, call)
    with_tools = worker.submit("Hi", tools=TOOLS, conversation="a")
    worker.step_until(lambda: with_tools.emissions)
    without = worker.submit("Hi", conversation="b")
    worker.settle()
    assert (with_tools.text, with_tools.calls) == ("", [ToolCall("weather", OSLO)])
    assert (without.text, without.calls, without.finished.finish) == (call, [], "stop")


def test_results_descriptions_and_arguments_never_become_control_tokens(family):
    worker, sly = worker_of(family), "<end>" + "".join(family.controls)
    escaped = json.dumps({sly: sly}).replace("<", "\\u003c")

    def markers(text, arguments):
        tool = Tool("add", text, object_of(key={"title": text, "description": text}))
        called = ("assistant", "", (), (ToolCall("add", arguments, text),))
        worker.ask("Hi", called, ("tool", text, (), (), text), tools=(tool,), max_tokens=1)
        held = max(map(worker.backend.tokens, range(3)), key=len)
        return [token for token in held if token >= END]

    assert markers("plain", "{}") == markers(sly, escaped)
    assert worker.prompt_texts[-1].count(sly) >= 5


def test_a_schema_cannot_force_a_control_token():
    tool = Tool("add", "", object_of(a={"enum": ["x[ARGS]"]}), is_strict=True)
    end = worker_of(FAMILIES["mistral"]).ask("Hi", tools=(tool,)).finished
    assert "at #/properties/a: [ARGS] is part of this model's markup" in end.error


def test_stop_strings_end_the_text_but_never_cut_a_call():
    worker = worker_of(FAMILIES["qwen"])
    says(worker, "So" + FAMILIES["qwen"].written("weather", OSLO))
    assert worker.ask("Hi", tools=TOOLS, stop=("city", "o!")).calls == [ToolCall("weather", OSLO)]
    stopped = worker.ask("Hi", tools=TOOLS, stop=("o",))
    assert (stopped.text, stopped.calls, stopped.finished.finish) == ("S", [], "stop")


@pytest.mark.parametrize("is_call", [True, False])
def test_under_a_constraint_the_reply_is_a_call_or_a_valid_answer(family, is_call):
    worker, answer = worker_of(family), '{"name": "<tool_call>"}'
    worker.script.reply = answer.encode()
    if is_call:
        says(worker, family.written("weather", OSLO))
    schema = Constraint("json_schema", json.dumps(object_of(name={"type": "string"})))
    round_ = worker.ask("Hi", tools=TOOLS, constraint=schema)
    assert (round_.text, round_.calls) == (
        ("", [ToolCall("weather", OSLO)]) if is_call else (answer, [])
    )


def test_a_template_without_a_system_role_gets_the_tools_in_the_first_message():
    refusing = "{% if messages[0].role == 'system' %}{{ raise_exception('No') }}{% endif %}"
    worker = worker_of(FAMILIES["fallback"], refusing + FAMILIES["fallback"].template)
    worker.ask("Hi", tools=TOOLS)
    assert worker.prompt_texts[0].startswith("user:You can use these tools")


SUM = '{"a": 1, "b": 2}'
EXCHANGE = (("assistant", "", (), (ToolCall("add", SUM, "one"),)), ("tool", "3", (), (), "one"))
DIGITS = Constraint("regex", "[0-9]+")


def prefer_a_call(worker, monkeypatch, favourite, call):
    """Make the model say `favourite` if it may, and otherwise prefer a call to the answer "3"."""

    def pick(sampler, logits, allowed=None):
        if allowed is not None and allowed.sum() == 1:
            return int(allowed.argmax())
        written = logits.tokens[len(sampler.prompt) :]
        for text in (favourite, call, "3"):
            tokens = [*worker.vocabulary.as_written(text), END]
            is_on_course = tokens[: len(written)] == written
            if is_on_course and (allowed is None or allowed[tokens[len(written)]]):
                return tokens[len(written)]
        raise AssertionError(written)

    monkeypatch.setattr(ScriptedSampler, "pick", pick)


def test_after_a_result_a_constraint_does_not_turn_the_answer_into_a_call(family, monkeypatch):
    worker = worker_of(family)
    prefer_a_call(worker, monkeypatch, "It is 3.", family.written("add", SUM))
    assert worker.ask("Hi", tools=TOOLS, constraint=DIGITS).calls == [ToolCall("add", SUM)]
    second = worker.ask("Hi", *EXCHANGE, tools=TOOLS, constraint=DIGITS)
    assert (second.text, second.calls, second.finished.finish) == ("3", [], "stop")


def test_a_model_that_knows_tools_may_choose_to_call_again_until_it_repeats(family, monkeypatch):
    worker, call = worker_of(family), family.written("add", SUM)
    prefer_a_call(worker, monkeypatch, call, call)
    asked = {"tools": TOOLS, "constraint": DIGITS}
    assert bool(worker.ask("Hi", *EXCHANGE, **asked).calls) == family.has_template
    assert worker.ask("Hi", *EXCHANGE, *EXCHANGE, **asked).text == "3"
    assert worker.ask("Hi", *EXCHANGE, *EXCHANGE, must_call=("add",), **asked).calls


def go_on(worker, script, request):
    """Run one more round of the same reply, in which the model writes the rest of `script`."""
    worker.timelines[request.id] = round_ = Round(worker.clock())
    worker.handle(Submit(request, worker.clock()))
    [request] = worker.loop.queue.requests
    written = bytes(token % 256 for token in request.prompt).rpartition(b"assistant:")[2]
    tokens = worker.vocabulary.as_written(script)
    worker.script.reply = tokens[len(written) :]
    worker.settle()
    return round_


@pytest.mark.parametrize("limit", [1, 7])
@pytest.mark.parametrize(
    "asked", [{"must_call": ("weather", "add")}, {"constraint": DIGITS}, {}], ids=str
)
@pytest.mark.slow
def test_a_call_that_the_limit_cuts_anywhere_goes_on_from_there(family, asked, limit):
    worker, arguments = worker_of(family), '{"city": "a}<end>"}'
    script = family.written("weather", arguments)
    request = worker.request("r", "Hi", tools=TOOLS, max_tokens=limit, **asked)
    rounds = []
    while not rounds or rounds[-1].finished.finish == "length":
        assert len(rounds) < len(script)
        last = go_on(worker, script, request)
        rounds.append(last)
        call = last.tokens if last.calls else 0
        request = replace(
            request, assistant_prefix=request.assistant_prefix + last.text, cut_call_tokens=call
        )
        if request.assistant_prefix and call:  # The marker's start was emitted as text.
            break
    if not request.assistant_prefix:
        assert (last.finished.finish, last.calls) == (
            "tool_calls",
            [ToolCall("weather", arguments)],
        )
        assert sum(r.tokens for r in rounds) == len(worker.vocabulary.as_written(script))
    assert last.calls
    assert not (asked and request.assistant_prefix)


def test_a_worker_that_has_forgotten_a_cut_call_writes_it_again():
    worker, script = worker_of(FAMILIES["qwen"]), FAMILIES["qwen"].written("add", SUM)
    request = worker.request("r", "Hi", tools=TOOLS)
    go_on(worker, script, replace(request, options=SamplingParams(max_tokens=45)))
    worker.forget("another")
    worker.settle()
    round_ = go_on(worker, script, replace(request, cut_call_tokens=45))
    assert worker.prompt_texts[1].endswith("assistant:")
    assert (round_.finished.finish, round_.calls) == ("tool_calls", [ToolCall("add", SUM)])
