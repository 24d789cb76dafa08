"""A worker in this process, which takes a step only when it is told to."""

from splitsecond.child.wire import CacheQuery, Cancel, Forget, PrefillAhead, Query, Submit
from splitsecond.protocol.events import Prompted
from splitsecond.protocol.request import Message, Request
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.protocol.tokens import Passage
from splitsecond.timeline.round import Round

_OF_REQUEST = (
    "is_from_page",
    "assistant_prefix",
    "may_persist",
    "cache_salt",
    "group",
    "tools",
    "must_call",
    "has_rounds",
    "client",
    "user",
)


class SteppedWorker:
    """A message is given as the user's text, or as a `Message`'s fields."""

    options = SamplingParams()

    def __init__(self, parts, clock):
        self.parts, self.loop, self.clock = parts, parts.loop, clock
        self.disk = self.loop.kv_cache.host_cache.disk
        self.timelines = {}
        self.prompt_texts = []
        self.batches = []

    def request(self, request_id, *said, conversation="c", **choices):
        messages = tuple(Message("user", m) if isinstance(m, str) else Message(*m) for m in said)
        fields = {name: choices.pop(name) for name in _OF_REQUEST if name in choices}
        options = SamplingParams(**choices).over(self.options)
        return Request(
            request_id, conversation, messages, options, **{"is_from_page": True} | fields
        )

    def submit(self, *said, **choices):
        """Submit a request and return its timeline, whose `id` is the request's."""
        timeline = Round(self.clock())
        timeline.id = str(len(self.timelines))
        self.timelines[timeline.id] = timeline
        self.handle(Submit(self.request(timeline.id, *said, **choices), self.clock()))
        return timeline

    def ask(self, *said, **choices):
        timeline = self.submit(*said, **choices)
        self.step_until(lambda: timeline.finished)
        return timeline

    def type(self, *said, conversation="c", **choices):
        unsent = self.request("draft", *said, conversation=conversation, **choices)
        self.handle(PrefillAhead(conversation, unsent if said else None))

    def cancel(self, request_id):
        self.handle(Cancel(request_id))

    def forget(self, conversation):
        self.handle(Forget(conversation))

    def estimate(self, text, **place):
        return self.answer(Passage(text, **place))

    def usage(self, *, clears_first=False):
        if self.disk:
            self.disk.wait()
        return self.answer(CacheQuery(clears_first))

    def answer(self, question):
        reports = []
        self.parts.input_processor.handle(Query(0, question), reports.append)
        self.step_until(lambda: reports)
        return reports[0].answer

    def step_until(self, is_reached):
        while not is_reached():
            assert self.loop.step() or is_reached(), "the worker has nothing left to do"

    def settle(self):
        while self.loop.step():
            pass

    def shut_down(self):
        self.loop.queue.close()
        self.loop.run()

    def handle(self, command):
        self.parts.input_processor.handle(command, self._report)

    def _report(self, happened):
        self.batches.append(happened.events)
        for event in happened.events:
            timeline = self.timelines[happened.request_id]
            assert not timeline.finished
            if isinstance(event, Prompted):
                self.prompt_texts.append(event.text)
            else:
                timeline.add(event)
