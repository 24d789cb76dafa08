"""A response and its stream's events, built from the reply's timeline."""

import itertools
from collections.abc import Iterable

from splitsecond.protocol.events import Emission, Event, Finished, Queued, Started
from splitsecond.protocol.request import Request
from splitsecond.timeline.timeline import Timeline
from splitsecond.web.api.errors import ApiError
from splitsecond.web.api.generation import JsonObject, ResponseBuilder, server_sent_event
from splitsecond.web.api.output_items import ItemSplitter, ItemStep, OutputItem
from splitsecond.web.api.responses.output import ItemWriter, writer_for
from splitsecond.web.api.responses.request import ResponsesRequest
from splitsecond.web.api.responses.tools import echoed
from splitsecond.web.api.timings import cached_tokens, figure_fields


class ResponsesBuilder(ResponseBuilder[ResponsesRequest]):
    def __init__(
        self, body: ResponsesRequest, request: Request, timelines: list[Timeline], created: int
    ) -> None:
        super().__init__(body, request, timelines, created)
        [self._timeline] = timelines
        self._splitter = ItemSplitter(self._timeline, "", "call_")
        self._writers: list[ItemWriter] = []
        self._open: OutputItem | None = None
        self._sequence_numbers = itertools.count()
        self._has_begun = False

    def full_response(self) -> JsonObject:
        self._writers = [writer_for(item, self.body) for item in self._splitter.whole()]
        return self._final_response(None)

    def stream_events(self, index: int, event: Event) -> bytes:
        match event:
            case Queued() | Started():
                return self._begin()
            case Emission():
                return self._begin() + self._steps(self._splitter.add(event))
            case Finished():
                return self._begin() + self._steps(self._splitter.finish())
        return b""

    def keep_alive(self) -> bytes:
        """Send an event, because Codex gives up on a stream that has only comments."""
        return self._begin() or self._progress("in_progress")

    def stream_end(self, error: ApiError | None) -> bytes:
        beginning = self._begin()
        response = self._final_response(error)
        return beginning + self._event(response["status"], {"response": response})

    def _begin(self) -> bytes:
        if self._has_begun:
            return b""
        self._has_begun = True
        return self._progress("created") + self._progress("in_progress")

    def _progress(self, name: str) -> bytes:
        return self._event(name, {"response": self._response("in_progress")})

    def _steps(self, steps: Iterable[ItemStep]) -> bytes:
        return b"".join(map(self._step, steps))

    def _step(self, step: ItemStep) -> bytes:
        item = step.item
        if step.kind == "start":
            self._writers.append(writer_for(item, self.body))
        writer = self._writers[item.index]
        self._open = None if step.kind == "end" else item
        if step.kind == "start":
            added = {"item": writer.json("in_progress", is_empty=True)}
            events = {"output_item.added": added} | writer.start()
        elif step.kind == "delta":
            events = writer.delta(step.text)
        else:
            events = writer.end() | {"output_item.done": {"item": writer.json(_status_of(item))}}
        place = {"output_index": item.index, "item_id": writer.id}
        return b"".join(self._event(name, place | fields) for name, fields in events.items())

    def _event(self, name: str, fields: JsonObject) -> bytes:
        kind = f"response.{name}"
        event = {"type": kind, "sequence_number": next(self._sequence_numbers)} | fields
        return server_sent_event(event, kind)

    def _final_response(self, error: ApiError | None) -> JsonObject:
        finished = self._timeline.finished
        if error:
            response = self._response("failed")
            response["error"] = {"code": _code_of(error), "message": error.detail}
        elif finished and finished.finish in ("stop", "tool_calls"):
            response = self._response("completed")
        else:
            response = self._response("incomplete")
            response["incomplete_details"] = {"reason": "max_output_tokens"}
        return response | {"usage": self._usage()} | figure_fields(self._timeline)

    def _response(self, status: str) -> JsonObject:
        body = self.body
        choice = body.tool_choice
        open_status = "in_progress" if status == "in_progress" else "incomplete"
        return {
            "id": self.request.id,
            "object": "response",
            "created_at": self.created,
            "model": self.model_name or "",
            "status": status,
            "error": None,
            "incomplete_details": None,
            "output": [
                writer.json(open_status if writer.item is self._open else _status_of(writer.item))
                for writer in self._writers
            ],
            "usage": None,
            "instructions": body.instructions,
            "tools": echoed(body.tools),
            "tool_choice": choice
            if isinstance(choice, str)
            else choice.model_dump(exclude_none=True),
            "parallel_tool_calls": body.parallel_tool_calls,
            "max_output_tokens": body.max_output_tokens,
            "store": False,
        }

    def _usage(self) -> JsonObject | None:
        """Leave out what a remote server did not report. Codex fails on a count that is null."""
        round_ = self._timeline.first
        prompt, output = round_.prompt_tokens, round_.tokens
        if prompt is None or output is None:
            return None
        usage: JsonObject = {
            "input_tokens": prompt,
            "output_tokens": output,
            "total_tokens": prompt + output,
        }
        if (cached := cached_tokens(round_)) is not None:
            usage["input_tokens_details"] = {"cached_tokens": cached}
            if not round_.forwarded:  # Our own engine caches all that it computes.
                usage["input_tokens_details"]["cache_write_tokens"] = round_.computed_tokens
        if (reasoning := self._timeline.reasoning_tokens) is not None:
            usage["output_tokens_details"] = {"reasoning_tokens": reasoning}
        return usage


def _status_of(item: OutputItem) -> str:
    return "incomplete" if item.is_cut else "completed"


def _code_of(error: ApiError) -> str:
    """Return the protocol's code. Codex sends the request again unless the code blames it."""
    if error.code == "context_length_exceeded":
        return error.code
    if error.status_code == 429:
        return "rate_limit_exceeded"
    return "invalid_prompt" if error.status_code < 500 else "server_error"
