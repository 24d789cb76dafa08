"""Commands from the web process.

They are handled beside the decode loop, so that a refusal, a place in line or a stop never waits
for another request's step. Prompts are built on a further thread, since a huge paste takes seconds.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from splitsecond.child.inside import Reporter
from splitsecond.child.wire import (
    Answer,
    Answered,
    Ask,
    CacheInquiry,
    Cancel,
    Command,
    Forget,
    ReadAhead,
    Submit,
)
from splitsecond.errors import PlainError
from splitsecond.protocol import (
    Clock,
    Estimate,
    Failed,
    Finished,
    ModelInfo,
    Passage,
    Request,
    Text,
)
from splitsecond.worker.backend import Vocabulary
from splitsecond.worker.choices import Choices
from splitsecond.worker.drafts.model import DraftModel
from splitsecond.worker.job import Job
from splitsecond.worker.loop import DecodeLoop
from splitsecond.worker.overflow import explain_overflow
from splitsecond.worker.prompt import PromptBuilder, mended
from splitsecond.worker.spelling import spelled, tokens_of

# Has a function run on another thread, after those that were deferred before it.
Defer = Callable[[Callable[[], None]], None]

MOST_CHARACTERS_PER_TOKEN = 12  # a longer draft is taken not to fit, without holding others up


@dataclass(frozen=True)
class Intake:
    model: ModelInfo
    prompts: PromptBuilder
    vocabulary: Vocabulary
    choices: Choices
    loop: DecodeLoop
    draft_model: DraftModel | None
    defer: Defer
    clock: Clock
    _drafts: dict[str, Request | None] = field(default_factory=dict)  # not yet built

    def handle(self, command: Command, report: Reporter) -> None:
        match command:
            case Cancel(request_id):
                self.loop.waitlist.cancel(request_id)
                # Once more, in case its prompt is still being built.
                self.defer(partial(self.loop.waitlist.cancel, request_id))
            case Submit(request, sent_ns):
                job = Job(request, report, self.clock)
                job.spent("transit", sent_ns)
                self._drafts.pop(request.conversation or "", None)
                self.defer(partial(self._admit, job, self.clock()))
            case ReadAhead(conversation, draft):
                self._drafts[conversation] = draft
                self.defer(partial(self._read_ahead, conversation))
            case Ask(number, CacheInquiry() as inquiry):
                self._chore(lambda: report(Answered(number, self._look_at_cache(inquiry))))
            case Ask(number, Passage() | Text() | list() as question):
                self.defer(lambda: report(Answered(number, self._answer(question))))
            case Forget(conversation):
                self._drafts.pop(conversation, None)
                self.defer(partial(self._forget, conversation))

    def _admit(self, job: Job, arrived_ns: int) -> None:
        job.spent("queue", arrived_ns)
        limit = self.model.context
        self.choices.settle(job)
        try:
            if job.request.raw is None:
                self._build_prompt(job)
            else:
                self._take_prompt(job, job.request.raw)
            if len(job.prompt) < limit:
                return self.loop.waitlist.add(job)
            reason, leave_out = explain_overflow(self.prompts, job.request, len(job.prompt), limit)
        except PlainError as error:
            reason, leave_out = str(error), None
        return job.emit(Finished(self.clock(), "error", reason, refused=True, leave_out=leave_out))

    def _build_prompt(self, job: Job) -> None:
        with job.timing("template"):
            rendered = self.prompts.render(job.request.messages)
            job.opens_reasoning = rendered.rstrip().endswith("<think>")
            rendered += self.prompts.render_begun(job.request.begun)
            job.prompt_text = mended(rendered)
        with job.timing("tokenize"):
            job.prompt = self.prompts.tokenize(rendered, is_draft=job.is_draft)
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

    def _forget(self, conversation: str) -> None:
        self.loop.waitlist.set_draft(conversation, None)
        self._chore(partial(self.loop.roster.forget, conversation))
        self._chore(self._forget_texts)

    def _forget_texts(self) -> None:
        self.prompts.forget()
        if self.draft_model:
            self.draft_model.forget()

    def _read_ahead(self, conversation: str) -> None:
        try:
            request = self._drafts.pop(conversation)
        except KeyError:  # a later draft was built in its place, or the message was sent
            return
        job = self._draft_job(request) if request else None
        self.loop.waitlist.set_draft(conversation, job)
        if not job:
            self._chore(partial(self.loop.keeper.drop_draft, conversation))

    def _draft_job(self, request: Request) -> Job | None:
        """None for one that would be refused, or could not use what was read ahead."""
        job, limit = (
            Job(request, lambda _report: None, self.clock, is_draft=True),
            self.model.context,
        )
        self.choices.settle(job)
        characters = sum(len(message.content) for message in request.messages)
        is_wanted = job.options.reuse and job.options.prefill != "autoregressive"
        if not is_wanted or characters > MOST_CHARACTERS_PER_TOKEN * limit:
            return None
        try:
            self._build_prompt(job)
        except PlainError:
            return None
        return job if len(job.prompt) < limit else None

    def _chore(self, work: Callable[[], None]) -> None:
        self.loop.waitlist.add_chore(work)

    def _look_at_cache(self, inquiry: CacheInquiry) -> Answer:
        if inquiry.clears_first:
            self.loop.keeper.clear()
            self._forget_texts()
        return self.loop.keeper.usage()

    def _answer(self, question: Passage | Text | list[int]) -> Answer:
        if isinstance(question, Passage):
            return self._estimate(question)
        if isinstance(question, Text):
            return tokens_of(question, self.prompts, self.vocabulary)
        try:
            return spelled(question, self.vocabulary)
        except PlainError as error:
            return Failed(str(error))

    def _estimate(self, passage: Passage) -> Estimate:
        tokens = self.prompts.count(passage.text)
        strategy = passage.prefill or self.choices.defaults.prefill
        return Estimate(tokens, self.loop.speed.reading_ms(tokens, passage.depth, strategy))
