"""The guided decoder, which steers one reply's tokens.

It masks them to a constraint or to tool calls, from where any reasoning ends. It also closes the
reasoning when that must end.
"""

import codecs
import operator
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from splitsecond.errors import PlainError
from splitsecond.protocol.events import Finish
from splitsecond.protocol.request import Message, Request, Tool
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.timeline.reasoning import ReasoningSplit
from splitsecond.worker.backend import Logits, Sampler
from splitsecond.worker.formats.call_parser import ToolCallParser
from splitsecond.worker.formats.markup import trailing_space
from splitsecond.worker.formats.reasoning_format import ReasoningFormat
from splitsecond.worker.formats.triggers import triggers_of
from splitsecond.worker.output.partial_calls import CallStart
from splitsecond.worker.output.reply_parser import CallReader, ParsedToken, ReplyParser
from splitsecond.worker.structured.call_ban import CallBan
from splitsecond.worker.structured.compiler import GrammarCompiler, GrammarError, GrammarMatcher
from splitsecond.worker.structured.digit_limit import DigitLimit
from splitsecond.worker.structured.grammars import AnswerGrammar, CallGrammar
from splitsecond.worker.structured.reasoning_budget import ReasoningBudget


@dataclass(frozen=True)
class ReplyStart:
    """Where the prompt leaves the reply."""

    reasoning_format: ReasoningFormat | None = None  # A raw prompt's reply has none.
    opens_reasoning: bool = False
    may_reason: bool = False  # The model is one that may open reasoning itself.
    call: CallStart = CallStart()  # noqa: RUF009


def follows_result(messages: Sequence[Message]) -> bool:
    return bool(messages) and messages[-1].role == "tool"


def call_matcher(request: Request, compiler: GrammarCompiler) -> GrammarMatcher:
    call_format = compiler.call_format(is_parallel=request.parallel_calls)
    return compiler.matcher_for(
        CallGrammar(_callable(request), call_format, bool(request.must_call))
    )


def _callable(request: Request) -> list[Tool]:
    forced = request.must_call
    return [tool for tool in request.tools if not forced or tool.name in forced]


