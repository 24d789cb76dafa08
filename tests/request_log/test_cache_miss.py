"""The cause, the place and the cost of a cache miss."""

from array import array
from dataclasses import replace
from functools import partial
from itertools import chain

import pytest
from hypothesis import given
from hypothesis import strategies as st

from splitsecond.protocol.events import Forwarded, Prompted
from splitsecond.protocol.request import ApiCall, Message, Request, Tool, ToolCall
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.request_log.causes import Change
from splitsecond.request_log.difference import first_difference
from splitsecond.request_log.overlap import repeated_runs
from tests.request_log.logged import (
    QUESTION,
    RULES,
    Logged,
    rendered,
    round_events,
    system,
    tokens_of,
    words,
)
from tests.support.events import at, emission, finished, prefilled, started

READ, GREP, EDIT = (Tool(name, words(name, 40), {}) for name in ("read", "grep", "edit"))
ANSWER = words("answer", 40)
THOUGHT = f"<think> {words('thought', 30)} </think> {ANSWER}"
NEXT = Message("user", words("next", 50))
FIRST_TOKENS = 227  # This is the prompt of `system()` and `QUESTION`.


@pytest.fixture
def logged():
    return Logged()


def test_a_clock_costs_the_tokens_that_were_read_before_and_not_the_new_ones(logged):
    earlier = logged.ask(system("It is 10:01."), QUESTION, reply=ANSWER)
    logged.ask(Message("system", "Write a title."), QUESTION)
    entry = logged.ask(
        system("It is 10:02."), QUESTION, Message("assistant", ANSWER), NEXT, reused=3
    )
    changed = entry.miss.changed
    assert (changed.earlier_key, entry.miss.lost) == (earlier.key, None)
    assert (changed.change, changed.token) == (Change("clock", "system", 1), 4)
    assert (changed.difference.old.changed, changed.difference.new.changed) == ("10:01", "10:02")
    # These are the rules, the question, four marks between the turns, and the answer.
    assert changed.rereading.done_tokens == 200 + 20 + 4 + 40
    assert entry.avoidable_ms == 2640


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("Now: 2026-12-31T23:59:58Z.", "Now: 2027-01-01T00:00:03Z.", "clock"),
        ("Today is Thu Dec 30 2026.", "Today is Fri Dec 31 2026.", "clock"),
        ("Today is 30 December 2026.", "Today is 31 December 2026.", "clock"),
        ("Today is Monday.", "Today is Tuesday.", "clock"),
        ("Epoch 1798761600.", "Epoch 1798761607.", "clock"),
        ("现在是10:01，请回答。", "现在是10:02，请回答。", "clock"),  # noqa: RUF001
        ("At 10:01 you are in /a.", "At 10:01 you are in /b.", "edited"),
        ("今天是2024年5月1日。", "今天是2024年5月2日。", "clock"),
        ("Version 2.1.358.", "Version 2.1.359.", "edited"),
        ("Heute ist der 30.12.2026.", "Heute ist der 31.12.2026.", "clock"),
        ("You have 41 files.", "You have 42 files.", "edited"),
    ],
)
def test_a_clock_is_told_from_another_edit(logged, old, new, cause):
    logged.ask(system(old), QUESTION)
    assert logged.ask(system(new), QUESTION).miss.changed.change == Change(cause, "system", 1)


@pytest.mark.parametrize(
    ("tools", "change"),
    [
        ((GREP, READ), Change("tools_reordered", "tools")),
        ((EDIT, READ, GREP), Change("tools_changed", "tools", tools=("edit",))),
        (
            (replace(READ, description="New."), GREP),
            Change("tools_changed", "tools", tools=("read",)),
        ),
    ],
)
def test_a_change_of_tools_is_named(logged, tools, change):
    logged.ask(system(), QUESTION, tools=(READ, GREP))
    entry = logged.ask(system(), QUESTION, tools=tools, reused=205)
    assert entry.miss.changed.change == change
    assert entry.miss.changed.rereading.tokens >= 30 + 20


def test_of_two_changes_the_first_in_the_prompt_is_named(logged):
    logged.ask(system("A."), QUESTION, tools=(READ, GREP))
    assert (
        logged.ask(system("B."), QUESTION, tools=(GREP, READ)).miss.changed.change.part == "system"
    )
    edited = replace(QUESTION, content="Other.")
    assert logged.ask(system("B."), edited, tools=(READ, GREP)).miss.changed.change.part == "tools"


