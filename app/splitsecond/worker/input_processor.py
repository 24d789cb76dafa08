"""Commands from the web process.

They are handled beside the decode loop, so that a refusal, a place in line or a stop never waits
for another request's step.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from splitsecond.child.parent import Reporter
from splitsecond.child.wire import (
    CacheQuery,
    Cancel,
    Command,
    Forget,
    PrefillAhead,
    Query,
    QueryReply,
    QueryResult,
    Submit,
)
from splitsecond.errors import PlainError
from splitsecond.protocol.model import ModelInfo
from splitsecond.protocol.quantities import Clock
from splitsecond.protocol.request import Request
from splitsecond.protocol.status import Failed
from splitsecond.protocol.tokens import Estimate, Passage, TokenizeRequest
from splitsecond.worker.loop import DecodeLoop
from splitsecond.worker.prompt.preprocess_pool import READ_AHEAD, SubmitWork
from splitsecond.worker.prompt.preprocessor import Preprocessor
from splitsecond.worker.prompt.tokenizer_queries import spelled, tokens_of
from splitsecond.worker.prompt.unsent_prompts import UnsentPrompts
from splitsecond.worker.request import WorkerRequest
from splitsecond.worker.spec_decode.draft_model_proposer import DraftModel

LONG_TEXT = 50_000  # characters, which take some 50 ms to tokenise
MESSAGE_COST = 100  # in characters, for rendering it and for a call to the tokenizer


@dataclass(frozen=True)
class InputProcessor:
    model: ModelInfo
    preparation: Preprocessor
    loop: DecodeLoop
    draft_model: DraftModel | None
    defer: SubmitWork
    clock: Clock
    unsent: UnsentPrompts

    def handle(self, command: Command, report: Reporter) -> None:
        match command:
            case Cancel(request_id):
                self.loop.waitlist.cancel(request_id)
            case Submit(request, sent_ns):
                job = WorkerRequest(request, report, self.clock)
                job.spent("transit", sent_ns)
                self.unsent.note_sent(request.conversation or "")
                job.begin("queue")
                self.loop.waitlist.expect(job)
                # Even a short schema can take long to compile.
                is_long = _is_large(request) or bool(request.options.constraint or request.tools)
                self.defer(partial(self._admit, job), is_long=is_long, client=request.client)
            case PrefillAhead(_, draft):
                self.unsent.expect(command)
                build = partial(self.unsent.build, command, self._forget_texts)
                self.defer(build, is_long=bool(draft and _is_large(draft)), client=READ_AHEAD)
            case Query(number, CacheQuery() as inquiry):
                self._chore(lambda: report(QueryReply(number, self._look_at_cache(inquiry))))
            case Query(number, Passage() | TokenizeRequest() | list() as question):
                is_long = _size_of(question) > LONG_TEXT
                self.defer(
                    lambda: report(QueryReply(number, self._answer(question))), is_long=is_long
                )
            case Forget(conversation):
                self.unsent.forget(conversation)
                self.defer(partial(self._forget, conversation))

    def _admit(self, job: WorkerRequest) -> None:
        if not job.has_ended:
            self._prepare(job)

    def _prepare(self, job: WorkerRequest) -> None:
        job.book()
        refusal = self.preparation.prepare(job)
        if job.has_ended:
            if job.request.conversation:  # it may have been deleted, and its texts remembered since
                self._chore(self._forget_texts)
        elif refusal:
            self.loop.waitlist.let_go(job)
            job.emit(refusal)
        else:
            self.loop.waitlist.add(job)

    def _forget(self, conversation: str) -> None:
        self._chore(partial(self.loop.roster.forget, conversation))
        self._chore(self._forget_texts)

    def _forget_texts(self) -> None:
        self.preparation.forget()
        if self.draft_model:
            self.draft_model.forget()

    def _chore(self, work: Callable[[], None]) -> None:
        self.loop.waitlist.add_chore(work)

    def _look_at_cache(self, inquiry: CacheQuery) -> QueryResult:
        if inquiry.clears_first:
            self.loop.keeper.clear()
            self._forget_texts()
        return self.loop.keeper.usage()

    def _answer(self, question: Passage | TokenizeRequest | list[int]) -> QueryResult:
        if isinstance(question, Passage):
            return self._estimate(question)
        if isinstance(question, TokenizeRequest):
            return tokens_of(question, self.preparation.prompts, self.preparation.vocabulary)
        try:
            return spelled(question, self.preparation.vocabulary)
        except PlainError as error:
            return Failed(str(error))

    def _estimate(self, passage: Passage) -> Estimate:
        tokens = self.preparation.prompts.count(passage.text)
        strategy = passage.prefill or self.preparation.choices.defaults.prefill
        return Estimate(tokens, self.loop.speed.reading_ms(tokens, passage.depth, strategy))


def _is_large(request: Request) -> bool:
    """Say whether its prompt may take long to build."""
    size = len(request.raw or request.assistant_prefix)
    size += len(request.partial_call.arguments) if request.partial_call else 0
    for said in request.messages:
        size += MESSAGE_COST + len(said.content) + sum(len(c.arguments + c.id) for c in said.calls)
    return size > LONG_TEXT or request.has_pictures


def _size_of(question: Passage | TokenizeRequest | list[int]) -> int:
    if isinstance(question, list):
        return len(question)
    return len(question.text if isinstance(question, Passage) else question.content)
