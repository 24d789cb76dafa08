"""The worker's real loop over a backend whose tokens are bytes and whose steps take known times."""

import dataclasses
from contextlib import contextmanager
from types import SimpleNamespace

from splitsecond.child.wire import Cancel, Forget, Measure, Submit
from splitsecond.metrics.round import Round
from splitsecond.protocol import Message, Options, Passage, Prompted, Request
from splitsecond.worker.backend import Marker
from splitsecond.worker.intake import Intake
from splitsecond.worker.loop import DecodeLoop
from splitsecond.worker.prompt import PromptBuilder
from splitsecond.worker.residency import Residency
from splitsecond.worker.speed import ReadingSpeed
from splitsecond.worker.template import ChatTemplate
from splitsecond.worker.waitlist import Waitlist
from tests.support.events import MODEL, MS, ManualClock

BOS, END, THINK = 256, 257, 258
STEP_MS, TOKEN_MS, SAMPLE_MS = 10, 2, 1


class ByteVocabulary:
    bos_text, eos_text, required_bos = "<s>", "<end>", None

    def __init__(self):
        self.markers = {
            "<s>": Marker(BOS, is_control=True),
            "<end>": Marker(END, is_control=True),
            "<think>": Marker(THINK, is_control=False),
        }

    def tokenize(self, text):
        # As in llama.cpp, a marker that is not a control token matches even in plain text.
        return [THINK if b == 255 else b for b in text.encode().replace(b"<think>", b"\xff")]

    def piece(self, token):
        return bytes([token]) if token < 256 else b""

    def spelling(self, token):
        return self.piece(token) or [b"<s>", b"<end>", b"<think>"][token - BOS]

    def ends_turn(self, token):
        return token == END


class ScriptedBackend:
    def __init__(self, clock, cells):
        self.reply = b"ok"
        self.spans = []
        self.sequences = {}
        self.can_trim = True
        self.during_step = lambda: None
        self._clock = clock
        self._cells = cells

    def compute(self, span, should_abort=None):
        held = self.sequences.setdefault(span.sequence, [])
        assert span.position == len(held)
        assert sum(map(len, self.sequences.values())) + len(span.tokens) <= self._cells
        self.spans.append(span)
        self.during_step()
        self._clock.advance(STEP_MS)
        if should_abort and should_abort():
            return False
        self._clock.advance(TOKEN_MS * len(span.tokens))
        held += span.tokens
        return True

    def keep(self, sequence, count):
        held = self.sequences.setdefault(sequence, [])
        del held[count if self.can_trim or count == len(held) else 0 :]
        return len(held)

    @contextmanager
    def sampling(self, options, prompt):
        tokens = iter([*self.reply, END])

        def sample():
            assert self.spans[-1].wants_logits
            self._clock.advance(SAMPLE_MS)
            return next(tokens)

        yield sample

    def use_threads(self, count):
        pass


class ScriptedWorker:
    """A prompt is its messages' bytes, with an end marker after each."""

    def __init__(self, context=100, sequences=3, report_interval_ns=0):
        self.clock = ManualClock()
        self.backend = ScriptedBackend(self.clock, context)
        self.timelines = {}
        self.prompt_texts = []
        self.batches = []
        self.stolen_ns = 0  # time in which the process did not run
        self.defer = lambda work: work()
        vocabulary = ByteVocabulary()
        template = ChatTemplate("{% for m in messages %}{{ m.content }}<end>{% endfor %}", "", "")
        self.threads = SimpleNamespace(for_step=lambda _tokens: MODEL.threads)
        self._waitlist = Waitlist(self.clock)
        prompts = PromptBuilder(template, vocabulary)
        self._loop = DecodeLoop(
            self.backend,
            vocabulary,
            Residency(context, sequences),
            self.threads,
            dataclasses.replace(MODEL, context=context),
            Options(prefill="batched", prefill_chunk=8),
            report_interval_ns,
            ReadingSpeed(4 * MS, 12 * MS, doubling_depth=1000),
            lambda: self.clock() - self.stolen_ns,
        )
        self._intake = Intake(
            prompts, self._loop, self._waitlist, lambda work: self.defer(work), self.clock
        )

    def submit(self, *texts, conversation="c", is_drawn=True, begun="", **options):
        request_id = str(len(self.timelines))
        self.timelines[request_id] = Round(self.clock())
        messages = tuple(t if isinstance(t, Message) else Message("user", t) for t in texts)
        request = Request(request_id, conversation, messages, Options(**options), is_drawn, begun)
        self._intake.handle(Submit(request, self.clock()), self._report)
        return request_id

    def cancel(self, request_id):
        self._intake.handle(Cancel(request_id), self._report)

    def forget(self, conversation):
        self._intake.handle(Forget(conversation), self._report)

    def estimate(self, text, **place):
        reports = []
        self._intake.handle(Measure(0, Passage(text, **place)), reports.append)
        return reports[0].estimate

    def run_next(self):
        job = self._waitlist.take()
        self._loop.run(job)
        return self.timelines[job.request.id]

    def ask(self, *texts, **options):
        self.submit(*texts, **options)
        return self.run_next()

    def _report(self, happened):
        self.batches.append(happened.events)
        for event in happened.events:
            timeline = self.timelines[happened.request_id]
            assert not timeline.finished
            if isinstance(event, Prompted):
                self.prompt_texts.append(event.text)
            else:
                timeline.add(event)
