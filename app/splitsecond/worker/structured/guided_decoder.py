"""The guided decoder, which masks one reply's tokens to its constraint or its tool calls."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce

from splitsecond.errors import PlainError
from splitsecond.protocol.events import Finish
from splitsecond.protocol.request import Message, Request, Tool
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.timeline.reasoning import ReasoningSplit
from splitsecond.worker.backend import TokenMask
from splitsecond.worker.output.detokenizer import IncrementalDetokenizer, TextDelta, joined
from splitsecond.worker.output.tool_call_parser import ToolCallParser
from splitsecond.worker.structured.compiler import GrammarCompiler, GrammarMatcher
from splitsecond.worker.structured.grammars import AnswerGrammar, CallGrammar

MAX_DIGITS = 20  # A run of this many digits holds any 64-bit number.


def follows_result(messages: Sequence[Message]) -> bool:
    return bool(messages) and messages[-1].role == "tool"


def is_bound_from_start(request: Request, options: SamplingParams) -> bool:
    begins_with_call = request.must_call or (request.partial_call and not request.assistant_prefix)
    return bool(options.constraint or begins_with_call)


def call_matcher(request: Request, compiler: GrammarCompiler) -> GrammarMatcher:
    grammar = CallGrammar(_callable_tools(request), compiler.call_format, bool(request.must_call))
    return compiler.matcher_for(grammar)


def _callable_tools(request: Request) -> list[Tool]:
    forced = request.must_call
    return [tool for tool in request.tools if not forced or tool.name in forced]


class GuidedDecoder:
    """One request's matchers and parser. Creating it raises `PlainError` for an invalid grammar.

    A partial call resumes from `call_start`. `note_markup` receives the markup of one cut short.
    """

    def __init__(
        self,
        request: Request,
        options: SamplingParams,
        compiler: GrammarCompiler,
        is_reasoning: bool,
        call_start: str = "",
        note_markup: Callable[[str], None] = lambda _markup: None,
    ) -> None:
        is_call = bool(request.must_call or request.partial_call)
        is_bound = is_bound_from_start(request, options)
        self._call_tokens = compiler.call_tokens
        self._vocabulary = compiler.vocabulary
        self._note_markup = note_markup
        # These are the grammars that the reply can still match. With none, it is unconstrained.
        self._matchers: list[GrammarMatcher] = []
        self._answer: GrammarMatcher | None = None
        self._trailing_digits = 0
        self._count_digits((call_start or request.assistant_prefix).encode())
        self._has_schema = bool(options.constraint and options.constraint.kind == "json_schema")
        self._follows_result = follows_result(request.messages)
        self._forced: list[int] = []  # These tokens come next, whatever is sampled.
        if options.constraint:
            self._answer = compiler.matcher_for(AnswerGrammar(options.constraint))
            if not is_call:
                if not self._answer.take_text(request.assistant_prefix):
                    raise PlainError(
                        "The reply cannot go on from a start that does not match its constraint."
                    )
                self._matchers.append(self._answer)
        # A stop string would leave constrained text invalid.
        text = IncrementalDetokenizer(() if is_bound else options.stop or ())
        self._text: IncrementalDetokenizer | ToolCallParser = text
        if names := [tool.name for tool in _callable_tools(request)]:
            self._call = call_matcher(request, compiler)
            if is_call or (is_bound and not request.assistant_prefix):
                self._matchers.append(self._call)
            split = ReasoningSplit(is_open=is_reasoning)
            self._text = ToolCallParser(
                compiler.call_format, names, text, split, self._may_open, opens_late=not is_bound
            )
            if is_call:
                self._call.take_text(call_start)
                self._text.resume_call(call_start)
            else:
                self._text.resume_text(request.assistant_prefix)

    @property
    def has_stopped(self) -> bool:
        return self._text.has_stopped

    @property
    def is_bound(self) -> bool:
        return bool(self._matchers)

    @property
    def finish(self) -> Finish | None:
        """Return the finish reason once nothing can follow, which saves an end-of-turn step."""
        if len(self._matchers) != 1 or not self._matchers[0].is_complete:
            return None
        return "tool_calls" if self._is_in_call else "stop"

    @property
    def _is_in_call(self) -> bool:
        return isinstance(self._text, ToolCallParser) and self._text.is_in_call

    @property
    def may_call_again(self) -> bool:
        """Return whether a reply that follows a tool's result can still be a call or the answer."""
        return self._follows_result and len(self._matchers) > 1

    def keep_call_if_chosen(self, favourite: int) -> None:
        """Rule out a further call unless it allows the model's unconstrained choice of token."""
        if not self._call.allows(favourite):
            self._matchers.remove(self._call)

    def fits_answer(self, token: int) -> bool:
        """Return whether the answer's constraint allows this token next."""
        return any(matcher is self._answer and matcher.allows(token) for matcher in self._matchers)

    def allowed(self) -> TokenMask | None:
        """Return the token mask. Raise `ComputeError` if a grammar outgrows llguidance's limits."""
        if not self._matchers:
            return None
        allowed = reduce(operator.or_, (matcher.allowed() for matcher in self._matchers))
        is_json = self._is_in_call or self._has_schema
        is_long_number = is_json and self._trailing_digits >= MAX_DIGITS
        return self._without_digits(allowed) if is_long_number else allowed

    def substitute(self, token: int, piece: bytes) -> int:
        """Return the token to use in place of the sampled one, which is usually the same."""
        # A lone brace usually precedes a line break. Denied that, a model starts keys with junk.
        if self._has_schema and not self._is_in_call and piece.lstrip(b" [") == b"{":
            return self._matchers[0].with_quote(token)
        # A call that ends `"}`, `}` would miss the cache in the next prompt, which has `"`, `}}`.
        if self._is_in_call and not self._forced and piece.endswith(b"}") and piece.isascii():
            self._forced = self._call.ending_from(token)
        return self._forced.pop(0) if self._forced else token

    def add(self, token: int, piece: bytes, now_ns: int, is_drafted: bool) -> TextDelta | None:
        # The last matcher is kept even if it fails, so that the next step reports its error.
        self._matchers = [
            matcher for matcher in self._matchers if matcher.take(token)
        ] or self._matchers[:1]
        self._count_digits(piece)
        return self._text.add(self._call_tokens.get(token, piece), now_ns, is_drafted)

    def flush(self) -> TextDelta | None:
        if isinstance(self._text, IncrementalDetokenizer):
            return self._text.flush()
        # What can no longer be the answer is a call, even if the cut came inside its marker.
        opened = self._text.open() if self._matchers == [self._call] else None
        self._note_markup("" if self.finish else self._text.markup)
        return joined([opened, self._text.flush()])

    def _may_open(self, call_so_far: str) -> bool:
        opens = (
            self._call in self._matchers if self._matchers else self._call.take_text(call_so_far)
        )
        if opens:
            self._matchers = [self._call]
        return opens

    def _count_digits(self, piece: bytes) -> None:
        digits = len(piece) - len(piece.rstrip(b"0123456789"))
        self._trailing_digits = digits + (self._trailing_digits if digits == len(piece) else 0)

    def _without_digits(self, allowed: TokenMask) -> TokenMask:
        """End a number that runs on, since a schema can bound its value but not its digits."""
        is_in_string = allowed[self._vocabulary.tokenize("x")[-1]]
        if is_in_string:
            return allowed
        others = allowed.copy()
        for token in allowed.nonzero()[0].tolist():
            others[token] = not self._vocabulary.piece(token)[:1].isdigit()
        return others if others.any() else allowed
