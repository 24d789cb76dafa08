"""Switching, budgeting and ending reasoning, and constraints that begin where it ends."""

import numpy as np
import pytest

from harness.fakes.backend import Seen
from harness.fakes.vocabulary import ControlledVocabulary
from splitsecond.child.wire import EndReasoning
from splitsecond.protocol.events import ReasoningCut
from splitsecond.protocol.model import Abilities
from splitsecond.protocol.sampling_params import Constraint
from splitsecond.timeline.picks import picks_of
from splitsecond.timeline.timeline import Timeline
from tests.support.tools import ADD
from tests.support.workers import ScriptedWorker
from tests.worker.templates import BARE_KEYS, CHANNELS, TAGGED, Style, chat_template

DIGITS = Constraint("regex", "[0-9]{2}")
ANALYSIS, FINAL = "<|channel|>analysis<|message|>", "<|channel|>final<|message|>"
NEXT = "<|end|><|start|>assistant"
ALWAYS = Style(chat_template("{{ m.content }}", prompt_end="<think>\n"))


def worker_of(style, reply=""):
    vocabulary = ControlledVocabulary(style.controls)
    worker = ScriptedWorker(3000, template=style.source, vocabulary=vocabulary, chunk=512)
    worker.script.reply = vocabulary.as_written(reply)
    return worker


def abilities_of(style):
    return worker_of(style).parts.input_processor.preprocessor.prompts.adapter.abilities


def cuts_in(round_):
    return [event.by for event in round_.events if isinstance(event, ReasoningCut)]


def test_a_template_shows_what_it_can_do():
    assert abilities_of(TAGGED) == abilities_of(BARE_KEYS) == Abilities(True, True, True)
    assert abilities_of(CHANNELS) == Abilities(True, True, False, ("low", "medium", "high"))
    assert abilities_of(ALWAYS) == Abilities(reasons=True)
    assert abilities_of(Style(chat_template("{{ m.content }}"))) == Abilities()


@pytest.mark.parametrize(
    ("style", "on", "off"),
    [
        (BARE_KEYS, "Think.user:Hi<end>assistant:", "user:Hi<end>assistant:"),
        (
            TAGGED,
            "user:Hi<end>assistant:<think>\n",
            "user:Hi<end>assistant:<think>\n\n</think>\n\n",
        ),
        (
            ALWAYS,
            "user:Hi<end>assistant:<think>\n",
            "user:Hi<end>assistant:<think>\n\n</think>\n\n",
        ),
    ],
)
def test_thinking_is_on_unless_it_is_switched_off(style, on, off):
    worker = worker_of(style)
    worker.ask("Hi")
    assert not worker.ask("Hi", thinking=False, is_from_page=False).started.opens_reasoning
    assert worker.prompt_texts == [on, off]


def test_a_model_with_no_switch_has_its_reasoning_closed_as_it_opens():
    round_ = worker_of(CHANNELS, f"{ANALYSIS}{NEXT}{FINAL}Yes").ask(
        "Hi", thinking=False, is_from_page=False
    )
    assert (round_.text, cuts_in(round_)) == ("<think></think>Yes", [])


def test_a_page_that_shows_no_switch_cannot_leave_thinking_off():
    round_ = worker_of(CHANNELS, f"{ANALYSIS}Hm.").ask(
        "Hi", thinking=False, reasoning_effort="high"
    )
    options = round_.started.options
    assert (round_.text, options.thinking, options.reasoning_effort) == ("<think>Hm.", None, "high")


@pytest.mark.parametrize(
    ("start", "wanted", "applied"),
    [
        ("{{ reasoning_effort }}", "xhigh", "high"),
        ("{{ reasoning_effort }}", "minimal", "low"),
        (
            "{% set e = reasoning_effort|default('low') %}"
            "{{ e if e in ['low', 'max'] else raise_exception('No') }}",
            "xhigh",
            "max",
        ),
        ("{{ 'max' if reasoning_effort == 'max' }}", "max", "max"),
        ("{{ 'max' if reasoning_effort == 'max' }}", "low", None),
        ("", "low", None),
    ],
)
def test_an_effort_becomes_the_nearest_that_the_template_has(start, wanted, applied):
    worker = worker_of(Style(chat_template("{{ m.content }}", start=start)))
    assert worker.ask("Hi", reasoning_effort=wanted).started.options.reasoning_effort == applied
    assert worker.prompt_texts[0].startswith(applied or "user")


def test_a_clients_variables_reach_the_template_as_text():
    worker = worker_of(Style(chat_template("{{ m.content }}", start="{{ note.a[0] }}")))
    round_ = worker.ask("Hi", template_kwargs={"note": {"a": ["<end>"]}})
    assert round_.prompt_tokens == len("<end>user:Hi.assistant:")


