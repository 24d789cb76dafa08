"""Each family's reasoning, through the real worker, with scripted output."""

from typing import NamedTuple

import numpy as np
import pytest

from harness.fakes.backend import Seen
from harness.fakes.vocabulary import ControlledVocabulary
from splitsecond.protocol.request import ToolCall
from splitsecond.timeline.picks import bytes_of
from tests.support.tools import ADD, FAMILIES
from tests.support.workers import ScriptedWorker
from tests.worker.templates import CHANNELS

TURNS = "{% for m in messages %}{{ m.role }}:{{ m.content }}<end>{% endfor %}assistant:"
NEXT = "<|end|><|start|>assistant"
ANALYSIS, FINAL = "<|channel|>analysis<|message|>", "<|channel|>final<|message|>"
SAID = "<think>Hm.</think>Yes"


class Marks(NamedTuple):
    opening: str
    closing: str
    tokens: tuple


HARMONY = Marks(ANALYSIS, NEXT + FINAL, ("<|channel|>", "<|message|>", "<|start|>", "<|end|>"))
MISTRAL = Marks("[THINK]", "[/THINK]", ("[THINK]", "[/THINK]"))
MARKS = {
    "harmony": HARMONY,
    "mistral": MISTRAL,
    "gemma": Marks("<|channel>thought", "<channel|>", ("<|channel>", "<channel|>")),
    "control": Marks("<think>", "</think>", ("<think>", "</think>")),
}


@pytest.fixture(params=MARKS.values(), ids=MARKS)
def marks(request):
    return request.param


def worker_of(marks, reply="", template=TURNS):
    vocabulary = ControlledVocabulary(marks.tokens)
    template = f"{{# {marks.opening} #}}{template}"
    worker = ScriptedWorker(3000, template=template, vocabulary=vocabulary, chunk=512)
    worker.script.reply = vocabulary.as_written(reply)
    return worker


def test_it_reads_as_a_think_block_and_every_token_counts(marks):
    worker = worker_of(marks, f"{marks.opening}Hm.{marks.closing}Yes")
    round_ = worker.ask("Hi")
    assert (round_.text, round_.tokens) == (SAID, len(worker.script.reply))
    assert round_.emissions[0].text == "<think>"


@pytest.mark.parametrize("start", ["<think>", "<think>\nH", "<think>\nHm.</think>Y"])
def test_a_reply_goes_on_from_the_tokens_that_it_wrote(marks, start):
    def written(text):
        return text.replace("<think>", marks.opening).replace("</think>", marks.closing)

    rest = "<think>\nHm.</think>Yes".removeprefix(start)
    worker = worker_of(marks, written(rest))
    assert worker.ask("Hi", assistant_prefix=start).text == rest
    held = max(map(worker.backend.tokens, range(3)), key=len)
    whole = worker.vocabulary.as_written(written(start + rest))
    assert held[-len(whole) :] == whole


def test_the_template_may_open_it():
    worker = worker_of(MISTRAL, "Hm.[/THINK]Yes", TURNS + "[THINK]")
    round_ = worker.ask("Hi")
    assert (round_.started.opens_reasoning, round_.text) == (True, "Hm.</think>Yes")
    worker.ask("Hi", ("assistant", round_.text), "So?")
    assert "assistant:Yes<end>" in worker.prompt_texts[-1]


def test_reasoning_that_a_client_sends_back_is_left_out(marks):
    worker = worker_of(marks)
    worker.ask(SAID, ("assistant", SAID), "So?", ("assistant", "Write </think>"), "So?")
    assert worker.prompt_texts[0].startswith(f"user:{SAID}<end>assistant:Yes<end>")
    assert "assistant:Write </think><end>" in worker.prompt_texts[0]


def test_reasoning_before_a_call_stays_until_the_user_speaks_again():
    family = FAMILIES["mistral"]
    marks = MISTRAL._replace(tokens=MISTRAL.tokens + family.controls)
    call = ToolCall("add", '{"a": 1, "b": 2}', "one")
    reply = "[THINK]Hm.[/THINK]" + family.written(call.name, call.arguments)
    worker = worker_of(marks, reply, family.template)
    first = worker.ask("Hi", tools=(ADD,))
    called = ("assistant", first.text, (), (call,))
    second = worker.ask("Hi", called, ("tool", "3", (), (), "one"), tools=(ADD,))
    assert second.reused_tokens == first.prompt_tokens + first.tokens - 1


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        (f"{FINAL}Yes", "Yes"),
        ("<|channel|>final json<|message|>{}", "{}"),
        (f"{ANALYSIS}a{NEXT}{ANALYSIS}b{NEXT}{FINAL}c", "<think>a\n\nb</think>c"),
        (f"<|channel|>commentary<|message|>a{NEXT}{FINAL}b", "a\n\nb"),
        (" today, with no header", " today, with no header"),
    ],
)
def test_harmonys_other_turns(reply, text):
    worker = worker_of(HARMONY, reply)
    round_ = worker.ask("Hi")
    assert (round_.text, round_.tokens) == (text, len(worker.script.reply))


