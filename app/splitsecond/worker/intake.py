"""Commands from the web process.

They are handled beside the decode loop, so that a refusal, a place in line or a stop never waits
for another request's step.
"""

from splitsecond.child.inside import Reporter
from splitsecond.child.wire import Cancel, Command, Submit
from splitsecond.errors import PlainError
from splitsecond.protocol import Clock, Finished
from splitsecond.worker.job import Job
from splitsecond.worker.prompt import PromptBuilder
from splitsecond.worker.waitlist import Waitlist


class Intake:
    def __init__(
        self, prompts: PromptBuilder, limit: int, waitlist: Waitlist, clock: Clock
    ) -> None:
        self._prompts = prompts
        self._limit = limit
        self._waitlist = waitlist
        self._clock = clock

    def handle(self, command: Command, report: Reporter) -> None:
        match command:
            case Cancel(request_id):
                self._waitlist.cancel(request_id)
            case Submit(request, sent_ns):
                job = Job(request, report, self._clock)
                job.spent("transit", sent_ns)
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
            has_history = any(message.role == "assistant" for message in job.request.messages)
            advice = "Shorten the message" + (", or start a new chat." if has_history else ".")
            raise PlainError(
                f"This prompt is {len(job.prompt):,} tokens, and the context holds "
                f"{self._limit:,} with the reply. {advice}"
            )
