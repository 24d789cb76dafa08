"""The translation of a remote reply's chunks into events. The caller supplies every timestamp."""

from collections.abc import Iterator
from itertools import zip_longest

from splitsecond.engines.remote import chunks
from splitsecond.engines.remote.discovery import shown_name
from splitsecond.engines.remote.quirks import ReasoningForm
from splitsecond.engines.remote.tool_calls import CallNumberer, with_calls
from splitsecond.engines.remote.truncation import is_truncated
from splitsecond.protocol.events import Emission, Event, Prefilled, Reported, Started
from splitsecond.protocol.model import RemoteModel
from splitsecond.protocol.quantities import NS_PER_MS
from splitsecond.protocol.request import Request
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.protocol.tokens import MIN_LOGPROB, Logprob, TokenLogprobs, text_or_bytes
from splitsecond.timeline.reasoning import CLOSING, OPENING, ReasoningSplit

# These servers count the end-of-turn token as a token of the reply.
_COUNT_THE_END = ("llama-server", "vLLM", "SGLang")


class ReplyReader:
    def __init__(
        self,
        model: RemoteModel,
        options: SamplingParams,
        request: Request,
        *,
        continues_apart: bool = False,
    ) -> None:
        so_far = ReasoningSplit()
        so_far.add(request.assistant_prefix)
        self.finish_reason: str | None = None
        self.chunks_of_text = 0
        self.has_called = False
        self.reasoning_form: ReasoningForm | None = None
        self._calls = CallNumberer(keeps_several=request.parallel_calls)
        self._logprobs: tuple[TokenLogprobs, ...] = ()  # Their tokens have produced no output yet.
        self._model = model
        self._options = options
        self._request = request
        self._has_started = False
        self._is_reasoning = so_far.is_reasoning
        self._has_reasoned = False
        self._continues_apart = continues_apart  # The server will not send the closing tag.
        self._answer_end = ""  # This may be the start of a closing tag.
        self._progress: chunks.PromptProgress | None = None
        self._usage = chunks.Usage()
        self._timings = chunks.Timings()
        self._counted_tokens = 0  # This is the total only while `_has_uncounted` is false.
        self._has_uncounted = False

    def add(self, chunk: chunks.StreamChunk, at_ns: int) -> Iterator[Event]:
        name = shown_name(chunk.model) if chunk.model else self._model.name
        if name != self._model.name:
            # This is not the model that was listed, so the listed details are in doubt too.
            self._model = RemoteModel(name, self._model.server, self._model.software)
        choice = chunk.choices[0] if chunk.choices else chunks.Choice()
        self.finish_reason = choice.finish_reason or self.finish_reason
        self._usage = chunk.usage or self._usage
        if not chunk.prompt_progress:  # An older llama-server's timings are wrong during prefill.
            self._timings = chunk.timings or self._timings
        elif not self.chunks_of_text:
            yield from self._prefill_events(chunk.prompt_progress, at_ns)
        delta = choice.delta or chunks.Delta(content=choice.text)
        text = self._text_of(delta)
        calls = [self._calls.part_of(call) for call in delta.tool_calls or ()]
        self._logprobs += _logprobs_in(choice)
        if text or calls:
            self.has_called |= any(call.name for call in calls)
            picks = self._logprobs or None
            self._logprobs = ()
            yield from self._start(at_ns)
            self.chunks_of_text += 1
            yield with_calls(Emission(at_ns, text, self._count(chunk, choice), picks=picks), calls)

    def final_events(self, at_ns: int) -> Iterator[Event]:
        """Yield the server's final usage and timings, if it began or finished the reply."""
        if not (self._has_started or self.finish_reason):
            return
        yield from self._start(at_ns)
        prompt, reused = self._prompt_sizes()
        prefill_ms = self._timings.prompt_ms
        prefill_ns = round(prefill_ms * NS_PER_MS) if prefill_ms else None
        tokens = self._tokens()
        is_approximate = self._may_be_too_many(tokens)
        is_ollama = self._model.software == "Ollama"
        is_cut = bool(is_ollama and prompt and is_truncated(self._request, prompt))
        yield Reported(at_ns, tokens, prompt, reused, prefill_ns, is_approximate, is_cut)

    def _start(
        self, at_ns: int, prompt: int | None = None, reused: int | None = None
    ) -> Iterator[Event]:
        if not self._has_started:
            self._has_started = True
            # A constraint binds the text from its start, so a tag in it belongs to the answer.
            is_free = not self._options.constraint
            yield Started(
                at_ns, prompt, reused, self._model, self._options, may_open_reasoning=is_free
            )

    def _prefill_events(self, now: chunks.PromptProgress, at_ns: int) -> Iterator[Event]:
        if not self._progress:
            if now.cache >= now.total:
                return
            self._progress = chunks.PromptProgress(
                total=now.total, cache=now.cache, processed=now.cache, time_ms=0
            )
            yield from self._start(at_ns, now.total, now.cache)
        before = self._progress
        if before.processed < now.processed <= before.total and now.time_ms >= before.time_ms:
            self._progress = now.model_copy(update={"total": before.total})
            took_ns = round((now.time_ms - before.time_ms) * NS_PER_MS)
            yield Prefilled(at_ns, now.processed - before.processed, took_ns)

    def _text_of(self, delta: chunks.Delta) -> str:
        """Return the chunk's text, with the reasoning tags that the server removed put back."""
        text = self._reasoning(delta.reasoning_content, "reasoning_content")
        text = text or self._reasoning(delta.reasoning, "reasoning")
        if isinstance(delta.content, list):
            for part in delta.content:
                text += self._reasoning("".join(inner.text for inner in part.thinking), "parts")
                text += self._answer(part.text)
        else:
            text += self._answer(delta.content)
        text += self._answer(delta.refusal)
        return text + self._end_reasoning() if delta.tool_calls else text

    def _reasoning(self, text: str | None, form: ReasoningForm) -> str:
        if not text:
            return ""
        opening = "" if self._is_reasoning else OPENING
        self._is_reasoning = self._has_reasoned = True
        self.reasoning_form = form
        return opening + text

    def _answer(self, text: str | None) -> str:
        if not text:
            return ""
        recent = self._answer_end + text
        self._answer_end = recent[-len(CLOSING) :]
        if CLOSING in recent and not self.reasoning_form:
            self.reasoning_form = "inline"
        return self._end_reasoning() + text

    def _end_reasoning(self) -> str:
        closes = self._is_reasoning and (self._has_reasoned or self._continues_apart)
        self._is_reasoning = False
        return CLOSING if closes else ""

    def _count(self, chunk: chunks.StreamChunk, choice: chunks.Choice) -> int | None:
        """Return the chunk's token count, or None if it or any earlier count is unknown."""
        before = self._counted_tokens
        timings = chunk.timings or chunks.Timings()
        now = timings.predicted_n or (chunk.usage or chunks.Usage()).completion_tokens
        # A count that comes with the finish reason may include the end-of-turn token.
        if self._has_uncounted or now is None or now <= before or choice.finish_reason:
            self._has_uncounted = True
            return None
        self._counted_tokens = now
        return now - before

    def _tokens(self) -> int | None:
        """Return the text's token count, without the end-of-turn token or hidden reasoning."""
        if not self._has_uncounted:
            return self._counted_tokens
        total = self._usage.completion_tokens or self._timings.predicted_n
        if not total or total < 0 or not self.finish_reason:
            return None
        details = self._usage.completion_tokens_details
        if details and not self._has_reasoned:
            total -= min(total, details.reasoning_tokens or 0)
        if self._counts_end and self._has_ended_turn and total > self.chunks_of_text:
            total -= 1
        # The total must leave some tokens for the later text, or its rate would be 0 or below.
        earlier_tokens = max(self._counted_tokens, 1 if self.chunks_of_text > 1 else 0)
        return total if total > earlier_tokens else None

    def _may_be_too_many(self, tokens: int | None) -> bool:
        """Return whether the total may include an end-of-turn token or a stop string's tokens."""
        has_surplus = self._has_uncounted and (tokens or 0) > self.chunks_of_text
        if not (has_surplus and self._has_ended_turn) or self._model.software == "splitsecond":
            return False
        return not self._counts_end or bool(self._options.stop)

    @property
    def _counts_end(self) -> bool:
        software = self._model.software
        return software in _COUNT_THE_END or bool(not software and self._timings.predicted_n)

    @property
    def _has_ended_turn(self) -> bool:
        return self.finish_reason in ("stop", "tool_calls")

    def _prompt_sizes(self) -> tuple[int | None, int | None]:
        usage = self._usage
        timings = self._timings
        prompt = usage.prompt_tokens
        reused = timings.cache_n
        if usage.prompt_tokens_details and usage.prompt_tokens_details.cached_tokens is not None:
            reused = usage.prompt_tokens_details.cached_tokens
        elif reused is None and prompt and timings.prompt_n:
            reused = prompt - timings.prompt_n
        elif reused is None and self._progress:
            reused = self._progress.cache
        if not prompt and timings.prompt_n and reused is not None:
            prompt = timings.prompt_n + reused
        if not prompt or prompt < 0:
            return None, None
        return prompt, reused if reused is not None and 0 <= reused <= prompt else None


def _logprobs_in(choice: chunks.Choice) -> tuple[TokenLogprobs, ...]:
    if not choice.logprobs:
        return ()
    return tuple(
        TokenLogprobs(_logprob(entry), tuple(map(_logprob, entry.top_logprobs)))
        for entry in choice.logprobs.content or _from_older_shape(choice.logprobs)
    )


def _from_older_shape(logprobs: chunks.Logprobs) -> list[chunks.Likelihood]:
    rows = zip_longest(logprobs.tokens, logprobs.token_logprobs, logprobs.top_logprobs or [])
    return [
        chunks.Likelihood(
            token=token or "",
            logprob=logprob,
            top_logprobs=[chunks.Likelihood(token=t, logprob=p) for t, p in (others or {}).items()],
        )
        for token, logprob, others in rows
    ]


def _logprob(entry: chunks.Likelihood) -> Logprob:
    logprob = MIN_LOGPROB if entry.logprob is None else min(0, max(MIN_LOGPROB, entry.logprob))
    piece = text_or_bytes(bytes(entry.data)) if entry.data else entry.token
    return Logprob(piece, logprob, is_control=entry.data == [])
