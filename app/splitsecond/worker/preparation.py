"""Making a request ready for the loop: its choices settled, and its prompt in tokens."""

from dataclasses import dataclass

from splitsecond.errors import PlainError
from splitsecond.protocol import Clock, Finished, Request
from splitsecond.worker.backend import Vocabulary
from splitsecond.worker.choices import Choices
from splitsecond.worker.job import Job
from splitsecond.worker.overflow import explain_overflow
from splitsecond.worker.prompt import PromptBuilder, mended
from splitsecond.worker.spelling import spelled

MOST_CHARACTERS_PER_TOKEN = 12  # a longer draft is taken not to fit, without holding others up


@dataclass(frozen=True)
class Preparation:
    prompts: PromptBuilder
    vocabulary: Vocabulary
    choices: Choices
    limit: int
    clock: Clock

    def prepare(self, job: Job) -> Finished | None:
        """Gives its refusal, if it cannot run."""
        self.choices.settle(job)
        try:
            if job.request.raw is None:
                self._build_prompt(job)
            else:
                self._take_prompt(job, job.request.raw)
            if (size := len(job.prompt)) < self.limit:
                return None
            reason, leave_out = explain_overflow(self.prompts, job.request, size, self.limit)
        except PlainError as error:
            reason, leave_out = str(error), None
        return Finished(self.clock(), "error", reason, refused=True, leave_out=leave_out)

    def unsent_job(self, request: Request) -> Job | None:
        """None for one that would be refused, or could not use what was read ahead."""
        job = Job(request, lambda _report: None, self.clock, is_unsent=True)
        self.choices.settle(job)
        characters = sum(len(message.content) for message in request.messages)
        is_wanted = job.options.reuse and job.options.prefill != "autoregressive"
        if not is_wanted or characters > MOST_CHARACTERS_PER_TOKEN * self.limit:
            return None
        try:
            self._build_prompt(job)
        except PlainError:
            return None
        return job if len(job.prompt) < self.limit else None

    def _build_prompt(self, job: Job) -> None:
        with job.timing("template"):
            rendered = self.prompts.render(job.request.messages)
            job.opens_reasoning = rendered.rstrip().endswith("<think>")
            rendered += self.prompts.render_begun(job.request.begun)
            job.prompt_text = mended(rendered)
        with job.timing("tokenize"):
            job.prompt = self.prompts.tokenize(rendered, is_unsent=job.is_unsent)
        if not job.prompt:
            raise PlainError("The model's chat template made an empty prompt.")

    def _take_prompt(self, job: Job, raw: str | tuple[int, ...]) -> None:
        with job.timing("tokenize"):
            if isinstance(raw, str):
                job.prompt, job.prompt_text = self.prompts.tokenize(raw), raw
            else:
                job.prompt, job.prompt_text = list(raw), spelled(raw, self.vocabulary)
        if not job.prompt:
            raise PlainError("The prompt is empty.")
