"""Holds one reply to its constraint or its tools: the tokens it may take, and what they say."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import takewhile

from splitsecond.errors import PlainError
from splitsecond.protocol.events import Finish
from splitsecond.protocol.request import Message, Request, Tool
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.timeline.reasoning import ReasoningSplit
from splitsecond.worker.backend import TokenMask, Vocabulary
from splitsecond.worker.output.detokenizer import IncrementalDetokenizer, TextDelta, joined
from splitsecond.worker.output.tool_call_parser import ToolCallParser
from splitsecond.worker.structured.compiler import GrammarCompiler
from splitsecond.worker.structured.grammars import AnswerGrammar, CallGrammar
from splitsecond.worker.structured.matcher import GrammarMatcher

MAX_DIGITS = 20  # in a row: enough for any 64-bit number


def follows_result(messages: Sequence[Message]) -> bool:
    return bool(messages) and messages[-1].role == "tool"


def has_repeated_a_call(messages: Sequence[Message]) -> bool:
    """Say whether the same call was made twice since the user last spoke."""
    reply = takewhile(lambda message: message.role != "user", reversed(messages))
    calls = [(call.name, call.arguments) for message in reply for call in message.calls]
    return len(set(calls)) < len(calls)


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
    """Raises `PlainError` for a request that cannot be enforced.

    A begun call goes on from `call_start`, and `note_markup` is told where in its markup one ends.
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
        self._spelt = compiler.spelt
        self._note_markup = note_markup
        # What the reply may still turn out to be. With none, its text is free.
        self._ways: list[GrammarMatcher] = []
        self._answer: GrammarMatcher | None = None
        self._digits = DigitCap(compiler.vocabulary)
        self._digits.add((call_start or request.assistant_prefix).encode())
        self._has_schema = bool(options.constraint and options.constraint.kind == "json_schema")
        self._follows_result = follows_result(request.messages)
        self._decided: list[int] = []  # the next tokens, whatever is sampled
        if options.constraint:
            self._answer = compiler.matcher_for(AnswerGrammar(options.constraint))
            if not (is_call or self._answer.take_text(request.assistant_prefix)):
                raise PlainError(
                    "The reply cannot go on from a start that does not match its constraint."
                )
            self._ways += [] if is_call else [self._answer]
        # A stop string would leave constrained text invalid.
        text = IncrementalDetokenizer(() if is_bound else options.stop or ())
        self._text: IncrementalDetokenizer | ToolCallParser = text
        if names := [tool.name for tool in _callable_tools(request)]:
            self._call = call_matcher(request, compiler)
            self._ways += (
                [self._call] if is_call or (is_bound and not request.assistant_prefix) else []
            )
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
        return bool(self._ways)

    @property
    def finish(self) -> Finish | None:
        """Once nothing can follow, no step is spent on an end-of-turn token."""
        if len(self._ways) != 1 or not self._ways[0].is_complete:
            return None
        return "tool_calls" if self._is_in_call else "stop"

    @property
    def _is_in_call(self) -> bool:
        return isinstance(self._text, ToolCallParser) and self._text.is_in_call

    @property
    def may_call_again(self) -> bool:
        """Whether, after a tool's result, it is still open if this is a call or the answer."""
        return self._follows_result and len(self._ways) > 1

    def keep_call_if_chosen(self, favourite: int) -> None:
        """A further call needs the token that the model would take without the constraint."""
        if not self._call.allows(favourite):
            self._ways.remove(self._call)

    def fits_answer(self, token: int) -> bool:
        """Say whether the answer's constraint would let this token come next."""
        return any(way is self._answer and way.allows(token) for way in self._ways)

    def allowed(self) -> TokenMask | None:
        """Raises `ComputeError` if a grammar outgrows llguidance's limits."""
        if not self._ways:
            return None
        allowed = reduce(operator.or_, (way.allowed() for way in self._ways))
        is_json = self._is_in_call or self._has_schema
        return self._digits.capped(allowed) if is_json else allowed

    def respelt(self, token: int, piece: bytes) -> int:
        """The token to take in place of the one that was sampled."""
        # A lone brace announces a line break. Denied that, a model starts its keys with junk.
        if self._has_schema and not self._is_in_call and piece.lstrip(b" [") == b"{":
            return self._ways[0].with_quote(token)
        # A call that ends `"}`, `}` would be read again from there, if a prompt has `"`, `}}`.
        if self._is_in_call and not self._decided and piece.endswith(b"}") and piece.isascii():
            self._decided = self._call.ending_from(token)
        return self._decided.pop(0) if self._decided else token

    def add(self, token: int, piece: bytes, now_ns: int, is_drafted: bool) -> TextDelta | None:
        # One that has failed is kept if it is the last, so that the next step tells why.
        self._ways = [way for way in self._ways if way.take(token)] or self._ways[:1]
        self._digits.add(piece)
        return self._text.add(self._spelt.get(token, piece), now_ns, is_drafted)

    def flush(self) -> TextDelta | None:
        if isinstance(self._text, IncrementalDetokenizer):
            return self._text.flush()
        # What can no longer be the answer is a call, even if the cut came inside its marker.
        opened = self._text.open() if self._ways == [self._call] else None
        self._note_markup("" if self.finish else self._text.markup)
        return joined([opened, self._text.flush()])

    def _may_open(self, call_so_far: str) -> bool:
        opens = self._call in self._ways if self._ways else self._call.take_text(call_so_far)
        if opens:
            self._ways = [self._call]
        return opens


class DigitCap:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._digits = 0

    def add(self, piece: bytes) -> None:
        ending = len(piece) - len(piece.rstrip(b"0123456789"))
        self._digits = ending + (self._digits if ending == len(piece) else 0)

    def capped(self, allowed: TokenMask) -> TokenMask:
        """Not in free text, which could go on with a letter, nor where only a digit can follow."""
        if self._digits < MAX_DIGITS or allowed[self._vocabulary.tokenize("x")[-1]]:
            return allowed
        others = allowed.copy()
        for token in allowed.nonzero()[0].tolist():
            others[token] = not self._vocabulary.piece(token)[:1].isdigit()
        return others if others.any() else allowed
