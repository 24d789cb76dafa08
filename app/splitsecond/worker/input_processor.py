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
    preprocessor: Preprocessor
    loop: DecodeLoop
    draft_model: DraftModel | None
    submit_work: SubmitWork
    clock: Clock
    unsent: UnsentPrompts

    def handle(self, command: Command, report: Reporter) -> None:
        match command:
            case Cancel(request_id):
                self.loop.queue.cancel(request_id)
            case Submit(body, sent_ns):
                request = WorkerRequest(body, report, self.clock)
                request.spent("transit", sent_ns)
                self.unsent.note_sent(body.conversation or "")
                request.begin("queue")
                self.loop.queue.expect(request)
                # Even a short schema can take long to compile.
                is_long = _is_large(body) or bool(body.options.constraint or body.tools)
                self.submit_work(partial(self._admit, request), is_long=is_long, client=body.client)
            case PrefillAhead(_, draft):
                self.unsent.expect(command)
                build = partial(self.unsent.build, command, self._forget_texts)
                self.submit_work(build, is_long=bool(draft and _is_large(draft)), client=READ_AHEAD)
            case Query(number, CacheQuery() as inquiry):
                self._add_task(lambda: report(QueryReply(number, self._look_at_cache(inquiry))))
            case Query(number, Passage() | TokenizeRequest() | list() as question):
                is_long = _size_of(question) > LONG_TEXT
                self.submit_work(
                    lambda: report(QueryReply(number, self._answer(question))), is_long=is_long
                )
            case Forget(conversation):
                self.unsent.forget(conversation)
                self.submit_work(partial(self._forget, conversation))

    def _admit(self, request: WorkerRequest) -> None:
        if not request.has_ended:
            self._prepare(request)

    def _prepare(self, request: WorkerRequest) -> None:
        request.book()
        refusal = self.preprocessor.prepare(request)
        if request.has_ended:
            if (
                request.body.conversation
            ):  # it may have been deleted, and its texts remembered since
                self._add_task(self._forget_texts)
        elif refusal:
            self.loop.queue.discard(request)
            request.emit(refusal)
        else:
            self.loop.queue.add(request)

    def _forget(self, conversation: str) -> None:
        self._add_task(partial(self.loop.scheduler.forget, conversation))
        self._add_task(self._forget_texts)

    def _forget_texts(self) -> None:
        self.preprocessor.forget()
        if self.draft_model:
            self.draft_model.forget()

    def _add_task(self, work: Callable[[], None]) -> None:
        self.loop.queue.add_task(work)

    def _look_at_cache(self, inquiry: CacheQuery) -> QueryResult:
        if inquiry.clears_first:
            self.loop.kv_cache.clear()
            self._forget_texts()
        return self.loop.kv_cache.usage()

    def _answer(self, question: Passage | TokenizeRequest | list[int]) -> QueryResult:
        if isinstance(question, Passage):
            return self._estimate(question)
        if isinstance(question, TokenizeRequest):
            return tokens_of(question, self.preprocessor.prompts, self.preprocessor.vocabulary)
        try:
            return spelled(question, self.preprocessor.vocabulary)
        except PlainError as error:
            return Failed(str(error))

    def _estimate(self, passage: Passage) -> Estimate:
        tokens = self.preprocessor.prompts.count(passage.text)
        strategy = passage.prefill or self.preprocessor.option_resolver.defaults.prefill
        return Estimate(tokens, self.loop.prefill_costs.prefill_ms(tokens, passage.depth, strategy))


def _is_large(body: Request) -> bool:
    """Say whether its prompt may take long to build."""
    size = len(body.raw or body.assistant_prefix)
    size += len(body.partial_call.arguments) if body.partial_call else 0
    for said in body.messages:
        size += MESSAGE_COST + len(said.content) + sum(len(c.arguments + c.id) for c in said.calls)
    return size > LONG_TEXT or body.has_pictures


def _size_of(question: Passage | TokenizeRequest | list[int]) -> int:
    if isinstance(question, list):
        return len(question)
    return len(question.text if isinstance(question, Passage) else question.content)
