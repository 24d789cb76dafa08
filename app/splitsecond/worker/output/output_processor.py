"""The output processor, which turns one sequence's sampled tokens into text and events."""

from collections import deque

from splitsecond.protocol.events import Emission, Spent
from splitsecond.protocol.tokens import Logprob, TokenLogprobs, text_or_bytes
from splitsecond.worker.backend import Logits, Vocabulary
from splitsecond.worker.output.detokenizer import IncrementalDetokenizer, TextDelta
from splitsecond.worker.output.logprobs import logprobs_of
from splitsecond.worker.request import WorkerRequest
from splitsecond.worker.scheduler.stalls import StallWatch


class OutputProcessor:
    def __init__(self, request: WorkerRequest, vocabulary: Vocabulary, stalls: StallWatch) -> None:
        self.has_emitted = False
        self.sampling_since_ns: int | None = None
        stop_strings = request.sampling_params.stop or ()
        self.detokenizer = request.guided_decoder or IncrementalDetokenizer(stop_strings)
        self._request = request
        self._vocabulary = vocabulary
        self._stalls = stalls
        self._unemitted_logprobs: deque[TokenLogprobs] = deque()

    def add(self, token: int, logits: Logits, is_drafted: bool) -> TextDelta | None:
        """Return the text that becomes safe to show with this token, if there is any."""
        request = self._request
        piece = self._piece(token)
        if request.sampling_params.alternatives is not None:
            logprobs = self._logprobs(token, piece, logits, request.sampling_params.alternatives)
            self._unemitted_logprobs.append(logprobs)
        now = request.clock()
        if isinstance(self.detokenizer, IncrementalDetokenizer):
            return self.detokenizer.add(piece, now, is_drafted)
        return self.detokenizer.add(token, piece, now, is_drafted)

    def emit(self, delta: TextDelta | None, *, is_last: bool) -> None:
        if delta is None:
            return
        request = self._request
        now = request.clock()
        if not self.has_emitted and self.sampling_since_ns is not None:
            request.emit(Spent(now, "sample", now - self.sampling_since_ns))
        cause = self._stalls.cause(now, delta.tokens)
        if is_last and self.has_emitted:
            # Later steps made only a stop string or an end-of-turn token. The token count leaves
            # those out, so the time must too.
            now = max(delta.made_ns, request.last_event_ns)
            cause = None
        self.has_emitted = True
        logprobs = None
        if self._unemitted_logprobs:
            logprobs = tuple(self._unemitted_logprobs.popleft() for _ in range(delta.tokens))
        text, tokens, _, drafted, call = delta
        request.emit(Emission(now, text, tokens, cause, drafted, call, logprobs))

    def flush(self) -> None:
        """Emit the text that was held back because it might have begun a stop string."""
        self.emit(self.detokenizer.flush(), is_last=True)

    def _piece(self, token: int) -> bytes:
        piece = self._vocabulary.piece(token)
        parser = self._request.reasoning_parser
        guided = self._request.guided_decoder
        # A grammar matches the token's own bytes, so reasoning tags are not rewritten under one.
        if parser is None or (guided and guided.is_bound):
            return piece
        return parser.piece(token, piece)

    def _logprobs(
        self, token: int, piece: bytes, logits: Logits, alternatives: int
    ) -> TokenLogprobs:
        guided = self._request.guided_decoder
        fits = guided.fits_answer if guided and self._request.sampling_params.constraint else None
        logprobs = logprobs_of(token, logits, alternatives, self._vocabulary, fits)
        if piece == self._vocabulary.piece(token):
            return logprobs
        # A branch continues from the logprobs' text, so that must match the rewritten reply.
        text = text_or_bytes(piece or self._vocabulary.spelling(token))
        chosen = Logprob(text, logprobs.token.logprob, not piece)
        others = (chosen if other == logprobs.token else other for other in logprobs.alternatives)
        return TokenLogprobs(chosen, tuple(others), logprobs.forbidden)
