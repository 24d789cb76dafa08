"""The worker as its process builds it, but in this one, where its logits can be read."""

import secrets

import llama_cpp
import numpy as np

from splitsecond.child.wire import Launch, Submit
from splitsecond.metrics.round import Round
from splitsecond.protocol import Emission, Message, Options, Request, system_clock
from splitsecond.settings import EngineSettings
from splitsecond.worker.assembly import build


class RealWorker:
    def __init__(self, path, clock=system_clock, **settings):
        settings = EngineSettings(**{"threads": 2, "context": 1024} | settings)
        self.parts = build(Launch(path, settings), lambda _report: None, lambda work: work(), clock)
        self._clock = clock
        self.vocabulary = self.parts.loop.vocabulary
        self.prompt = []
        self.logits = []  # of the last reply, one row for each emission

    def ask(self, *messages, conversation=None, **options):
        """Messages are (role, content), or text alone for the user's. Greedy unless told."""
        turns = tuple(Message("user", m) if isinstance(m, str) else Message(*m) for m in messages)
        options = Options(**{"temperature": 0, "max_tokens": 24} | options)
        request = Request("id", conversation or secrets.token_hex(), turns, options)
        timeline = Round(self._clock())
        self.logits = []

        def report(happened):
            for event in happened.events:
                timeline.add(event)

        self.parts.intake.handle(Submit(request, self._clock()), report)
        job = self.parts.waitlist.take()
        self.prompt = job.prompt
        emit = job.emit

        def emit_and_look(event):
            if isinstance(event, Emission):
                self.logits.append(self.latest_logits())
            emit(event)

        job.emit = emit_and_look
        self.parts.loop.run(job)
        return timeline

    def latest_logits(self):
        row = llama_cpp.llama_get_logits_ith(self.parts.loop.backend.handle, -1)
        return np.ctypeslib.as_array(row, [self.vocabulary.size]).copy()
