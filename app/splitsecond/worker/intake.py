"""Commands from the web process.

They are handled beside the decode loop, so that a refusal, a place in line or a stop never waits
for another request's step. Prompts are built on a further thread, since a huge paste takes seconds.
"""

from collections.abc import Callable
from functools import partial

from splitsecond.child.inside import Reporter
from splitsecond.child.wire import Cancel, Command, Submit
from splitsecond.errors import PlainError
from splitsecond.protocol import Clock, Finished
from splitsecond.worker.job import Job
from splitsecond.worker.prompt import PromptBuilder
from splitsecond.worker.waitlist import Waitlist

# Has a function run on another thread, after those that were deferred before it.
Defer = Callable[[Callable[[], None]], None]


class Intake:
    def __init__(
        self, prompts: PromptBuilder, limit: int, waitlist: Waitlist, defer: Defer, clock: Clock
    ) -> None:
        self._prompts = prompts
        self._limit = limit
        self._waitlist = waitlist
        self._defer = defer
        self._clock = clock

    def handle(self, command: Command, report: Reporter) -> None:
        match command:
            case Cancel(request_id):
                self._waitlist.cancel(request_id)
                # Once more, in case its prompt is still being built.
                self._defer(partial(self._waitlist.cancel, request_id))
            case Submit(request, sent_ns):
                job = Job(request, report, self._clock)
                job.spent("transit", sent_ns)
                self._defer(partial(self._admit, job, self._clock()))

    def _admit(self, job: Job, arrived_ns: int) -> None:
        job.spent("queue", arrived_ns)
        try:
            self._build_prompt(job)
        except PlainError as error:
            job.emit(Finished(self._clock(), "error", str(error), refused=True))
        else:
            self._waitlist.add(job)

    def _build_prompt(self, job: Job) -> None:
        with job.timing("template"):
            rendered = self._prompts.render(job.request.messages)
        with job.timing("tokenize"):
            job.prompt = self._prompts.tokenize(rendered)
        if not job.prompt:
            raise PlainError("The model's chat template made an empty prompt.")
        if len(job.prompt) >= self._limit:
            advice = "Start a new chat." if self._fits_alone(job) else "Shorten the message."
            raise PlainError(
                f"This prompt is {len(job.prompt):,} tokens, and the context holds "
                f"{self._limit:,} with the reply. {advice}"
            )

    def _fits_alone(self, job: Job) -> bool:
        *earlier, last = job.request.messages
        prompts = self._prompts
        return bool(earlier) and len(prompts.tokenize(prompts.render([last]))) < self._limit
