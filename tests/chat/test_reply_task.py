"""A reply's task, driven through the manager with no socket in between."""

import asyncio

import pytest

from harness.fakes.clock import T0, ManualClock
from harness.fakes.scripted_engine import ScriptedEngine
from splitsecond.booth.config import BoothConfig
from splitsecond.chat.reply_task import UNEXPECTED
from splitsecond.chat.requests import SendParams, UnsentMessage
from splitsecond.main import connect
from splitsecond.store.opening import open_database
from tests.support.events import finished


class Chat:
    def __init__(self, services, engine):
        self.services = services
        self.engine = engine
        self.replies = services.replies
        self.conversation = services.chats.visit("c")

    def send(self, message, answers=1, **fields):
        params = SendParams(T0, answers=answers)
        return self.replies.send(self.conversation, UnsentMessage(message, **fields), params)

    async def answer(self, task, text, finish="stop"):
        self.engine.arrivals.get_nowait().answer(text, finish)
        await task.is_over.wait()
        return task

    async def refuse(self, task):
        with task.followed():
            self.engine.arrivals.get_nowait().play(finished(1, "error", "Too long.", refused=True))
            await task.is_over.wait()
        return task


@pytest.fixture
def run(tmp_path):
    async def main(scenario):
        clock = ManualClock()
        engine = ScriptedEngine(clock)
        with open_database(tmp_path) as database:
            services = await connect(database, engine, None, clock, {}, BoothConfig())
            await scenario(Chat(services, engine))
            await services.replies.close()

    return lambda scenario: asyncio.run(main(scenario))


def test_a_stop_straight_after_send_reaches_the_engine_before_the_message_is_stored(run):
    async def scenario(chat):
        task = chat.send("Hi", answers=2)
        chat.replies.stop(task.id)
        assert chat.engine.cancelled == [turn.id for turn in task.turns]
        assert not chat.conversation.is_stored
        await task.is_over.wait()
        assert [turn.timeline.state for turn in task.turns] == ["stopped", "stopped"]
        assert chat.conversation.is_stored
        assert chat.services.monitor.ended == 2

    run(scenario)


def test_a_second_rollback_leaves_a_message_that_was_sent_again(run):
    async def scenario(chat):
        refused = await chat.refuse(chat.send("Hi", id="t"))
        assert (chat.conversation.turns, chat.conversation.record.title) == ({}, None)
        await chat.answer(chat.send("Hi", id="t"), "Hello")
        record = chat.conversation.record
        await refused.roll_back()
        assert (chat.conversation.record, list(chat.conversation.turns)) == (record, ["t"])
        assert len(chat.services.chats.history.turns("c")) == 1

    run(scenario)


def test_a_second_rollback_leaves_a_later_continuation(run):
    async def scenario(chat):
        [turn] = (await chat.answer(chat.send("Hi"), "One", "length")).turns
        refused = await chat.refuse(chat.replies.resume(chat.conversation, turn, SendParams(T0)))
        assert len(turn.timeline.rounds) == 1
        await chat.answer(chat.replies.resume(chat.conversation, turn, SendParams(T0)), " two")
        await refused.roll_back()
        assert turn.timeline.text == "One two"

    run(scenario)


def test_a_rollback_keeps_a_title_that_was_changed_since(run):
    async def scenario(chat):
        task = chat.send("Hi")
        await chat.services.chats.rename("c", "Mine")
        await chat.refuse(task)
        assert (chat.conversation.record.title, chat.conversation.record.leaf) == ("Mine", None)

    run(scenario)


def test_a_request_that_cannot_be_submitted_ends_its_turn(run):
    async def scenario(chat):
        chat.engine.submit = lambda _: 1 / 0
        task = chat.send("Hi")
        await task.is_over.wait()
        assert task.turns[0].timeline.finished.error == UNEXPECTED
        assert (chat.conversation.writing, chat.services.monitor.begun) == ([], 0)

    run(scenario)
