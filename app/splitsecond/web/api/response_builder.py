"""Replies as OpenAI's JSON, with llama-server's additions and ours. All is from their timelines."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

from splitsecond.metrics.figures import figures_of
from splitsecond.protocol.events import Emission
from splitsecond.protocol.request import Request
from splitsecond.protocol.tokens import Logprob, TokenLogprobs
from splitsecond.timeline.picks import bytes_of, spelling_of
from splitsecond.timeline.round import Round
from splitsecond.timeline.timeline import Timeline
from splitsecond.web.api.completion_request import BaseCompletionRequest, ChatCompletionRequest

Document = dict[str, Any]


class RawChoice:
    def __init__(self, timeline: Timeline, request: Request) -> None:
        self.timeline = timeline
        self._has_logprobs = request.options.alternatives is not None
        self._offset = 0

    def whole(self) -> Document:
        return self._of(self.timeline.emissions)

    def piece(self, emission: Emission) -> Document:
        return self._of([emission])

    def ending(self) -> Document:
        return {"text": "", "logprobs": None}

    def _of(self, emissions: Sequence[Emission]) -> Document:
        text = "".join(emission.text for emission in emissions)
        return {"text": text, "logprobs": self._logprobs(emissions) if self._has_logprobs else None}

    def _logprobs(self, emissions: Sequence[Emission]) -> Document:
        picks = _picks_in(emissions)
        lengths = (_characters_begun(pick.token) for pick in picks)
        *offsets, self._offset = accumulate(lengths, initial=self._offset)
        return {
            "tokens": [spelling_of(pick.token) for pick in picks],
            "token_logprobs": [pick.token.logprob for pick in picks],
            "top_logprobs": [
                {spelling_of(one): one.logprob for one in (*pick.alternatives, pick.token)}
                for pick in picks
            ],
            "text_offset": offsets,
        }


class ChatChoice:
    """With tools, its reasoning is apart from its content."""

    def __init__(self, timeline: Timeline, request: Request) -> None:
        self.timeline = timeline
        self._has_tools = bool(request.tools)
        self._has_logprobs = request.options.alternatives is not None
        self._call_id = f"call_{secrets.token_hex(12)}"
        self._sent = {"reasoning_content": 0, "content": 0}  # in characters

    def whole(self) -> Document:
        timeline = self.timeline
        said: Document = {"role": "assistant", "content": timeline.text, "refusal": None}
        if self._has_tools:
            call = timeline.first.call
            said |= {"content": None if call else ""} | self._unsent(*timeline.split.whole())
            if call and call.name:
                said["tool_calls"] = [self._call(call.name, call.arguments)]
        return {"message": said, "logprobs": self._logprobs(timeline.emissions)}

    def piece(self, emission: Emission) -> Document:
        delta: Document = {"role": "assistant"} if len(self.timeline.emissions) == 1 else {}
        if not self._has_tools:
            delta["content"] = emission.text
        else:
            split = self.timeline.split
            delta |= self._unsent("".join(split.reasoning), "".join(split.answer))
        if (call := emission.call) and call.name:
            delta["tool_calls"] = [{"index": 0} | self._call(call.name, call.arguments)]
        elif call and call.arguments:
            delta["tool_calls"] = [{"index": 0, "function": {"arguments": call.arguments}}]
        return {"delta": delta, "logprobs": self._logprobs([emission])}

    def ending(self) -> Document:
        timeline = self.timeline
        delta: Document = {} if timeline.emissions else {"role": "assistant", "content": ""}
        if self._has_tools:
            delta |= self._unsent(*timeline.split.whole())
        return {"delta": delta, "logprobs": None}

    def _unsent(self, reasoning: str, answer: str) -> Document:
        texts = {"reasoning_content": reasoning, "content": answer}
        sent, self._sent = self._sent, {field: len(text) for field, text in texts.items()}
        return {field: text[sent[field] :] for field, text in texts.items() if text[sent[field] :]}

    def _call(self, name: str, arguments: str) -> Document:
        function = {"name": name, "arguments": arguments}
        return {"id": self._call_id, "type": "function", "function": function}

    def _logprobs(self, emissions: Sequence[Emission]) -> Document | None:
        if not self._has_logprobs:
            return None
        content = [
            _entry(pick.token) | {"top_logprobs": list(map(_entry, pick.alternatives))}
            for pick in _picks_in(emissions)
        ]
        return {"content": content, "refusal": None}


def _picks_in(emissions: Sequence[Emission]) -> list[TokenLogprobs]:
    return [pick for emission in emissions for pick in emission.picks or ()]


def _entry(candidate: Logprob) -> Document:
    data = [] if candidate.is_control else list(bytes_of(candidate))
    return {"token": spelling_of(candidate), "logprob": candidate.logprob, "bytes": data}


def _characters_begun(token: Logprob) -> int:
    return 0 if token.is_control else sum(byte >> 6 != 0b10 for byte in bytes_of(token))


# llama-server's prompt_ms runs from a request's being taken up to its first token.
_PROMPT_PHASES = ("cache", "image", "prefill", "shared", "sample")


@dataclass(frozen=True)
class ResponseBuilder:
    id: str
    created: int
    asking: BaseCompletionRequest
    choices: Sequence[ChatChoice | RawChoice]

    @cached_property
    def timelines(self) -> list[Timeline]:
        return [choice.timeline for choice in self.choices]

    def whole(self) -> Document:
        choices = [self._last_choice(n, choice.whole()) for n, choice in enumerate(self.choices)]
        head = self._head("chat.completion", choices)
        return head | {"usage": self._usage()} | _figures(self.timelines[0])

    def progress(self) -> Document:
        """Of the first choice, which reads for all. A client could take a choice here for text."""
        round_ = self.timelines[0].first
        cached = _cached_tokens(round_) or 0
        progress = {
            "total": round_.prompt_tokens,
            "cache": cached,
            "processed": cached + (round_.computed_tokens or 0),
            "time_ms": round(round_.computing_ms or 0),
        }
        return self._chunk([]) | {"prompt_progress": progress}

    def output(self, index: int, emission: Emission) -> Document:
        timeline = self.timelines[index]
        choice = {"index": index, **self.choices[index].piece(emission), "finish_reason": None}
        chunk = self._chunk([choice])
        if self.asking.timings_per_token:
            chunk["timings"] = timings_of(self.timelines[0].first)
            if self.asking.n > 1:
                choice["timings"] = timings_of(timeline.first)
        if self.asking.stream_options.continuous_usage_stats:
            chunk["usage"] = self._usage()
        return chunk

    def ending(self, index: int) -> list[Document]:
        """Of one choice and, if it is the last to end, of the stream."""
        chunks = [self._chunk([self._last_choice(index, self.choices[index].ending())])]
        if all(timeline.finished for timeline in self.timelines):
            if self.asking.stream_options.include_usage:
                chunks.append(self._chunk([]) | {"usage": self._usage()})
            chunks[-1] |= _figures(self.timelines[0])
        return chunks

    @property
    def _is_chat(self) -> bool:
        return isinstance(self.asking, ChatCompletionRequest)

    def _last_choice(self, index: int, said: Document) -> Document:
        timeline = self.timelines[index]
        finish = timeline.finished and timeline.finished.finish
        reason = finish if finish in ("stop", "tool_calls") else "length"
        choice = {"index": index, **said, "finish_reason": reason}
        return choice | _figures(timeline) if self.asking.n > 1 else choice

    def _chunk(self, choices: list[Document]) -> Document:
        return self._head("chat.completion.chunk", choices)

    def _head(self, of_chat: str, choices: list[Document]) -> Document:
        model = next(filter(None, (timeline.model for timeline in self.timelines)), None)
        return {
            "id": self.id,
            "object": of_chat if self._is_chat else "text_completion",
            "created": self.created,
            "model": model.name if model else self.asking.model,
            "choices": choices,
        }

    def _usage(self) -> Document | None:
        """A remote server may not have counted."""
        rounds = [timeline.first for timeline in self.timelines]
        prompt = next(filter(None, (round_.prompt_tokens for round_ in rounds)), None)
        counts = [round_.tokens for round_ in rounds if round_.tokens is not None]
        if prompt is None or len(counts) < len(rounds):
            return None
        # What one choice read for the others was not in the cache when the request came.
        cached = min((n for n in map(_cached_tokens, rounds) if n is not None), default=None)
        return {
            "prompt_tokens": prompt,
            "completion_tokens": sum(counts),
            "total_tokens": prompt + sum(counts),
            "prompt_tokens_details": {"cached_tokens": cached},
        }


def _figures(timeline: Timeline) -> Document:
    return {"timings": timings_of(timeline.first), "metrics": figures_of(timeline)}


def _cached_tokens(round_: Round) -> int | None:
    """With those computed for it, they make up the prompt."""
    reused = round_.reused_tokens
    return None if reused is None else reused + (round_.read_ahead_tokens or 0)


def timings_of(round_: Round) -> Document:
    phases, read = round_.phases_ms, round_.computed_tokens
    prompt_ms = (sum(phases[name] for name in _PROMPT_PHASES) or None) if phases else None
    rate = None if round_.rate_is_approximate else round_.tokens_per_second
    return {
        "cache_n": _cached_tokens(round_),
        "prompt_n": read,
        "prompt_ms": prompt_ms,
        "prompt_per_token_ms": prompt_ms / read if prompt_ms and read else None,
        "prompt_per_second": 1000 * read / prompt_ms if prompt_ms and read else None,
        "predicted_n": round_.tokens,
        "predicted_ms": round_.decode_ms,
        "predicted_per_token_ms": 1000 / rate if rate else None,
        "predicted_per_second": rate,
    }
