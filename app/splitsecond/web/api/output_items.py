"""A reply as a run of items: reasoning, text and tool calls. Each ends before the next starts."""

import secrets
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from splitsecond.protocol.events import CallPart, Emission
from splitsecond.timeline.timeline import Timeline
from splitsecond.web.api.message_fields import SeparateReasoning, whole_fields

ItemKind = Literal["reasoning", "text", "call"]


@dataclass
class OutputItem:
    kind: ItemKind
    index: int
    name: str = ""  # Only a call has a name and an id.
    call_id: str = ""
    is_cut: bool = False  # The reply ended early, in this item.
    pieces: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        """Return the text so far, which for a call is its arguments."""
        return "".join(self.pieces)


class ItemStep(NamedTuple):
    """An item starts, gains `text` or ends. The item itself may already hold later text."""

    kind: Literal["start", "delta", "end"]
    item: OutputItem
    text: str = ""


class ItemSplitter:
    """For a stream, call `add` with each emission and then `finish`. Otherwise call `whole`.

    Every engine gives a call's parts together, but a remote server may split the name or put text
    between them. So a call starts with its first arguments, and such text waits for its end.
    """

    def __init__(self, timeline: Timeline, prefix: str, call_id_prefix: str) -> None:
        """Start after `prefix`, the text that the client asked to have continued."""
        self.items: list[OutputItem] = []
        self._timeline = timeline
        self._prefix = prefix
        self._call_id_prefix = call_id_prefix
        self._steps: list[ItemStep] = []
        self._open: OutputItem | None = None
        self._held: dict[ItemKind, str] = {"reasoning": "", "text": ""}
        self._call = CallPart()  # This is what has come of a call that has not started.

    def add(self, emission: Emission) -> list[ItemStep]:
        self._add_fields(self._fields.add(emission.text))
        for part in emission.calls:
            self._add_part(part)
        return self._take_steps()

    def finish(self) -> list[ItemStep]:
        self._add_fields(self._fields.add("", is_last=True))
        self._end_reply()
        return self._take_steps()

    def whole(self) -> list[OutputItem]:
        timeline = self._timeline
        # Only a whole reply can show that a remote server left out the reasoning's opening tag.
        if timeline.split.reclassified_parts and not self._prefix:
            self._add_fields(whole_fields(*timeline.split.whole()))
            for emission in timeline.emissions:
                for part in emission.calls:
                    self._add_part(part)
            self._end_reply()
        else:
            for emission in timeline.emissions:
                self.add(emission)
            self.finish()
        return self.items

    @cached_property
    def _fields(self) -> SeparateReasoning:
        """Wait until it is needed, since only a started reply tells whether a block is open."""
        started = self._timeline.first.started
        return SeparateReasoning(self._prefix, is_open=bool(started and started.opens_reasoning))

    @property
    def _is_call_open(self) -> bool:
        return bool(self._open and self._open.kind == "call")

    def _add_fields(self, fields: dict[str, str]) -> None:
        self._held["reasoning"] += fields.get("reasoning_content", "")
        self._held["text"] += fields.get("content", "")
        if not self._is_call_open:
            self._release_text()

    def _release_text(self, *, keeps_blank: bool = False) -> None:
        """Write the held text. Whitespace alone starts no item, since a call may follow it."""
        for kind, text in self._held.items():
            continues = self._open and self._open.kind == kind
            if text and (continues or keeps_blank or not text.isspace()):
                if not continues:
                    self._start(OutputItem(kind, len(self.items)))
                self._write(text)
                self._held[kind] = ""

    def _add_part(self, part: CallPart) -> None:
        if not (part.name or part.arguments):
            return
        if part.index != self._call.index:
            self._start_call()
            self._release_text()
            self._end()
            self._call = CallPart(index=part.index)
        if self._is_call_open:
            self._write(part.arguments)
            return
        call = self._call
        self._call = CallPart(call.name + part.name, call.arguments + part.arguments, part.index)
        if self._call.arguments:
            self._start_call()

    def _start_call(self) -> None:
        if (call := self._call).name:
            call_id = self._call_id_prefix + secrets.token_hex(12)
            self._start(OutputItem("call", len(self.items), call.name, call_id))
            self._write(call.arguments)
            self._call = CallPart(index=call.index)

    def _end_reply(self) -> None:
        self._start_call()
        finished = self._timeline.finished
        has_calls = any(item.kind == "call" for item in self.items)
        self._release_text(keeps_blank=not has_calls)
        if self._open:
            self._open.is_cut = not (finished and finished.finish in ("stop", "tool_calls"))
        self._end()

    def _start(self, item: OutputItem) -> None:
        self._end()
        self.items.append(item)
        self._open = item
        self._steps.append(ItemStep("start", item))

    def _write(self, text: str) -> None:
        if text and self._open:
            self._open.pieces.append(text)
            self._steps.append(ItemStep("delta", self._open, text))

    def _end(self) -> None:
        if item := self._open:
            if self._is_call_open and not (item.pieces or item.is_cut):
                self._write("{}")  # Some servers send no arguments for a tool that takes none.
            self._steps.append(ItemStep("end", item))
            self._open = None

    def _take_steps(self) -> list[ItemStep]:
        steps, self._steps = self._steps, []
        return steps