@pytest.mark.parametrize(
    "header",
    ["<|channel|>commentary to=functions.add json", " to=functions.add<|channel|>commentary json"],
)
@pytest.mark.parametrize("preamble", ["", "So."])
def test_a_message_to_a_tool_is_a_call(header, preamble):
    arguments = '{"a": 1, "b": 2}'
    said = preamble and f"<|channel|>commentary<|message|>{preamble}{NEXT}"
    worker = worker_of(
        HARMONY, f"{ANALYSIS}Hm.{NEXT}{said}{header}<|message|>{arguments}", CHANNELS.source
    )
    round_ = worker.ask("Hi", tools=(ADD,))
    assert (round_.text, round_.calls) == (
        f"<think>Hm.</think>{preamble}",
        [ToolCall("add", arguments)],
    )
    assert round_.tokens == len(worker.script.reply)


def test_picks_spell_the_text_so_that_a_branch_keeps_its_reasoning(marks, monkeypatch):
    worker = worker_of(marks, f"{marks.opening}Hm.{marks.closing}Yes")
    scores = np.zeros(worker.vocabulary.size, np.float32)
    monkeypatch.setattr(Seen, "__array__", lambda *_, **__: scores, raising=False)
    emissions = worker.ask("Hi", alternatives=1).emissions
    tokens = [pick.token for emission in emissions for pick in emission.picks]
    assert len(tokens) == len(worker.script.reply)
    assert b"".join(bytes_of(token) for token in tokens if not token.is_control) == SAID.encode()


def test_what_a_template_writes_after_an_answer_is_dropped_only_there():
    worker = worker_of(MISTRAL, "### A\n### B\n###", TURNS.replace("<end>", "###<end>"))
    assert worker.ask("Hi").text == "### A\n### B\n"


def test_a_separator_is_text_unless_a_header_follows_it():
    text = f"Write {NEXT} so."
    worker = worker_of(HARMONY, FINAL)
    worker.script.reply += text.encode()
    assert worker.ask("Hi").text == text


def test_a_mention_of_the_stored_tag_does_not_end_reasoning():
    round_ = worker_of(MISTRAL, "[THINK]A </think> B[/THINK]Yes").ask("Hi")
    assert round_.text.partition("</think>")[2] == "Yes"


def test_reasoning_ends_in_an_emission_that_holds_no_part_of_the_call():
    call = '<|channel|>commentary to=functions.add json<|message|>{"a": 1, "b": 2}'
    worker = worker_of(HARMONY, f"{ANALYSIS}Hm.{NEXT}{call}", CHANNELS.source)
    emissions = worker.ask("Hi", tools=(ADD,)).emissions
    reasoned = sum(emission.tokens for emission in emissions if not emission.call)
    assert reasoned == len(worker.vocabulary.as_written(f"{ANALYSIS}Hm.{NEXT}"))


def test_a_cut_inside_a_header_shows_none_of_it(marks):
    worker = worker_of(marks, f"{marks.opening}Hm.{marks.closing}Yes")
    for limit in range(1, len(worker.script.reply)):
        assert SAID.startswith(worker.ask("Hi", max_tokens=limit).text)


def test_only_a_models_own_tag_is_marked_as_one_that_no_branch_can_write(monkeypatch):
    worker = worker_of(MISTRAL, "é")
    piece, [tag] = worker.vocabulary.piece, worker.vocabulary.as_written("[/THINK]")
    # As in Gemma's vocabulary, the tag has text.
    worker.vocabulary.piece = lambda token: b"[/THINK]" if token == tag else piece(token)
    scores = np.zeros(worker.vocabulary.size, np.float32)
    scores[tag] = 1
    monkeypatch.setattr(Seen, "__array__", lambda *_, **__: scores, raising=False)
    [emission] = worker.ask("Hi", alternatives=1).emissions
    assert [(p.token.is_control, p.alternatives[0].is_control) for p in emission.picks] == [
        (False, True)
    ] * 2