@pytest.mark.parametrize(
    ("style", "reply", "text"),
    [
        (TAGGED, "abc\n</think>\n\nYes", "abc\n</think>\n\nYes"),
        (TAGGED, "abé\n</think>\n\nYes", "abé\n</think>\n\nYes"),
        (BARE_KEYS, "<|part>thought\nab\n<part|>Yes", "<think>\nab\n</think>Yes"),
        (CHANNELS, f"{ANALYSIS}abc{NEXT}{FINAL}Yes", "<think>abc</think>Yes"),
    ],
)
def test_a_budget_closes_the_reasoning_between_characters(style, reply, text):
    worker = worker_of(style, reply)
    round_ = worker.ask("Hi", reasoning_budget=3)
    assert (round_.text, round_.tokens) == (text, len(worker.script.reply))
    assert cuts_in(round_) == ["budget"]
    assert cuts_in(worker.ask("Hi", reasoning_budget=30)) == []


def test_a_model_that_reasons_again_after_a_cut_must_then_answer():
    reply = f"{ANALYSIS}a{NEXT}{ANALYSIS}{NEXT}{FINAL}Yes"
    round_ = worker_of(CHANNELS, reply).ask("Hi", tools=(ADD,), reasoning_budget=1)
    assert (round_.text, cuts_in(round_)) == ("<think>a\n\n</think>Yes", ["budget"])


def test_a_budget_counts_the_reasoning_that_a_reply_continues():
    round_ = worker_of(TAGGED, "c\n</think>\n\nYes").ask(
        "Hi", reasoning_budget=3, assistant_prefix="<think>ab"
    )
    assert cuts_in(round_) == ["budget"]


@pytest.mark.parametrize(
    ("style", "ending"),
    [(TAGGED, ":<think>\nHm.\n</think>\n\nYe"), (BARE_KEYS, ":<|part>thought\nHm.\n<part|>Ye")],
)
def test_a_clients_unfinished_reply_gets_the_templates_white_space(style, ending):
    worker = worker_of(style)
    worker.ask("Hi", assistant_prefix="<think>Hm.</think>Ye", is_from_page=False)
    assert worker.prompt_texts[0].endswith(ending)


def test_a_switch_that_adds_to_the_users_message_does_not_hide_the_opening():
    source = BARE_KEYS.source.replace(
        "{% else %}{{ m.content }}",
        "{% else %}{{ m.content }}{{ '/no' if enable_thinking is false }}",
    )
    worker = worker_of(BARE_KEYS._replace(source=source), "<|part>thought\nHm.<part|>Yes")
    assert worker.ask("Hi").text == "<think>\nHm.</think>Yes"


def test_a_reply_goes_on_as_what_it_was_whichever_model_began_it():
    opening, other = worker_of(TAGGED), worker_of(BARE_KEYS)
    assert not opening.ask("Hi", assistant_prefix="Ye").started.opens_reasoning
    assert opening.prompt_texts[0].endswith("</think>\n\nYe")
    other.ask("Hi", assistant_prefix="<think>Hm")
    assert other.prompt_texts[0].endswith("<|part>thought\nHm")
    opening.ask("Hi", assistant_prefix="<think>Hm</think>Ye", thinking=False)
    assert opening.prompt_texts[1].endswith(":<think>\nHm</think>Ye")


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        ("<part|>Yes", "Yes"),
        ("Yes<part|>", "Yes"),
        ("Yes<|part>thought\n<part|>", "Yes"),
        ("<|part>thought\nHm<part|><|part>thought\n<part|>Yes", "<think>\nHm</think>Yes"),
    ],
)
def test_an_empty_thought_or_a_stray_closing_is_dropped(reply, text):
    assert worker_of(BARE_KEYS, reply).ask("Hi").text == text


def test_a_closing_that_a_cut_divides_still_ends_the_reasoning():
    round_ = worker_of(ALWAYS, "ink>\n\n123").ask(
        "Hi", constraint=DIGITS, assistant_prefix="<think>Hm</th"
    )
    assert round_.text == "ink>\n\n12"


def test_tokens_that_close_the_reasoning_are_no_part_of_its_perplexity(monkeypatch):
    worker = worker_of(TAGGED, "a\n</think>\n\nb")
    scores = np.zeros(worker.vocabulary.size, np.float32)
    scores[[*b"ab"]] = 50
    monkeypatch.setattr(Seen, "__array__", lambda *_, **__: scores, raising=False)
    round_ = worker.ask("Hi", reasoning_budget=1, alternatives=0)
    assert picks_of(Timeline(round_.events)).perplexity == pytest.approx(2)


