"""One reply in the making: what each finished step means for it, and the events that tell so."""

from collections import deque
from collections.abc import Sequence
from contextlib import closing

import numpy as np

from splitsecond.protocol.events import Drafted, Emission, Encoded, Fault, Finish, Prefilled, Spent
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.protocol.tokens import Logprob, TokenLogprobs, text_or_bytes
from splitsecond.timeline.reasoning import OPENING
from splitsecond.worker.backend import (
    Backend,
    BatchEntry,
    ComputeError,
    Logits,
    TokenMask,
    Vocabulary,
)
from splitsecond.worker.output.detokenizer import IncrementalDetokenizer, TextDelta, joined
from splitsecond.worker.output.logprobs import logprobs_of
from splitsecond.worker.scheduler.reading import Reading
from splitsecond.worker.scheduler.stalls import StallWatch
from splitsecond.worker.spec_decode.speculative_decoder import Draft, Proposer


class Generation:
    def __init__(
        self,
        reading: Reading,
        backend: Backend,
        vocabulary: Vocabulary,
        proposers: Sequence[Proposer],
        stalls: StallWatch,
        limit: int,
    ) -> None:
        self.reading, self.request = reading, reading.request
        self.backend, self.proposers, self.stalls = backend, proposers, stalls
        self.last_step = 0
        self.error: str | None = None  # why it has to end
        self.fault: Fault | None = None  # if that is the request's own
        options, prompt = self.request.sampling_params, self.request.prompt
        self._vocabulary = vocabulary
        self._sampler = backend.sampler(options, prompt)
        self._guided_decoder = self.request.guided_decoder
        self._text = self._guided_decoder or IncrementalDetokenizer(options.stop or ())
        self._picks: deque[TokenLogprobs] = deque()  # of the tokens that are not yet emitted
        self._last_length = len(prompt) + (options.max_tokens or limit)
        self._limit = limit
        self._shared_ns = 0  # not yet told
        self._sampling_since_ns: int | None = None
        self._emitted_ns: int | None = None

    @property
    def has_emitted(self) -> bool:
        return self._emitted_ns is not None

    @property
    def tokens_left(self) -> int:
        return min(self._last_length, self._limit) - len(self.reading.tokens)

    def wait(self, took_ns: int) -> None:
        """That long was spent on others."""
        if self._sampling_since_ns is None:
            self._shared_ns += took_ns
        else:
            self.stalls.note("sharing")

    def tell(self, progress: Encoded | Prefilled) -> None:
        self._tell_shared(progress.at_ns)
        self.request.emit(progress)

    def begin_writing(self, logits: Logits) -> Finish | None:
        now = self._sampling_since_ns = self.request.clock()
        self._tell_shared(now)
        delta, finish, _ = self._extend(logits)
        self._emit(delta, is_last=self._text.has_stopped)
        return finish

    def write(
        self, entry: BatchEntry, rows: Sequence[Logits], draft: Draft | None, token_ns: float
    ) -> Finish | None:
        """Every token is sampled from the model's own logits. A draft only spares it steps."""
        reading, deltas, accepted, finish = self.reading, [], 0, None
        for index, row in enumerate(rows):
            reading.slot.tokens.append(entry.tokens[index])
            guess = entry.tokens[index + 1] if index + 1 < len(rows) else None
            delta, finish, is_drafted = self._extend(row, guess)
            deltas.append(delta)
            accepted += is_drafted
            if finish or not is_drafted:
                break
        if draft:
            size = len(draft.tokens)
            wasted_ns = int((size - accepted) * (token_ns + draft.took_ns / size))
            self.request.emit(Drafted(self.request.clock(), size, accepted, wasted_ns))
        self._emit(joined(deltas), is_last=self._text.has_stopped and not draft)
        return finish

    def close(self) -> None:
        """What looked like the start of a stop string was none."""
        self._tell_shared(self.request.clock())
        self._emit(self._text.flush(), is_last=True)
        self._sampler.close()

    def _extend(
        self, logits: Logits, guess: int | None = None
    ) -> tuple[TextDelta | None, Finish | None, bool]:
        """By one token. Also says whether that was the guess."""
        try:
            if self._guided_decoder and self._guided_decoder.may_call_again:
                self._guided_decoder.keep_call_if_chosen(self._favourite(logits))
            token = self._sampler.pick(logits, self._allowed())
        except ComputeError as error:
            self.error = error.explained
            return None, "error", False
        if self._guided_decoder:
            token = self._guided_decoder.respelt(token, self._vocabulary.piece(token))
        is_drafted, text = token == guess, self._text
        if self._vocabulary.ends_turn(token):
            return None, "stop", is_drafted
        self.reading.tokens.append(token)
        piece = self._piece(token)
        if (alternatives := self.request.sampling_params.alternatives) is not None:
            self._picks.append(self._pick(token, piece, logits, alternatives))
        now = self.request.clock()
        if isinstance(text, IncrementalDetokenizer):
            delta = text.add(piece, now, is_drafted)
        else:
            delta = text.add(token, piece, now, is_drafted)
        return delta, self._finish(), is_drafted

    def _favourite(self, logits: Logits) -> int:
        """Give the likeliest token with no constraint, other than one that opens reasoning."""
        allowed = np.ones(self._vocabulary.size, bool)
        if reasoning := self._vocabulary.special_tokens.get(OPENING):
            allowed[reasoning.token] = False
        with closing(
            self.backend.sampler(SamplingParams(temperature=0), self.request.prompt)
        ) as greedy:
            return greedy.pick(logits, allowed)

    def _allowed(self) -> TokenMask | None:
        """Some grammars compile, and outgrow llguidance's limits only as they are followed."""
        try:
            return self._guided_decoder.allowed() if self._guided_decoder else None
        except ComputeError:
            self.fault = "constraint" if self.request.sampling_params.constraint else "tools"
            raise

    def _piece(self, token: int) -> bytes:
        """A grammar goes by the token's own, so under one nothing is translated."""
        own, reasoning_parser = self._vocabulary.piece(token), self.request.reasoning_parser
        if reasoning_parser is None or (self._guided_decoder and self._guided_decoder.is_bound):
            return own
        return reasoning_parser.piece(token, own)

    def _pick(self, token: int, piece: bytes, logits: Logits, alternatives: int) -> TokenLogprobs:
        """Picks spell the reply's text, since a branch goes on from theirs."""
        fits = (
            self._guided_decoder.fits_answer
            if self._guided_decoder and self.request.sampling_params.constraint
            else None
        )
        pick = logprobs_of(token, logits, alternatives, self._vocabulary, fits)
        if piece == self._vocabulary.piece(token):
            return pick
        shown = text_or_bytes(piece or self._vocabulary.spelling(token))
        said = Logprob(shown, pick.token.logprob, not piece)
        others = tuple(said if one == pick.token else one for one in pick.alternatives)
        return TokenLogprobs(said, others, pick.forbidden)

    def _finish(self) -> Finish | None:
        if self._text.has_stopped:
            return "stop"
        if self._guided_decoder and (finish := self._guided_decoder.finish):
            return finish
        if (length := len(self.reading.tokens)) == self._last_length:
            return "length"
        return "context" if length >= self._limit else None

    def _tell_shared(self, at_ns: int) -> None:
        if self._shared_ns:
            self.request.emit(Spent(at_ns, "shared", self._shared_ns))
            self._shared_ns = 0

    def _emit(self, delta: TextDelta | None, *, is_last: bool) -> None:
        if delta is None:
            return
        now = self.request.clock()
        if self._emitted_ns is None and self._sampling_since_ns is not None:
            self.request.emit(Spent(now, "sample", now - self._sampling_since_ns))
        cause = self.stalls.cause(now, delta.tokens)
        if is_last and self._emitted_ns is not None:
            # Since then the model has only made its stop string or end of turn, which n leaves out.
            now, cause = max(delta.made_ns, self.request.last_event_ns), None
        self._emitted_ns = now
        text, tokens, _, drafted, call = delta
        picks = tuple(self._picks.popleft() for _ in range(tokens)) if self._picks else None
        self.request.emit(Emission(now, text, tokens, cause, drafted, call, picks))