@pytest.mark.parametrize(
    ("returned", "render", "cause"),
    [
        ("", rendered, "reasoning_dropped"),
        (words("thought", 30), partial(rendered, keeps_reasoning=False), "reasoning_hidden"),
    ],
)
def test_dropped_reasoning_costs_the_answer_after_it(logged, returned, render, cause):
    logged.ask(system(), QUESTION, reply=THOUGHT)
    answer = Message("assistant", ANSWER, reasoning=returned)
    entry = logged.ask(system(), QUESTION, answer, NEXT, reused=FIRST_TOKENS, render=render)
    assert (entry.miss.changed.change.cause, entry.miss.changed.token) == (cause, FIRST_TOKENS + 1)
    assert entry.avoidable_ms == 400


def test_an_edited_turn_and_left_out_turns_are_told_apart(logged):
    history = [system(), QUESTION, Message("assistant", ANSWER), NEXT]
    logged.ask(*history)
    edited = logged.ask(history[0], Message("user", "Why?"), *history[2:], reused=205)
    assert edited.miss.changed.change == Change("edited", "user", 1)
    logged.log.clear()
    logged.ask(*history)
    assert logged.ask(history[0], NEXT, reused=205).miss.changed.change.cause == "removed"


def test_reordered_tools_are_named_though_a_later_call_differs(logged):
    for tools, path in (((READ, GREP), "a"), ((GREP, READ), "b")):
        called = Message("assistant", "", calls=(ToolCall("read", path),))
        entry = logged.ask(system(), QUESTION, called, tools=tools)
    assert entry.miss.changed.change.cause == "tools_reordered"


def test_a_change_that_no_message_holds_is_the_templates(logged):
    logged.ask(system(), QUESTION, render=lambda request: "Effort: low\n" + rendered(request))
    entry = logged.ask(
        system(), QUESTION, render=lambda r: "Effort: high\n" + rendered(r), reused=1
    )
    assert entry.miss.changed.change == Change("template")


@pytest.mark.parametrize(("outcome", "cause"), [("evicted", "evicted"), ("cold", "gone")])
def test_a_prefix_that_the_cache_lost_is_avoidable(logged, outcome, cause):
    logged.ask(system(), QUESTION, reply=ANSWER)
    entry = logged.ask(system(), QUESTION, Message("assistant", ANSWER), NEXT, outcome=outcome)
    assert (entry.miss.lost.cause, entry.miss.changed) == (cause, None)
    assert entry.avoidable_ms == 10 * (FIRST_TOKENS + 40)


def test_a_continued_prompt_misses_nothing_even_after_a_side_request(logged):
    history = [system(), QUESTION, Message("assistant", ANSWER)]
    logged.ask(*history[:2], reply=ANSWER)
    logged.ask(*history, Message("user", "Write a title."), reused=FIRST_TOKENS + 40)
    entry = logged.ask(*history, NEXT, reused=FIRST_TOKENS + 42)
    assert (entry.miss, entry.avoidable_ms) == (None, 0)


def test_a_new_question_differs_but_costs_nothing(logged):
    logged.ask(system(), QUESTION)
    entry = logged.ask(system(), NEXT, reused=205)
    assert (entry.miss.changed.token, entry.avoidable_ms) == (206, 0)


@pytest.mark.parametrize(
    "fields",
    [
        {"cache_salt": "another account"},
        {"conversation": "a chat", "may_persist": True, "api_call": None},
    ],
)
def test_a_request_that_could_not_have_been_reused_is_not_compared(logged, fields):
    logged.ask(system("It is 10:01."), QUESTION, **fields)
    assert logged.ask(system("It is 10:02."), QUESTION).miss is None


def test_a_seed_is_the_cause_whichever_request_had_it_and_whatever_else_changed(logged):
    seeded = {"options": SamplingParams(seed=1), "outcome": "seeded"}
    logged.ask(system("10:01"), QUESTION, **seeded)
    after = logged.ask(system("10:01"), QUESTION, outcome="cold")
    changed = logged.ask(system("10:02"), QUESTION, **seeded)
    for entry, tokens in ((after, 226), (changed, 225)):
        lost = entry.miss.lost
        assert (lost.cause, lost.rereading.tokens, entry.miss.changed) == ("seeded", tokens, None)


def test_a_prompt_that_is_still_being_read_counts_whole_but_is_not_lost(logged):
    request = Request("r", None, (system("10:01"), QUESTION), api_call=ApiCall("/v1/messages"))
    logged.play(request, round_events(rendered(request))[:2])
    assert logged.ask(system("10:02"), QUESTION, reused=1).miss.changed.rereading.tokens == 224
    assert logged.ask(system("10:01"), QUESTION).miss is None