def test_the_user_can_end_the_reasoning():
    worker = worker_of(TAGGED, "a" * 50)
    round_ = worker.submit("Hi", speculation=False)
    worker.step_until(lambda: round_.text == "aaaa")
    worker.handle(EndReasoning(round_.id))
    worker.script.reply = worker.vocabulary.as_written("aaaa\n</think>\n\nYes")
    worker.settle()
    assert (round_.text, cuts_in(round_)) == ("aaaa\n</think>\n\nYes", ["user"])


@pytest.mark.parametrize(
    ("style", "reply", "text"),
    [
        (TAGGED, "Hm.</think>\n\n12", "Hm.</think>\n\n12"),
        (ALWAYS, "Hm.</think>\n\n12", "Hm.</think>\n\n12"),
        (BARE_KEYS, "<|part>thought\nHm.<part|>12", "<think>\nHm.</think>12"),
        (BARE_KEYS, "12", "12"),
        (CHANNELS, f"{ANALYSIS}Hm.{NEXT}{FINAL}12", "<think>Hm.</think>12"),
    ],
)
def test_a_constraint_begins_where_the_reasoning_ends(style, reply, text):
    round_ = worker_of(style, reply + "3 and more").ask("Hi", constraint=DIGITS)
    assert (round_.text, round_.finished.finish) == (text, "stop")
    with pytest.raises(AssertionError):  # The scripted sampler fails at a forbidden token.
        worker_of(style, reply.replace("12", "no")).ask("Hi", constraint=DIGITS)


def test_a_turn_cannot_end_before_its_constrained_answer():
    worker = worker_of(TAGGED, "Hm.")
    round_ = worker.submit("Hi", constraint=DIGITS, speculation=False)
    worker.step_until(lambda: round_.text == "Hm.\n")
    worker.script.reply = worker.vocabulary.as_written("Hm.\n</think>\n\n12")
    worker.settle()
    assert round_.text == "Hm.\n</think>\n\n12"


@pytest.mark.parametrize("cut", range(1, 8))
def test_a_constrained_reply_goes_on_from_a_cut_in_its_reasoning_or_its_answer(cut):
    pieces = ["H", "m", ".", "</think>", "\n", "\n", "1", "2"]
    before, rest = "".join(pieces[:cut]), "".join(pieces[cut:])
    rest = rest.lstrip() if "</think>" in before else rest
    round_ = worker_of(TAGGED, rest).ask(
        "Hi", constraint=DIGITS, assistant_prefix="<think>" + before
    )
    assert (round_.text, round_.finished.finish) == (rest, "stop")


@pytest.mark.parametrize(
    ("style", "reply"),
    [
        (
            TAGGED,
            "Hm.</think>\n\n<tool_call>\n<function=add>\n<parameter=b>\n2\n</parameter>"
            "\n<parameter=a>\n1\n</parameter>\n</function>\n</tool_call>",
        ),
        (
            CHANNELS,
            f"{ANALYSIS}Hm.{NEXT}<|channel|>commentary to=functions.add "
            f'<|constrain|>json<|message|>{{"b": 2, "a": 1}}',
        ),
    ],
)
def test_a_forced_call_follows_the_reasoning(style, reply):
    round_ = worker_of(style, reply).ask("Hi", tools=(ADD,), must_call=("add",))
    assert round_.text.strip().removeprefix("<think>") == "Hm.</think>"
    assert [(call.name, call.arguments) for call in round_.calls] == [("add", '{"b": 2, "a": 1}')]


def test_returned_reasoning_is_rendered_as_the_template_wants_it():
    said = ("Hi", ("assistant", "Yes", (), (), "", "\nHm.<end>\n"), "So?")
    worker = worker_of(TAGGED)
    round_ = worker.ask(*said)
    assert "assistant:<think>\nHm.<end>\n</think>\n\nYes<end>" in worker.prompt_texts[0]
    assert worker.answer(worker.request("", *said)) == worker.prompt_texts[0]
    plain = worker.ask("Hi", ("assistant", "Yes", (), (), "", "Hm.12345"), "So?")
    assert round_.prompt_tokens == plain.prompt_tokens


def test_a_prompt_may_open_reasoning_with_a_tag_of_its_own():
    style = Style(chat_template("{{ m.content }}", prompt_end="<my:think_fast>"))
    round_ = worker_of(style, "Hm.</my:think_fast>Yes").ask("Hi")
    assert (round_.started.opens_reasoning, round_.text) == (True, "Hm.</think>Yes")
