"""One client's many requests, and another's few."""

from collections import Counter

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from splitsecond.worker.prompt.preprocess_pool import PreprocessPool
from tests.support.workers import ScriptedWorker

REPLY = "twenty letters long."


def crowded(count, **sizes):
    worker = ScriptedWorker(**sizes)
    worker.script.reply = REPLY.encode()
    many = [worker.submit(f"{n}", conversation=None, client="greedy") for n in range(count)]
    worker.step_until(lambda: many[1].emissions)
    return worker, many


def test_a_newcomer_starts_at_once_though_another_has_every_sequence_and_a_backlog():
    worker, many = crowded(9)
    newcomer = worker.submit("hi", client="other")
    worker.step_until(lambda: newcomer.emissions)
    assert [reply.is_set_aside for reply in many[:3]] == [False, False, True]
    assert not any(reply.finished for reply in many)
    worker.settle()
    assert {reply.text for reply in (*many, newcomer)} == {REPLY}


def test_a_newcomer_that_needs_the_whole_context_waits_for_those_under_way_and_one_turn():
    worker, many = crowded(9)
    newcomer = worker.submit("x" * 90, client="other")
    worker.step_until(lambda: newcomer.emissions)
    assert sum(bool(reply.finished) for reply in many) == 4
    assert max(sum(e.kind == "set_aside" for e in reply.events) for reply in many) <= 2


def test_a_client_with_many_users_makes_way_for_another_client_and_its_users_for_each_other():
    worker = ScriptedWorker()
    worker.script.reply = REPLY.encode()
    many = [worker.submit("a", conversation=None, client="gateway", user=u) for u in "aaab"]
    worker.step_until(lambda: many[3].emissions)
    many += [worker.submit(u, conversation=None, client="gateway", user=u) for u in "cdef"]
    page = worker.submit("hi", client="page")
    worker.step_until(lambda: page.emissions)
    assert not any(reply.finished for reply in many)
    worker.settle()
    assert {reply.text for reply in (*many, page)} == {REPLY}


def test_a_clients_new_users_take_no_room_from_another_client():
    worker, pair = crowded(2, context=2000, sequences=8)
    users = [worker.submit("a", conversation=None, client="gateway", user=u) for u in "abcdefghi"]
    worker.step_until(lambda: users[-1].queued)
    worker.settle()
    assert not any(event.kind == "set_aside" for reply in pair for event in reply.events)


ASKERS = st.tuples(
    st.sampled_from(["a1", "a2", "b1", "c1"]), st.sampled_from([None, 1]), st.integers(1, 70)
)


@settings(max_examples=40)
@given(st.lists(ASKERS, min_size=2, max_size=7), st.integers(2, 4))
@example([("c1", 1, 3), ("a1", 1, 10), ("c1", None, 65)], 3)
def test_among_askers_that_never_stop_none_is_starved(askers, sequences):
    def ask(who, seed, length):
        said = (str(len(worker.timelines)) + "q" * length)[:length]
        return worker.submit(said, conversation=None, client=who[0], user=who, seed=seed)

    worker = ScriptedWorker(sequences=sequences)
    worker.script.reply = REPLY.encode()
    first = [ask(*asker) for asker in askers]
    latest = first
    while not all(reply.finished for reply in first):
        assert len(worker.steps) < 1500
        latest = [ask(*a) if r.finished else r for a, r in zip(askers, latest, strict=True)]
        worker.loop.step()


def test_a_clients_only_reply_is_never_preempted_for_a_newcomer():
    worker = ScriptedWorker(sequences=2)
    worker.script.reply = REPLY.encode()
    replies = [worker.submit(name, conversation=name, client=name) for name in "abc"]
    worker.settle()
    assert not any(event.kind == "set_aside" for reply in replies for event in reply.events)


def test_the_line_goes_by_turns():
    worker, many = crowded(9)
    others = [worker.submit(name, conversation=name, client="other") for name in "ab"]
    worker.loop.step()
    assert (others[1].queued.place, many[3].queued.place) == (1, 2)


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["a", "b1", "b2", "b3", "c"]), st.integers(1, 70), st.integers(0, 6)
        )
    )
)
@pytest.mark.slow
def test_whoever_asks_whenever_each_gets_its_whole_reply(arrivals):
    worker = ScriptedWorker()
    worker.script.reply = REPLY.encode()
    replies = []
    for who, length, steps in arrivals:
        replies.append(worker.submit(who[0] * length, conversation=None, client=who[0], user=who))
        for _ in range(steps):
            worker.loop.step()
    worker.settle()
    assert Counter(reply.text for reply in replies) == Counter([REPLY] * len(arrivals))
    assert all(min(reply.phases_ms.values()) >= 0 for reply in replies)


def test_one_that_waits_for_seeded_room_neither_holds_up_nor_preempts_the_unseeded():
    worker, many = crowded(2)
    seeded = [worker.submit("s", conversation=None, seed=1, client=name) for name in "ab"]
    worker.step_until(lambda: seeded[1].queued)
    newcomer = worker.submit("hi", client="c")
    worker.step_until(lambda: newcomer.emissions)
    assert not seeded[1].started
    assert not any(reply.is_set_aside for reply in many)


def test_clients_take_turns_at_long_preparation():
    pool = PreprocessPool()
    for work in ("a1", "a2", "a3", "b1"):
        pool(work, is_long=True, client=work[0])
    assert [pool.next_long() for _ in range(4)] == ["a1", "b1", "a2", "a3"]
