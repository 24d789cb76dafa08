"""Holds one reply to its constraint or its tools: the tokens it may take, and what they say."""

import operator
from functools import reduce

from splitsecond.errors import PlainError
from splitsecond.metrics.reasoning import ReasoningSplit
from splitsecond.protocol.events import Finish
from splitsecond.protocol.options import Options
from splitsecond.protocol.request import Request
from splitsecond.worker.backend import Allowed
from splitsecond.worker.calls.parser import CallParser
from splitsecond.worker.constraints.compiler import Compiler
from splitsecond.worker.constraints.digits import DigitCap
from splitsecond.worker.constraints.grammars import AnswerGrammar, CallGrammar
from splitsecond.worker.constraints.matcher import Matcher
from splitsecond.worker.text import Release, TextAssembler


def is_bound_from_start(request: Request, options: Options) -> bool:
    return bool(options.constraint or request.must_call)


class Guide:
    """Raises `PlainError` for a request that cannot be enforced."""

    def __init__(
        self, request: Request, options: Options, compiler: Compiler, is_reasoning: bool
    ) -> None:
        forced, is_bound = request.must_call, is_bound_from_start(request, options)
        self._spelt = compiler.spelt
        # What the reply may still turn out to be. With none, its text is free.
        self._ways: list[Matcher] = []
        self._digits = DigitCap(compiler.vocabulary)
        self._has_schema = bool(options.constraint and options.constraint.kind == "json_schema")
        self._decided: list[int] = []  # the next tokens, whatever is sampled
        if options.constraint:
            answer = compiler.matcher_for(AnswerGrammar(options.constraint))
            if not (forced or answer.take_text(request.begun)):
                raise PlainError(
                    "The reply cannot go on from a start that does not match its constraint."
                )
            self._ways += [] if forced else [answer]
        # A stop string would leave constrained text invalid.
        text = TextAssembler(() if is_bound else options.stop or ())
        self._text: TextAssembler | CallParser = text
        if tools := [tool for tool in request.tools if not forced or tool.name in forced]:
            self._call = compiler.matcher_for(CallGrammar(tools, compiler.form, bool(forced)))
            self._ways += [self._call] if forced or (is_bound and not request.begun) else []
            split = ReasoningSplit(is_open=is_reasoning)
            split.add("" if forced else request.begun)
            names = [tool.name for tool in tools]
            self._text = CallParser(
                compiler.form,
                names,
                text,
                split,
                self._may_open,
                opens_late=not is_bound,
                is_forced=bool(forced),
            )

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
        return isinstance(self._text, CallParser) and self._text.is_in_call

    def allowed(self) -> Allowed | None:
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

    def add(self, token: int, piece: bytes, now_ns: int, is_drafted: bool) -> Release | None:
        # One that has failed is kept if it is the last, so that the next step tells why.
        self._ways = [way for way in self._ways if way.take(token)] or self._ways[:1]
        self._digits.add(piece)
        return self._text.add(self._spelt.get(token, piece), now_ns, is_drafted)

    def flush(self) -> Release | None:
        return self._text.flush()

    def _may_open(self, call_so_far: str) -> bool:
        opens = self._call in self._ways if self._ways else self._call.take_text(call_so_far)
        if opens:
            self._ways = [self._call]
        return opens
