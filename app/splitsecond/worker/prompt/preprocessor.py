"""Making a request ready for the loop: its choices settled, and its prompt in tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from splitsecond.errors import PlainError
from splitsecond.protocol.events import Fault, Finished
from splitsecond.protocol.model import NO_PICTURES
from splitsecond.protocol.quantities import Clock
from splitsecond.protocol.request import Message, Request
from splitsecond.worker.backend import Vocabulary
from splitsecond.worker.output.partial_calls import CallStart, PartialCalls
from splitsecond.worker.output.reasoning_parser import reasoning_parser_for
from splitsecond.worker.prompt.images import ImageCache, RequestImages
from splitsecond.worker.prompt.option_resolver import OptionResolver
from splitsecond.worker.prompt.overflow import explain_overflow
from splitsecond.worker.prompt.prompt_builder import PromptBuilder, readable
from splitsecond.worker.prompt.tokenizer_queries import spelled
from splitsecond.worker.request import WorkerRequest
from splitsecond.worker.structured.compiler import GrammarCompiler
from splitsecond.worker.structured.grammars import AnswerGrammar
from splitsecond.worker.structured.guided_decoder import (
    GuidedDecoder,
    call_matcher,
    is_bound_from_start,
)
from splitsecond.worker.structured.repeated_calls import follows_result, has_repeated_a_call

MAX_CHARACTERS_PER_TOKEN = 12  # a longer draft is taken not to fit, without holding others up


@dataclass(frozen=True)
class Preprocessor:
    prompts: PromptBuilder
    vocabulary: Vocabulary
    compiler: GrammarCompiler
    cut_calls: PartialCalls
    gallery: ImageCache | None  # for a model that sees
    choices: OptionResolver
    limit: int
    clock: Clock

    def prepare(self, job: WorkerRequest) -> Finished | None:
        """Gives its refusal, if it cannot run."""
        self.choices.settle(job)
        try:
            call = self._call_start(job)
            if job.request.raw is None:
                self._build_prompt(job, call)
            else:
                self._take_prompt(job, job.request.raw)
            if (size := len(job.prompt)) < self.limit:
                return self._find_guide(job, call)
            size_of = partial(self._size_of, job, call)
            reason, leave_out = explain_overflow(size_of, job.request, size, self.limit)
        except PlainError as error:
            return self._refusal("prompt", str(error))
        return self._refusal("length", reason, leave_out)

    def unsent_job(self, request: Request) -> WorkerRequest | None:
        """None for one that would be refused, or could not use what was read ahead."""
        job = WorkerRequest(request, lambda _report: None, self.clock, is_unsent=True)
        self.choices.settle(job)
        characters = sum(len(message.content) for message in request.messages)
        is_wanted = job.options.reuse and job.options.prefill != "autoregressive"
        if not is_wanted or characters > MAX_CHARACTERS_PER_TOKEN * self.limit:
            return None
        try:
            self._build_prompt(job, CallStart())
        except PlainError:
            return None
        return job if len(job.prompt) < self.limit else None

    def forget(self) -> None:
        self.prompts.forget()
        self.compiler.forget()
        if self.gallery:
            self.gallery.forget()

    def _call_start(self, job: WorkerRequest) -> CallStart:
        """A begun call starts afresh if it no longer fits, as when its tool has changed."""
        request = job.request
        if not request.partial_call:
            return CallStart()
        with job.timing("constraint"):
            for start in self.cut_calls.starts(request.id, request.partial_call):
                matcher = call_matcher(request, self.compiler)
                if matcher.take_text(start.text) and not matcher.is_complete:
                    return start
        return CallStart()

    def _build_prompt(self, job: WorkerRequest, call: CallStart) -> None:
        request = job.request
        if request.has_pictures:
            if not self.gallery:
                raise PlainError(NO_PICTURES)
            urls = (shown.url for message in request.messages for shown in message.pictures)
            job.album = RequestImages(self.gallery, urls)
            if job.album.has_new:
                with job.timing("image"):
                    job.album.cut_new()
        with job.timing("template"):
            rendered, job.opens_reasoning = self._render(job, call, request.messages)
            job.prompt_text = readable(rendered)
        with job.timing("tokenize"):
            job.prompt = self._tokenize(job, rendered)
        if not job.prompt:
            raise PlainError("The model's chat template made an empty prompt.")
        job.translator = reasoning_parser_for(
            self.prompts.style, self.vocabulary.markers, request.assistant_prefix
        )

    def _render(
        self, job: WorkerRequest, call: CallStart, messages: Sequence[Message]
    ) -> tuple[str, bool]:
        """With whether the template opened a block of reasoning."""
        try:
            rendered = self.prompts.render(messages, job.request.tools)
        except RecursionError as error:
            raise PlainError("A tool's parameters are nested too deeply.") from error
        style, assistant_prefix = self.prompts.style, job.request.assistant_prefix
        is_open = style.is_open_after(rendered)
        if is_bound_from_start(job.request, job.options):
            if is_open:
                rendered, is_open = f"{rendered}\n{style.closing}\n\n", False
            elif not assistant_prefix:
                rendered += style.direct
        rendered += self.prompts.render_begun(assistant_prefix, is_open=is_open)
        return rendered + self.prompts.render_call(call), is_open

    def _tokenize(self, job: WorkerRequest, rendered: str) -> list[int]:
        pictures = job.album.tokens if job.album else None
        return self.prompts.tokenize(rendered, pictures, is_unsent=job.is_unsent)

    def _size_of(self, job: WorkerRequest, call: CallStart, messages: Sequence[Message]) -> int:
        return len(self._tokenize(job, self._render(job, call, messages)[0]))

    def _find_guide(self, job: WorkerRequest, call: CallStart) -> Finished | None:
        request, options = job.request, job.options
        if not (options.constraint or request.tools):
            return None
        if options.constraint and self._must_answer(request):
            request = replace(request, tools=())  # they stay in the prompt, which is cached
        note_markup = partial(self.cut_calls.note, request.id)
        fault: Fault = "constraint"
        try:
            with job.timing("constraint"):
                if options.constraint and request.tools:  # alone first, to know which is at fault
                    self.compiler.matcher_for(AnswerGrammar(options.constraint))
                fault = "tools" if request.tools else fault
                job.guide = GuidedDecoder(
                    request, options, self.compiler, job.opens_reasoning, call.text, note_markup
                )
        except PlainError as error:
            return self._refusal(fault, str(error))
        return None

    def _must_answer(self, request: Request) -> bool:
        """A model that was not trained on tools echoes their markup, whatever it means to say."""
        if request.must_call or request.partial_call or not follows_result(request.messages):
            return False
        return not self.prompts.dialect.knows_tools or has_repeated_a_call(request.messages)

    def _refusal(self, fault: Fault, reason: str, leave_out: int | None = None) -> Finished:
        now = self.clock()
        return Finished(now, "error", reason, refused=True, leave_out=leave_out, fault=fault)

    def _take_prompt(self, job: WorkerRequest, raw: str | tuple[int, ...]) -> None:
        with job.timing("tokenize"):
            if isinstance(raw, str):
                job.prompt, job.prompt_text = self.prompts.tokenize(raw), raw
            else:
                job.prompt, job.prompt_text = list(raw), spelled(raw, self.vocabulary)
        if not job.prompt:
            raise PlainError("The prompt is empty.")