class GuidedDecoder:
    """One request's matchers and parser. Creating it raises `PlainError` for an invalid grammar."""

    def __init__(
        self,
        request: Request,
        options: SamplingParams,
        compiler: GrammarCompiler,
        start: ReplyStart,
        on_partial_call: Callable[[CallStart | None], None] = lambda _start: None,
    ) -> None:
        is_call = bool(request.must_call or request.cut_call_tokens)
        self.is_bound = bool(options.constraint or is_call)
        self._format = reasoning_format = start.reasoning_format or ReasoningFormat()
        self.foreign_tags = reasoning_format.foreign_tags
        self._compiler = compiler
        self._vocabulary = compiler.vocabulary
        self._on_partial_call = on_partial_call
        self._has_schema = bool(options.constraint and options.constraint.kind == "json_schema")
        self._follows_result = follows_result(request.messages)
        self._digits = DigitLimit(compiler.vocabulary, start.call.text or request.assistant_prefix)
        self._forced = deque(start.call.forced)  # These come next, whatever the model would choose.
        self._call_tokens = list(start.call.tokens)
        self._complete_calls = start.call.complete_calls  # The reply could end after this many.
        self._banned = set(options.banned_tokens)
        self._has_ended = False
        self.is_closing = False  # The last token was forced, to close the reasoning.
        self._last_bytes = b""
        # These are the grammars that the reply can still match. With none, it is unconstrained.
        self._matchers: list[GrammarMatcher] = []
        self._deferred: list[GrammarMatcher] = []  # These apply once the reasoning has ended.
        self._answer: GrammarMatcher | None = None
        self._call: GrammarMatcher | None = None

        so_far = ReasoningSplit(is_open=start.opens_reasoning)
        so_far.add(request.assistant_prefix)
        reasoning, answer = so_far.whole() if start.reasoning_format else ("", "")
        spent = len(self._vocabulary.tokenize(reasoning)) if options.reasoning_budget else 0
        self.budget = ReasoningBudget(options, reasoning_format, spent)
        if options.constraint and not is_call:
            self._answer = compiler.matcher_for(AnswerGrammar(options.constraint))
            if not self._answer.take_text(answer):
                raise PlainError(
                    "The reply cannot go on from a start that does not match its constraint."
                )
            self._answer.lead += [] if answer else self._tokenize(reasoning_format.answer_start)
            self._deferred.append(self._answer)
        call_format = compiler.call_format(is_parallel=request.parallel_calls)
        self._is_trained = call_format.is_trained
        self._reader = None
        tools = _callable(request)
        triggers = triggers_of(call_format, reasoning_format, [tool.name for tool in tools])
        if tools and request.may_call:
            self._call = call_matcher(request, compiler)
            self._call.take_text(start.call.text)
            if is_call or (self.is_bound and not answer):
                self._deferred.append(self._call)
            tools = [replace(tool, parameters=self._call.arguments[tool.name]) for tool in tools]
        if tools:
            self._reader = CallReader(triggers, ToolCallParser(call_format, tools), self._may_open)
        self._parser = ReplyParser(
            start.reasoning_format, self._reader, so_far, is_bound=self.is_bound
        )
        self._call_ban = None
        if tools and not request.may_call:
            self._call_ban = CallBan(triggers, reasoning_format, self._parser, self._vocabulary)
        if request.cut_call_tokens:
            self._parser.open_call(start.call.text.encode())
            self._matchers, self._deferred = self._deferred, []
        has_begun = request.assistant_prefix or request.cut_call_tokens or start.opens_reasoning
        self._may_reason = self.is_bound and start.may_reason and not has_begun

    @property
    def finish(self) -> Finish | None:
        """Return the finish reason once nothing can follow, which saves an end-of-turn step."""
        return self._end() if len(self._matchers) == 1 and self._matchers[0].is_complete else None

    @property
    def forces_next(self) -> bool:
        """Return whether the grammar fixes the next token, so that `pick` needs no new logits."""
        if len(self._matchers) != 1 or self._deferred or self._could_end_calls:
            return False
        return bool(self._forced) or self._matchers[0].forces_next

    def finish_at(self, token: int) -> Finish | None:
        """Return the finish reason if this token ends the turn, and so is no part of the reply."""
        leaves_calls = self._could_end_calls and not self._matchers[0].allows(token)
        return self._end() if leaves_calls or self._vocabulary.ends_turn(token) else None

    def _end(self) -> Finish:
        self._has_ended = True
        if self._parser.stage != "call" or not self._reader:
            return "stop"
        calls = self._reader.parser
        if not 0 < calls.complete_calls == calls.named_calls:
            raise GrammarError(
                "a tool call could not be read, as its keys or values look like markup"
            )
        return "tool_calls"

    def fits_answer(self, token: int) -> bool:
        """Return whether the answer's constraint allows this token next. Reasoning is free."""
        if not self._matchers:
            return True
        return any(matcher is self._answer and matcher.allows(token) for matcher in self._matchers)

    def pick(self, sampler: Sampler, logits: Logits, likeliest: Callable[[Logits], int]) -> int:
        """Return the next token. Raise `ComputeError` if there can be none."""
        if self._may_reason:
            self._may_reason = False
            opening = self._tokenize(self._format.opening)
            self._prefer(opening if likeliest(logits) == opening[0] else [])
        if self._forced:
            return self._forced.popleft()
        self.is_closing = False
        if self._parser.is_reasoning and not self._matchers:
            return self._pick_reasoning(sampler, logits)
        if self._deferred:
            self._parser.settle()
            self._matchers, self._deferred = self._deferred, []
        # After a call, a mask would turn whatever the model goes on to write into another.
        if not self._matchers or self._could_end_calls:
            return self._pick_freely(sampler, logits)
        # After a result, it would likewise turn an answer in words into a call.
        may_call_again = self._follows_result and len(self._matchers) > 1
        if may_call_again and not self._matchers[1].allows(likeliest(logits)):
            del self._matchers[1]
        return self._pick_masked(sampler, logits)

    def add(
        self, token: int, now_ns: int, is_drafted: bool, is_forced: bool = False
    ) -> Sequence[ParsedToken]:
        control = self._compiler.controls.get(token)
        spelling = control or self._vocabulary.piece(token)
        self._last_bytes = self._last_bytes[-3:] + spelling
        # A grammar matches a token as its spelling, even if it is a control token.
        is_hidden = bool(control) and not self._matchers
        parsed = ParsedToken(token, spelling, is_hidden, now_ns, is_drafted, is_forced)
        if not self._matchers:
            return self._noted(self._parser.add(parsed))
        # The last matcher is kept even if it fails, so that the next step reports its error.
        self._matchers = [m for m in self._matchers if m.take(token)] or self._matchers[:1]
        self._digits.add(spelling)
        if self._matchers == [self._call] and self._parser.stage != "call":
            self._parser.open_call()
        return self._noted(self._parser.add(parsed))

    def flush(self) -> Sequence[ParsedToken]:
        if self._parser.stage == "call":
            self._on_partial_call(None if self._has_ended else self._call_so_far())
        return self._parser.flush()

    def _noted(self, released: Sequence[ParsedToken]) -> Sequence[ParsedToken]:
        if self._parser.stage != "call":
            return released
        assert self._call
        assert self._reader
        for each in released:
            is_whole = each.call_bytes == each.spelling
            rest = each.call_bytes.decode(errors="ignore")
            self._call_tokens += [each.token] if is_whole else self._tokenize(rest)
        if self._call.is_accepting:
            self._complete_calls = self._reader.parser.named_calls
        return released

    def _call_so_far(self) -> CallStart:
        """Return the calls' text and tokens, without any that end inside a character."""
        written, tokens = bytes(self._parser.call_bytes), list(self._call_tokens)
        # These calls may be all. Repeating a token gives the next round an emission to hold them.
        last = tokens[-1:] if self._could_end_calls else []
        size = len(tokens) - len(last)
        while tokens and (len(tokens) > size or not _is_whole(written)):
            written = written.removesuffix(self._vocabulary.spelling(tokens.pop()))
        forced = last if len(tokens) == size else []
        return CallStart(
            written.decode(errors="ignore"),
            tuple(tokens),
            tuple(forced),
            self._complete_calls if forced else 0,
        )

    @property
    def _could_end_calls(self) -> bool:
        """Return whether every call that has been named is complete."""
        return bool(self._reader and 0 < self._complete_calls == self._reader.parser.named_calls)

    def _pick_freely(self, sampler: Sampler, logits: Logits) -> int:
        return self._call_ban.pick(sampler, logits) if self._call_ban else sampler.pick(logits)

    def _pick_reasoning(self, sampler: Sampler, logits: Logits) -> int:
        if not self.budget.spend() and _is_whole(self._last_bytes):
            self.is_closing = True
            return self._force(self.budget.cut(must_choose=bool(self._deferred or self._call)))
        token = self._pick_freely(sampler, logits)
        if not self._deferred:
            return token
        closing = self._format.closing
        if self._vocabulary.ends_turn(token):  # The answer that was asked for has still to come.
            return self._force(closing)
        # The closing is completed as the template has it, so no token runs on into the answer.
        pending, spelling = self._parser.pending, self._vocabulary.spelling(token)
        before, found, after = (pending + spelling).partition(closing.strip().encode())
        rest = (before + found).removeprefix(pending).decode(errors="ignore")
        if found and after and rest:
            return self._force(rest + trailing_space(closing))
        self._forced += self._tokenize(trailing_space(closing)) if found else []
        return token

    def _pick_masked(self, sampler: Sampler, logits: Logits) -> int:
        call = self._call
        is_in_call = self._parser.stage == "call"
        allowed = reduce(operator.or_, (matcher.allowed() for matcher in self._matchers))
        token = sampler.pick(
            logits, self._digits.limited(allowed) if is_in_call or self._has_schema else allowed
        )
        piece = self._vocabulary.piece(token)
        # A lone brace usually precedes a line break. Denied that, a model starts keys with junk.
        if self._has_schema and not is_in_call and piece.lstrip(b" [") == b"{":
            quoted = self._matchers[0].with_quote(token)
            return token if quoted in self._banned else quoted
        # A call that ends `"}`, `}` would miss the cache in the next prompt, which has `"`, `}}`.
        # A trained model ends its calls as its template does.
        may_end_call = is_in_call and piece.endswith(b"}") and piece.isascii()
        if call and may_end_call and not self._is_trained:
            self._prefer(call.ending_from(token))
        return self._forced.popleft() if self._forced else token

    def _prefer(self, tokens: list[int]) -> None:
        self._forced += tokens if self._banned.isdisjoint(tokens) else []

    def _force(self, text: str) -> int:
        self._forced += self._tokenize(text)
        return self._forced.popleft()

    def _tokenize(self, markup: str) -> list[int]:
        return self._compiler.tokenize_markup(markup)

    def _may_open(self, call_so_far: str) -> bool:
        if not self._call:
            return False
        if self._matchers:
            opens = self._call in self._matchers
        else:
            opens = self._call.take_text(call_so_far)
        if opens:
            self._matchers, self._deferred = [self._call], []
        return opens


def _is_whole(data: bytes) -> bool:
    """Return whether the bytes end between two characters."""
    return codecs.utf_8_decode(data[-4:], "ignore")[1] == len(data[-4:])
