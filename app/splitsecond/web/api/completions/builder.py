"""Replies in OpenAI's JSON, with llama-server's additions and ours, all built from timelines."""

from splitsecond.protocol.events import Emission, Event, Finished, Prefilled, Started
from splitsecond.protocol.request import Request
from splitsecond.timeline.timeline import Timeline
from splitsecond.web.api.completions.choices import ChatChoice, TextChoice
from splitsecond.web.api.completions.request import BaseCompletionRequest, ChatCompletionRequest
from splitsecond.web.api.errors import ApiError
from splitsecond.web.api.generation import JsonObject, ResponseBuilder, server_sent_event
from splitsecond.web.api.timings import cached_tokens, figure_fields, timings_of


class CompletionBuilder(ResponseBuilder[BaseCompletionRequest]):
    def __init__(
        self, body: BaseCompletionRequest, request: Request, timelines: list[Timeline], created: int
    ) -> None:
        super().__init__(body, request, timelines, created)
        self._is_chat = isinstance(body, ChatCompletionRequest)
        self._choices = [_choice_for(body, request, timeline) for timeline in timelines]

    def full_response(self) -> JsonObject:
        choices = [self._final_choice(n, choice.full()) for n, choice in enumerate(self._choices)]
        response = self._envelope(choices, "chat.completion")
        return response | {"usage": self._usage()} | figure_fields(self.timelines[0])

    def stream_events(self, index: int, event: Event) -> bytes:
        return b"".join(map(server_sent_event, self._chunks(index, event)))

    def keep_alive(self) -> bytes:
        return b": waiting\n\n"

    def stream_end(self, error: ApiError | None) -> bytes:
        return server_sent_event(error.body) if error else b"data: [DONE]\n\n"

    def _chunks(self, index: int, event: Event) -> list[JsonObject]:
        match event:
            case Emission():
                return [self._delta_chunk(index, event)]
            case Started(prompt_tokens=int()) | Prefilled():
                if index == 0 and self.body.return_progress:
                    return [self._progress_chunk()]
            case Finished():
                return self._final_chunks(index)
        return []

    def _progress_chunk(self) -> JsonObject:
        """Report the shared prefill. The chunk has no choice, which clients could take for text."""
        round_ = self.timelines[0].first
        cached = cached_tokens(round_) or 0
        progress = {
            "total": round_.prompt_tokens,
            "cache": cached,
            "processed": cached + (round_.computed_tokens or 0),
            "time_ms": round(round_.computing_ms or 0),
        }
        return self._envelope([]) | {"prompt_progress": progress}

    def _delta_chunk(self, index: int, emission: Emission) -> JsonObject:
        choice = {"index": index, **self._choices[index].delta(emission), "finish_reason": None}
        chunk = self._envelope([choice])
        if self.body.timings_per_token:
            chunk["timings"] = timings_of(self.timelines[0].first)
            if self.body.n > 1:
                choice["timings"] = timings_of(self.timelines[index].first)
        if self.body.stream_options.continuous_usage_stats:
            chunk["usage"] = self._usage()
        return chunk

    def _final_chunks(self, index: int) -> list[JsonObject]:
        """End one choice. If it is the last to finish, also add the usage and the timings."""
        chunks = [self._envelope([self._final_choice(index, self._choices[index].last_delta())])]
        if all(timeline.finished for timeline in self.timelines):
            if self.body.stream_options.include_usage:
                chunks.append(self._envelope([]) | {"usage": self._usage()})
            chunks[-1] |= figure_fields(self.timelines[0])
        return chunks

    def _final_choice(self, index: int, output: JsonObject) -> JsonObject:
        timeline = self.timelines[index]
        finish = timeline.finished and timeline.finished.finish
        reason = finish if finish in ("stop", "tool_calls") else "length"
        choice = {"index": index, **output, "finish_reason": reason}
        return choice | figure_fields(timeline) if self.body.n > 1 else choice

    def _envelope(
        self, choices: list[JsonObject], chat_object: str = "chat.completion.chunk"
    ) -> JsonObject:
        return {
            "id": self.request.id,
            "object": chat_object if self._is_chat else "text_completion",
            "created": self.created,
            "model": self.model_name,
            "choices": choices,
        }

    def _usage(self) -> JsonObject | None:
        """Return the token counts, or None if a remote server did not report them."""
        rounds = [timeline.first for timeline in self.timelines]
        prompt = next(filter(None, (round_.prompt_tokens for round_ in rounds)), None)
        counts = [round_.tokens for round_ in rounds if round_.tokens is not None]
        if prompt is None or len(counts) < len(rounds):
            return None
        # Tokens that one choice prefilled for the others were not cached when the request came.
        cached = min((n for n in map(cached_tokens, rounds) if n is not None), default=None)
        reasoning = [timeline.reasoning_tokens for timeline in self.timelines]
        reasoning_tokens = None if None in reasoning else sum(filter(None, reasoning))
        return {
            "prompt_tokens": prompt,
            "completion_tokens": sum(counts),
            "total_tokens": prompt + sum(counts),
            "prompt_tokens_details": {"cached_tokens": cached},
            "completion_tokens_details": {"reasoning_tokens": reasoning_tokens},
        }


def _choice_for(
    body: BaseCompletionRequest, request: Request, timeline: Timeline
) -> ChatChoice | TextChoice:
    if isinstance(body, ChatCompletionRequest):
        return ChatChoice(timeline, request, separates_reasoning=body.reasoning_format != "none")
    return TextChoice(timeline, request)
