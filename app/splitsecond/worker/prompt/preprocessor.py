"""Making a request ready for the loop: its choices settled, and its prompt in tokens."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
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
from splitsecond.worker.prompt.prompt_builder import PromptBuilder, readable, spelled
from splitsecond.worker.request import WorkerRequest
from splitsecond.worker.structured.compiler import GrammarCompiler
from splitsecond.worker.structured.grammars import AnswerGrammar
from splitsecond.worker.structured.guided_decoder import (
    GuidedDecoder,
    call_matcher,
    follows_result,
    has_repeated_a_call,
    is_bound_from_start,
)

MAX_CHARACTERS_PER_TOKEN = 12  # A longer unsent message is assumed not to fit.

# Leaving turns out changes the prompt's start, so all of it is read again. That should be rare.
SHARE_TO_FILL = 0.75


@dataclass(frozen=True)
class Preprocessor:
    prompts: PromptBuilder
    vocabulary: Vocabulary
    compiler: GrammarCompiler
    partial_calls: PartialCalls
    image_cache: ImageCache | None  # for a model that sees
    option_resolver: OptionResolver
    limit: int
    clock: Clock

    def prepare(self, request: WorkerRequest) -> Finished | None:
        """Gives its refusal, if it cannot run."""
        self.option_resolver.settle(request)
        try:
            call = self._call_start(request)
            if request.body.raw is None:
                self._build_prompt(request, call)
            else:
                self._take_prompt(request, request.body.raw)
            if (size := len(request.prompt)) < self.limit:
                return self._attach_guided_decoder(request, call)
            size_of = partial(self._size_of, request, call)
            reason, leave_out = explain_overflow(size_of, request.body, size, self.limit)
        except PlainError as error:
            return self._refusal("prompt", str(error))
        return self._refusal("length", reason, leave_out)

    def unsent_request(self, body: Request) -> WorkerRequest | None:
        """None for one that would be refused, or could not use what was read ahead."""
        request = WorkerRequest(body, lambda _report: None, self.clock, is_unsent=True)
        self.option_resolver.settle(request)
        characters = sum(len(message.content) for message in body.messages)
        is_wanted = (
            request.sampling_params.reuse and request.sampling_params.prefill != "autoregressive"
        )
        if not is_wanted or characters > MAX_CHARACTERS_PER_TOKEN * self.limit:
            return None
        try:
            self._build_prompt(request, CallStart())
        except PlainError:
            return None
        return request if len(request.prompt) < self.limit else None

    def forget(self) -> None:
        self.prompts.forget()
        self.compiler.forget()
        if self.image_cache:
            self.image_cache.forget()

    def _call_start(self, request: WorkerRequest) -> CallStart:
        """A begun call starts afresh if it no longer fits, as when its tool has changed."""
        body = request.body
        if not body.partial_call:
            return CallStart()
        with request.timing("constraint"):
            for start in self.partial_calls.starts(body.id, body.partial_call):
                matcher = call_matcher(body, self.compiler)
                if matcher.take_text(start.text) and not matcher.is_complete:
                    return start
        return CallStart()

    def _build_prompt(self, request: WorkerRequest, call: CallStart) -> None:
        body = request.body
        if body.has_pictures:
            if not self.image_cache:
                raise PlainError(NO_PICTURES)
            urls = (shown.url for message in body.messages for shown in message.pictures)
            request.images = RequestImages(self.image_cache, urls)
            if request.images.has_new:
                with request.timing("image"):
                    request.images.cut_new()
        with request.timing("template"):
            rendered, request.opens_reasoning = self._render(request, call, body.messages)
            request.prompt_text = readable(rendered)
        with request.timing("tokenize"):
            request.prompt = self._tokenize(request, rendered)
        if not request.prompt:
            raise PlainError("The model's chat template made an empty prompt.")
        request.reasoning_parser = reasoning_parser_for(
            self.prompts.reasoning_format, self.vocabulary.special_tokens, body.assistant_prefix
        )

    def _render(
        self, request: WorkerRequest, call: CallStart, messages: Sequence[Message]
    ) -> tuple[str, bool]:
        """With whether the template opened a block of reasoning."""
        try:
            rendered = self.prompts.render(messages, request.body.tools)
        except RecursionError as error:
            raise PlainError("A tool's parameters are nested too deeply.") from error
        reasoning_format, assistant_prefix = (
            self.prompts.reasoning_format,
            request.body.assistant_prefix,
        )
        is_open = reasoning_format.is_open_after(rendered)
        if is_bound_from_start(request.body, request.sampling_params):
            if is_open:
                rendered, is_open = f"{rendered}\n{reasoning_format.closing}\n\n", False
            elif not assistant_prefix:
                rendered += reasoning_format.direct
        rendered += self.prompts.render_begun(assistant_prefix, is_open=is_open)
        return rendered + self.prompts.render_call(call), is_open

    def _tokenize(self, request: WorkerRequest, rendered: str) -> list[int]:
        pictures = request.images.tokens if request.images else None
        return self.prompts.tokenize(rendered, pictures, is_unsent=request.is_unsent)

    def _size_of(self, request: WorkerRequest, call: CallStart, messages: Sequence[Message]) -> int:
        return len(self._tokenize(request, self._render(request, call, messages)[0]))

    def _attach_guided_decoder(self, request: WorkerRequest, call: CallStart) -> Finished | None:
        body, options = request.body, request.sampling_params
        if not (options.constraint or body.tools):
            return None
        if options.constraint and self._must_answer(body):
            body = replace(body, tools=())  # they stay in the prompt, which is cached
        note_markup = partial(self.partial_calls.note, body.id)
        fault: Fault = "constraint"
        try:
            with request.timing("constraint"):
                if options.constraint and body.tools:  # alone first, to know which is at fault
                    self.compiler.matcher_for(AnswerGrammar(options.constraint))
                fault = "tools" if body.tools else fault
                request.guided_decoder = GuidedDecoder(
                    body, options, self.compiler, request.opens_reasoning, call.text, note_markup
                )
        except PlainError as error:
            return self._refusal(fault, str(error))
        return None

    def _must_answer(self, body: Request) -> bool:
        """A model that was not trained on tools echoes their markup, whatever it means to say."""
        if body.must_call or body.partial_call or not follows_result(body.messages):
            return False
        return not self.prompts.adapter.knows_tools or has_repeated_a_call(body.messages)

    def _refusal(self, fault: Fault, reason: str, leave_out: int | None = None) -> Finished:
        now = self.clock()
        return Finished(now, "error", reason, refused=True, leave_out=leave_out, fault=fault)

    def _take_prompt(self, request: WorkerRequest, raw: str | tuple[int, ...]) -> None:
        with request.timing("tokenize"):
            if isinstance(raw, str):
                request.prompt, request.prompt_text = self.prompts.tokenize(raw), raw
            else:
                request.prompt, request.prompt_text = list(raw), spelled(raw, self.vocabulary)
        if not request.prompt:
            raise PlainError("The prompt is empty.")


def explain_overflow(
    size_of: Callable[[Sequence[Message]], int], request: Request, tokens: int, limit: int
) -> tuple[str, int | None]:
    """The reason, and how many of the oldest turns should go, if that can help."""
    messages = request.messages
    starts = [index for index, message in enumerate(messages) if message.role == "user"]
    earlier_turns = len(starts) - 1

    def size_without(turns: int) -> int:
        return size_of(messages[: starts[0]] + messages[starts[turns] :])

    sizes = (
        f"This prompt is {tokens:,} tokens, and the context holds {limit:,}: no reply would fit."
    )
    if request.raw is not None:
        return f"{sizes} Shorten it.", None
    if earlier_turns > 0 and size_without(earlier_turns) < limit:
        room = SHARE_TO_FILL * limit
        return sizes, bisect_left(range(earlier_turns), True, key=lambda n: size_without(n) <= room)
    if request.assistant_prefix or messages[-1].role == "tool":
        return f"{sizes} This reply cannot grow any longer.", None
    if starts and starts[0] and size_of(messages[-1:]) < limit:
        return f"{sizes} Shorten the system prompt or the message.", None
    fewer = ", or give it fewer tools" if request.tools else ""
    return f"{sizes} Shorten the message{fewer}.", None
