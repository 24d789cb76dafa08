"""Making a request ready for the loop: its choices settled, and its prompt in tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from splitsecond.errors import PlainError
from splitsecond.metrics.reasoning import CLOSING, OPENING
from splitsecond.protocol.events import Fault, Finished
from splitsecond.protocol.model import NO_PICTURES
from splitsecond.protocol.quantities import Clock
from splitsecond.protocol.request import Message, Request
from splitsecond.worker.backend import Vocabulary
from splitsecond.worker.choices import Choices
from splitsecond.worker.constraints.compiler import Compiler
from splitsecond.worker.guide import Guide, is_bound_from_start
from splitsecond.worker.job import Job
from splitsecond.worker.overflow import explain_overflow
from splitsecond.worker.pictures import Album, Gallery
from splitsecond.worker.prompt import PromptBuilder, readable
from splitsecond.worker.spelling import spelled

MOST_CHARACTERS_PER_TOKEN = 12  # a longer draft is taken not to fit, without holding others up


@dataclass(frozen=True)
class Preparation:
    prompts: PromptBuilder
    vocabulary: Vocabulary
    compiler: Compiler
    gallery: Gallery | None  # for a model that sees
    choices: Choices
    limit: int
    clock: Clock

    def prepare(self, job: Job) -> Finished | None:
        """Gives its refusal, if it cannot run."""
        self.choices.settle(job)
        fault: Fault = "prompt"
        try:
            if job.request.raw is None:
                self._build_prompt(job)
            else:
                self._take_prompt(job, job.request.raw)
            if (size := len(job.prompt)) < self.limit:
                fault = "constraint" if job.options.constraint else "tools"
                self._find_guide(job)
                return None
            fault = "length"
            size_of = partial(self._size_of, job)
            reason, leave_out = explain_overflow(size_of, job.request, size, self.limit)
        except PlainError as error:
            reason, leave_out = str(error), None
        return Finished(
            self.clock(), "error", reason, refused=True, leave_out=leave_out, fault=fault
        )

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

    def forget(self) -> None:
        self.prompts.forget()
        self.compiler.forget()
        if self.gallery:
            self.gallery.forget()

    def _build_prompt(self, job: Job) -> None:
        request = job.request
        if request.has_pictures:
            if not self.gallery:
                raise PlainError(NO_PICTURES)
            urls = (shown.url for message in request.messages for shown in message.pictures)
            job.album = Album(self.gallery, urls)
            if job.album.has_new:
                with job.timing("image"):
                    job.album.cut_new()
        with job.timing("template"):
            rendered, job.opens_reasoning = self._render(job, request.messages)
            job.prompt_text = readable(rendered)
        with job.timing("tokenize"):
            job.prompt = self._tokenize(job, rendered)
        if not job.prompt:
            raise PlainError("The model's chat template made an empty prompt.")

    def _render(self, job: Job, messages: Sequence[Message]) -> tuple[str, bool]:
        """With whether the template opened a block of reasoning."""
        try:
            rendered = self.prompts.render(messages, job.request.tools)
        except RecursionError as error:
            raise PlainError("A tool's parameters are nested too deeply.") from error
        is_open = rendered.rstrip().endswith(OPENING)
        if is_open and is_bound_from_start(job.request, job.options):
            rendered, is_open = f"{rendered}\n{CLOSING}\n\n", False
        return rendered + self.prompts.render_begun(job.request.begun), is_open

    def _tokenize(self, job: Job, rendered: str) -> list[int]:
        pictures = job.album.tokens if job.album else None
        return self.prompts.tokenize(rendered, pictures, is_unsent=job.is_unsent)

    def _size_of(self, job: Job, messages: Sequence[Message]) -> int:
        return len(self._tokenize(job, self._render(job, messages)[0]))

    def _find_guide(self, job: Job) -> None:
        if job.options.constraint or job.request.tools:
            with job.timing("constraint"):
                job.guide = Guide(job.request, job.options, self.compiler, job.opens_reasoning)

    def _take_prompt(self, job: Job, raw: str | tuple[int, ...]) -> None:
        with job.timing("tokenize"):
            if isinstance(raw, str):
                job.prompt, job.prompt_text = self.prompts.tokenize(raw), raw
            else:
                job.prompt, job.prompt_text = list(raw), spelled(raw, self.vocabulary)
        if not job.prompt:
            raise PlainError("The prompt is empty.")
