"""The real worker around a scripted backend, whose tokens are bytes and whose reply is fixed."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from harness.vocabulary import END, ByteVocabulary
from splitsecond.child.inside import Reporter
from splitsecond.child.wire import Launch
from splitsecond.protocol import Clock, ModelInfo, Options
from splitsecond.worker.backend import Span
from splitsecond.worker.intake import Defer, Intake
from splitsecond.worker.loop import DecodeLoop
from splitsecond.worker.prompt import PromptBuilder
from splitsecond.worker.residency import Residency
from splitsecond.worker.service import Worker, serve
from splitsecond.worker.speed import ReadingSpeed
from splitsecond.worker.template import ChatTemplate
from splitsecond.worker.threads import FixedThreads
from splitsecond.worker.waitlist import Waitlist

CELLS = 8192
STEP_S = 0.0003
REPLY = b"It is **so**, says [a page](http://a.test):\n\n- one `thing`\n- and $x^2$ more"


class ScriptedBackend:
    def compute(self, span: Span, should_abort: Callable[[], bool] | None = None) -> bool:
        time.sleep(STEP_S)
        return True

    def keep(self, sequence: int, count: int) -> int:
        return count

    @contextmanager
    def sampling(self, options: Options, prompt: Sequence[int]) -> Iterator[Callable[[], int]]:
        yield partial(next, iter([*REPLY, END]))

    def use_threads(self, count: int) -> None:
        """It has one."""


def build(launch: Launch, report: Reporter, defer: Defer, clock: Clock) -> Worker:
    vocabulary, waitlist = ByteVocabulary(), Waitlist(clock)
    template = ChatTemplate("{% for m in messages %}{{ m.content }}<end>{% endfor %}", "", "")
    loop = DecodeLoop(
        ScriptedBackend(),
        vocabulary,
        Residency(CELLS, 8),
        FixedThreads(1),
        ModelInfo("Scripted", "none", "none", "CPU", 1, False, CELLS),
        Options(prefill="batched", prefill_chunk=128),
        0,
        ReadingSpeed(1, 1, doubling_depth=CELLS),
        time.process_time_ns,
    )
    intake = Intake(PromptBuilder(template, vocabulary), loop, waitlist, defer, clock)
    return Worker(intake, waitlist, loop)


if __name__ == "__main__":
    serve(build)