def test_two_sessions_that_read_the_same_file_miss_nothing(logged):
    for task in ("Fix the bug.", "Write a README."):
        history = [system(), Message("user", task)]
        logged.ask(*history, reused=205)
        file = Message("tool", words("line", 500))
        entry = logged.ask(*history, Message("assistant", "Yes."), file, reused=211)
    assert entry.miss is None


def test_a_clock_is_named_before_a_longer_new_question(logged):
    logged.ask(system("10:01"), Message("user", words("one", 3000)))
    entry = logged.ask(system("10:02"), Message("user", words("two", 3000)), reused=1)
    assert (entry.miss.changed.change.cause, entry.avoidable_ms) == ("clock", 10 * 202)


def test_another_question_is_no_dropped_reasoning_and_no_edit(logged):
    logged.ask(system(), Message("user", "France?"), reply=THOUGHT)
    entry = logged.ask(system(), Message("user", "Hamlet?"), reused=205)
    assert entry.miss.changed.change == Change("last_message", "user", 1)
    assert not entry.miss.changed.is_notable


def test_two_logs_in_one_format_are_unrelated(logged):
    for first in (100, 500):
        lines = (f"{n} {words('fixed', 20)}" for n in range(first, first + 30))
        entry = logged.ask(Message("user", "\n".join(lines)), reused=1)
    assert entry.miss is None


def test_only_what_was_read_counts_of_a_stopped_request(logged):
    request = Request("r", None, (system(), QUESTION), api_call=ApiCall("/v1/messages"))
    prompted, began, *_ = round_events(rendered(request))
    logged.play(request, [prompted, began, prefilled(1000, 100, 1000), finished(1001, "cancelled")])
    entry = logged.play(request, [prompted, began, prefilled(100, 40, 100)])
    rereading = entry.miss.lost.rereading
    assert (rereading.tokens, rereading.done_tokens, rereading.took_ms) == (100, 40, 100)


def test_a_changed_picture_is_not_blamed_on_the_text(logged):
    request = Request("r", None, (system(), QUESTION), api_call=ApiCall("/v1/messages"))
    for tile in (-(2**61) - 1, -9):
        tokens = [1, tile, *tokens_of(RULES)]
        events = [Prompted(at(0), RULES, tokens), started(0, 202), prefilled(9, 202, 9)]
        entry = logged.play(request, events)
    assert (entry.miss.changed.change, entry.miss.changed.token) == (Change("picture"), 2)


def test_a_remote_prompt_is_compared_as_text_and_has_no_known_cost(logged):
    for time in ("10:01", "10:02"):
        request = Request("r", None, (system(time), QUESTION), api_call=ApiCall("/v1/messages"))
        events = [Forwarded(at(0), "there"), started(5, None, None), emission(5), finished(6)]
        entry = logged.play(request, events)
    assert (entry.miss.changed.change.cause, entry.miss.changed.token) == ("clock", None)
    assert entry.avoidable_ms is None


PHRASES = [[0], [1, 2] * 9, list(range(20)), list(range(50))]
TOKENS = st.lists(st.sampled_from(PHRASES), max_size=12).map(lambda p: array("i", chain(*p)))


@given(TOKENS, TOKENS)
def test_repeated_runs_are_in_order_and_use_each_old_token_once(old, new):
    runs = repeated_runs(old, new, 0)
    indexes = [index for run in runs for index in run]
    assert indexes == sorted(set(indexes))
    assert len(indexes) <= len(old)
    assert all(bytes(list(new[run.start : run.stop])) in bytes(list(old)) for run in runs)


def test_moved_runs_are_found_whole():
    a, b = list(range(100, 140)), list(range(200, 250))
    runs = repeated_runs(array("i", [1, *a, *b]), array("i", [1, *b, 2, *a, *a]), 1)
    assert runs == [range(1, 51), range(52, 92)]


@pytest.mark.parametrize("period", [1, 7, 9])
@pytest.mark.parametrize("is_numbered", [False, True])
def test_text_that_repeats_itself_is_found_whole(period, is_numbered):
    text = [t for n in range(90) for t in (*range(period), *[100 + n % 10] * is_numbered)]
    old, new = array("i", [-1, *text, 50]), array("i", [-2, *text, 50, *text])
    assert sum(map(len, repeated_runs(old, new, 0))) == len(text) + 1


@given(*[st.text("ab 1:\n学", max_size=30)] * 4)
def test_both_excerpts_are_true_quotations(start, old, new, end):
    texts = start + old + end, start + new + end
    difference = first_difference(*texts)
    excerpts = difference.old, difference.new
    assert tuple(difference.before + e.changed + e.after for e in excerpts) == texts
