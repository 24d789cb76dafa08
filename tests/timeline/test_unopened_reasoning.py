from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from splitsecond.protocol.events import Branched, CallPart, ToolAnswered, ToolAsked
from tests.support.events import at, continued, emission, finished, started, timeline

REMOTE = started(0, may_open_reasoning=True)


def reply_of(pieces, start=REMOTE):
    return timeline(start, *(emission(100 * n, text) for n, text in enumerate(pieces, 1)))


def calling(ms, text):
    call = replace(emission(ms + 10, ""), call=CallPart("clock", "{}"))
    ending = finished(ms + 20, "tool_calls"), ToolAsked(at(ms + 20)), ToolAnswered(at(ms + 30), "9")
    return emission(ms, text), call, *ending, continued(ms + 30), replace(REMOTE, at_ns=at(ms + 30))


@pytest.mark.parametrize(
    ("reasoning", "space", "answer"),
    [
        ("That is 42.\n", "\n\n", "It is 42."),
        ("That is 42\r\n", "\r\n", "42"),
        ("That is 42.", "", "It is 42."),
        ("That is 42. ", " ", "It is 42."),
        ("是42。", "", "答案是42。"),
        ("是42\n", "", "答案是42。"),
        ("Say “42.”", "", "```\n42\n```"),
        ("so (6 × 7)", " ", "it is 42"),
        ("It`s 42.\n", "\n", "42"),
        ("", "\n\n", "Hello"),
        ("думаю так", "", "Ответ"),
        ("So \\boxed{42}", "\n\n", "It is 42."),
        ("用户问好", "\n\n", "你好"),
        ("Try\n```py\nx = 1\n```\n", "\n", "```py\nx\n```"),
        ("They ask about `</think>`, and <think> or </think> too.\n", "\n", "It is a tag."),
        ("Hm.\n", "\n", "Like this.\n</think>\nSee?"),
    ],
)
def test_a_tag_between_two_texts_ends_reasoning(reasoning, space, answer):
    text = f"{reasoning}</think>{space}{answer}"
    for pieces in ([text], text):
        reply = reply_of(pieces)
        assert (reply.split.whole(), reply.text) == ((reasoning, answer), text)
    assert reply_of([text], started(0)).answer == text


@pytest.mark.parametrize(
    "text",
    [
        "Write `</think>` last.",
        "Write ``a ` b.</think>C`` last.",
        "See\n```\nHm.\n</think>\n\nYes\n```\nThere.",
        "See\n````\n```\n</think>\nYes",
        "- See\n  ~~~\n  </think>\n  Yes\n  ~~~",
        "See\n\n    </think>\n\nThere.",
        "The tag </think> ends it.",
        "It ends with </think>\nand no more.",
        'It is "</think>". Yes.',
        'It ends in "Done.</think>", I see.',
        "Use **</think>** or (</think>) or <b></think></b>.",
        "Yes. </think> is the tag.",
        "Yes.\n</think> is the tag.",
        "| Tag |\n|---|\n| </think> |\n\n> </think>\n\n- </think>\n\nThere.",
        "</think> is a tag.",
        "</think>标签结束推理。",
        "使用</think>标签。",
        "It is this:\n\n</think>\n\nNo more.",
        "1. </think>\n2. Other",
        "Like so\n<think>\nHm.\n</think>\nYes",
        "Here it is.\n</think>\n",
    ],
)
def test_a_tag_that_is_only_mentioned_stays_as_written(text):
    for pieces in ([text], text):
        reply = reply_of(pieces)
        assert (reply.split.whole(), reply.reasoning_ms) == (("", text), None)


@given(st.lists(st.sampled_from(["<think>", "</think>", "\n", " ", "`", "```", "a.", "B", ":"])))
def test_the_split_does_not_depend_on_the_cuts_and_loses_only_tags_and_space(pieces):
    text = "".join(pieces)
    reasoning, answer = reply_of(pieces).split.whole()
    assert (reasoning, answer) == reply_of(text).split.whole() == reply_of([text]).split.whole()
    dropped = text.removesuffix(answer).replace(reasoning, "", 1)
    assert "<think>" in text or dropped.rstrip() in ("", "</think>")


def test_the_figures_are_those_of_a_block_that_was_known_to_be_open():
    pieces = ["Six", " sevens.\n</", "think>", "\n\n", "It", " is 42."]
    for reply in (reply_of(pieces), reply_of(pieces, started(0, opens_reasoning=True))):
        assert (reply.reasoning_ms, reply.first_answer_ms) == (200, 500)


def test_reasoning_may_span_a_branch_and_a_continue():
    first = Branched(at(0), "Six"), REMOTE, emission(100, " sev"), emission(150, "ens.\n</th")
    second = replace(REMOTE, at_ns=at(200)), emission(300, "ink"), emission(320, ">\n42")
    reply = timeline(*first, finished(200, "length"), continued(200), *second)
    assert (reply.split.whole(), reply.reasoning_ms) == (("Six sevens.\n", "42"), 70)


def test_each_round_of_a_reply_with_tools_has_its_own_reasoning():
    rounds = *calling(100, "One.\n</think>"), *calling(200, "Two.\n</think>\nWait.")
    reply = timeline(REMOTE, *rounds, emission(300, "Three."), emission(400, "</think>Nine."))
    assert reply.split.whole() == ("One.\n\n\nTwo.\n\n\nThree.", "Wait.\n\nNine.")
    assert [exchange.answer for exchange in reply.exchanges] == ["", "Wait."]
    assert reply.first_answer_ms == 200


def test_a_server_that_opened_reasoning_in_one_round_would_do_so_in_the_next():
    reply = timeline(REMOTE, *calling(100, "<think>One</think>"), emission(200, "A.\n</think>\nB"))
    assert reply.answer == "A.\n</think>\nB"
