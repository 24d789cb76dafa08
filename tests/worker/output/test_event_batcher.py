"""Text that is held for merging goes out before the loop turns to long work for others."""

import pytest

from harness.fakes.clock import MS
from splitsecond.protocol.request import InlineImage
from tests.support.vision import circle
from tests.support.workers import ScriptedWorker


def holding_text(**settings):
    worker = ScriptedWorker(context=400, report_interval_ns=10_000 * MS, **settings)
    worker.script.reply = b"a reply that goes on for longer than all the work for others"
    writer = worker.submit("hi")
    worker.step_until(lambda: writer.emissions)
    worker.loop.step()
    [sequence] = worker.loop.scheduler.running
    assert len(writer.emissions) < len(sequence.tokens) - writer.prompt_tokens
    return worker, lambda: len(sequence.tokens) - writer.prompt_tokens - writer.tokens


def test_no_text_is_held_through_a_step_that_reads_another_prompt():
    worker, held_tokens = holding_text()
    held = []
    worker.during_step = lambda: held.append(held_tokens())
    reader = worker.submit("x" * 40, conversation="other")
    worker.step_until(lambda: reader.emissions)
    reads = [
        max(len(entry.tokens) for entry in entries) > 1 for entries in worker.steps[-len(held) :]
    ]
    during_reads = [count for count, is_read in zip(held, reads, strict=True) if is_read]
    assert len(during_reads) > 3
    assert not any(during_reads)


def test_no_text_is_held_while_another_chat_is_offloaded():
    worker, held_tokens = holding_text()
    held = []
    worker.script.take_save = lambda: held.append(held_tokens())
    worker.ask("other", conversation="other", max_tokens=4)
    assert held == [0]


def test_no_text_is_held_through_a_task():
    worker, held_tokens = holding_text()
    held = []
    worker.loop.queue.add_task(lambda: held.append(held_tokens()))
    worker.loop.step()
    assert held == [0]


@pytest.mark.parametrize("prefill", ["batched", "autoregressive"])
def test_text_is_still_merged_beside_short_steps(prefill):
    worker, held_tokens = holding_text()
    worker.submit("other", conversation="other", prefill=prefill)
    for _ in range(5):
        worker.loop.step()
    assert held_tokens() > 1


def test_no_text_is_held_while_a_picture_is_encoded():
    worker, held_tokens = holding_text(sees=True)
    held = []
    worker.during_encoding = lambda: held.append(held_tokens())
    worker.ask(("user", "What?", (InlineImage(circle("red").url),)), conversation="other")
    assert held == [0, 0]
