"""Counting, logit biases, a history that is taken back, and a fault in one request."""

import json

import pytest

from splitsecond.child.wire import (
    CountQuery,
    Query,
    QueryReply,
    decode_child_message,
    decode_parent_message,
    encode,
)
from splitsecond.protocol.request import InlineImage, ToolCall
from splitsecond.protocol.result_pictures import PICTURE_LEFT_OUT
from splitsecond.protocol.sampling_params import Constraint
from splitsecond.worker.faults import INTERNAL_ERROR
from splitsecond.worker.output.output_processor import OutputProcessor
from splitsecond.worker.output.reply_parser import ReplyParser
from splitsecond.worker.structured.guided_decoder import GuidedDecoder
from tests.support.random_models import TOKENS, write_random_model
from tests.support.tools import ADD, FAMILIES
from tests.support.vision import circle
from tests.support.workers import RealWorker, ScriptedWorker
from tests.worker.templates import STYLES

RED = InlineImage(circle("red").url, 3)
TEMPLATES = [FAMILIES["fallback"].template, *(style.source for style in STYLES.values())]


def exchange(arguments="{}", pictures=()):
    called = ("assistant", "", (), (ToolCall("add", arguments, "one"),))
    return "Hi", called, ("tool", "See it", pictures, (), "one")


@pytest.mark.parametrize("sees", [True, False])
def test_a_count_is_the_prompts_even_past_the_context(sees):
    said, asked = exchange(pictures=(RED,)), {"tools": (ADD,), "assistant_prefix": "So"}
    roomy, small = ScriptedWorker(2000, sees=sees, chunk=512), ScriptedWorker(50, sees=sees)
    query = decode_parent_message(encode(Query(0, CountQuery(small.request("r", *said, **asked)))))
    reply = decode_child_message(encode(QueryReply(0, small.answer(query.body))))
    assert reply.result == roomy.ask(*said, **asked).prompt_tokens > 50
    assert not small.steps


@pytest.mark.parametrize(
    ("given", "retold"),
    [
        (" ", {}),
        ('{"a": 1, "b": ["cut of', {"a": 1, "b": ["cut of"]}),
        ('{"a": 1, "b', {"a": 1}),
        ("[1]", {"arguments": "[1]"}),
        ("words", {"arguments": "words"}),
        ('{"a": NaN}', {"arguments": '{"a": NaN}'}),
        ('{"a": "\\ud800"}', {"arguments": '{"a": "\\ud800"}'}),
    ],
)
def test_any_arguments_are_retold_as_an_object(given, retold):
    assert json.loads(ToolCall("add", given).object_text) == retold


@pytest.mark.parametrize("template", TEMPLATES, ids=["ours", *STYLES])
def test_every_template_takes_a_cut_call_back(template):
    worker = ScriptedWorker(template=template)
    for arguments in ('{"a": "cut of', "cut of"):
        assert "cut of" in worker.answer(worker.request("r", *exchange(arguments), tools=(ADD,)))


@pytest.mark.parametrize(
    ("content", "shown"),
    [
        ("m.content", "tool:See[picture] it"),
        (
            "m.content|tojson(ensure_ascii=true) if m.role == 'tool' else m.content",
            "has these pictures:\n[picture]",
        ),
    ],
)
def test_a_results_picture_is_seen_whatever_the_template(content, shown):
    template = FAMILIES["qwen"].template.replace("m.content", content)
    worker = ScriptedWorker(2000, template=template, sees=True, chunk=512)
    assert worker.ask(*exchange(pictures=(RED,)), tools=(ADD,)).started.tiles == 2
    assert shown in worker.prompt_texts[0]


def test_a_results_picture_is_a_note_for_a_model_that_cannot_see():
    worker = ScriptedWorker(2000, chunk=512)
    assert worker.ask(*exchange(pictures=(RED,))).text == "ok"
    assert f"See\n\n{PICTURE_LEFT_OUT}\n\n it" in worker.prompt_texts[0]


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    path = write_random_model(tmp_path_factory.mktemp("bias") / "plain.gguf", "plain")
    return RealWorker(path, threads=1).with_free_drafts()


@pytest.mark.parametrize(
    "asked",
    [
        {},
        {"temperature": 1},
        {"temperature": 1, "seed": 1},
        {"constraint": Constraint("regex", "[a-z]+")},
    ],
    ids=["greedy", "sampled", "seeded", "constrained"],
)
def test_a_bias_decides_every_token_and_leaves_shared_logits_alone(real, asked):
    def text(*biases, **more):
        pairs = tuple((TOKENS.index(letter), bias) for letter, bias in biases)
        return real.ask("q q q", logit_bias=pairs, ignore_eos=True, max_tokens=8, **more).text

    plain = text()
    assert text(("q", 100), **asked) == "q" * 8
    assert text(("z", 50), ("q", 100), ("q", -100), **asked) == "z" * 8
    assert text() == plain


def test_a_ban_holds_unless_a_constraint_leaves_nothing_else(real):
    ban = ((TOKENS.index("x"), -100), (TOKENS.index("y"), -99))
    assert real.ask("q", logit_bias=ban, constraint=Constraint("regex", "[xy]x")).text == "yx"


def test_a_bias_for_no_token_is_refused():
    end = ScriptedWorker().ask("Hi", logit_bias=((259, 1),)).finished
    assert (end.refused, end.error) == (
        True,
        "logit_bias: 259 is no token: this model has 0 to 258.",
    )


@pytest.mark.parametrize("is_cached", [False, True])
@pytest.mark.parametrize(
    ("kind", "method"),
    [
        (GuidedDecoder, "__init__"),
        (GuidedDecoder, "pick"),
        (ReplyParser, "add"),
        (OutputProcessor, "emit"),
        (OutputProcessor, "flush"),
    ],
)
def test_an_exception_ends_only_its_request(kind, method, is_cached, monkeypatch, caplog):
    worker = ScriptedWorker()
    worker.may_fail = True
    if is_cached:
        worker.ask("one")
    original, failures = getattr(kind, method), [ValueError("private words")]

    def fail_once(*arguments, **named):
        if failures:
            raise failures.pop()
        return original(*arguments, **named)

    monkeypatch.setattr(kind, method, fail_once)
    replies = [worker.submit(text, conversation=text) for text in ("one", "two")]
    worker.settle()
    assert {reply.finished.error for reply in replies} == {INTERNAL_ERROR, None}
    assert worker.ask("one").text == worker.ask("two").text == "ok"
    assert "ValueError" in caplog.text
    assert "private" not in caplog.text
