"""The tool call parser, which separates one reply's call from its text, token by token.

Once a call has opened, a grammar enforces its format, so only the opening has to be searched for.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from splitsecond.protocol.events import CallPart
from splitsecond.timeline.reasoning import ReasoningSplit
from splitsecond.worker.output.detokenizer import IncrementalDetokenizer, TextDelta, joined
from splitsecond.worker.output.tool_call_formats import ToolCallFormat


class _Token(NamedTuple):
    piece: bytes
    made_ns: int
    is_drafted: bool


class ToolCallParser:
    def __init__(
        self,
        call_format: ToolCallFormat,
        names: Sequence[str],
        text: IncrementalDetokenizer,
        split: ReasoningSplit,
        may_open: Callable[[str], bool],
        *,
        opens_late: bool,
    ) -> None:
        """`may_open` confirms what looks like a call. With `opens_late`, text may precede one."""
        self.is_in_call = False
        self._format = call_format
        self._text = text
        self._split = split
        self._may_open = may_open
        marker = call_format.marker.encode()
        self._first_openings = (marker, *map(str.encode, call_format.bare_openings(names)))
        self._later_openings = (marker,) if opens_late else ()
        self._held: list[_Token] = []  # These tokens may be the start of an opening.
        self._text_bytes = 0  # This many of the held bytes are known to be text.
        self._call = IncrementalDetokenizer(())
        heads = ("|".join(map(re.escape, call_format.heads(name))) for name in names)
        self._head = re.compile("|".join(f"({head})" for head in heads))
        self._names = names
        self._is_named = False
        self.markup = ""  # This is the call's unfinished head, or what may be its closing.
        self._unreleased = CallPart()  # This has been parsed, but not yet released.
        self._lead = b""  # An earlier round's last text may be the start of an opening.

    @property
    def has_stopped(self) -> bool:
        return self._text.has_stopped

    def resume_call(self, written: str) -> None:
        """Continue a call. The first delta repeats its start, so that each round has all of it."""
        self.is_in_call = True
        self._parse(written)

    def resume_text(self, assistant_prefix: str) -> None:
        self._split.add(assistant_prefix)
        if self._split.is_reasoning:
            return
        answer = self._split.last_answer.lstrip().encode()
        starts = [answer for opening in self._first_openings if opening.startswith(answer)]
        for marker in self._later_openings:
            starts += [marker[:end] for end in range(len(marker)) if answer.endswith(marker[:end])]
        self._lead = max(starts, key=len, default=b"")

    def add(self, piece: bytes, now_ns: int, is_drafted: bool = False) -> TextDelta | None:
        if self.is_in_call:
            return self._as_call(self._call.add(piece, now_ns, is_drafted))
        self._held.append(_Token(piece, now_ns, is_drafted))
        held = b"".join(token.piece for token in self._held)
        if self._lead:
            whole = self._lead + held
            if any(start.startswith(whole) and start != whole for start in self._first_openings):
                return None
            lead, self._lead = self._lead, b""
            opens = whole.startswith(self._first_openings)
            if opens and self._may_open(whole.decode(errors="replace")):
                self._parse(lead.decode())
                return self.open()
        deltas = []
        # The scan goes byte by byte, since one token can end the reasoning and begin a call.
        while True:
            while self._held and len(self._held[0].piece) <= self._text_bytes:
                token = self._held.pop(0)
                held = held[len(token.piece) :]
                self._text_bytes -= len(token.piece)
                deltas.append(self._text.add(*token))
                if self.has_stopped:
                    return joined(deltas)
            rest = held[self._text_bytes :]
            openings = self._openings()
            if rest.startswith(openings):
                if self._may_open(rest.decode(errors="replace")):
                    return joined([*deltas, self.open()])
            elif not rest or any(opening.startswith(rest) for opening in openings):
                return joined(deltas)
            self._split.add(rest[:1].decode(errors="replace"))
            self._text_bytes += 1

    def flush(self) -> TextDelta | None:
        held, self._held = self._held, []
        deltas = [self._text.add(*token) for token in held if not self.has_stopped]
        return joined([*deltas, self._text.flush()])

    def _openings(self) -> tuple[bytes, ...]:
        if self._split.is_reasoning:
            return ()
        has_text = self._split.answer or self._split.last_answer.strip()
        return self._later_openings if has_text else self._first_openings

    def open(self) -> TextDelta | None:
        """Take the held tokens as a call's start. A token that also holds text is counted once."""
        if not self._held:
            return None
        first, *rest = self._held
        self._held = []
        text = first.piece[: self._text_bytes]
        before = self._text.add(text, first.made_ns) if text else None
        if self.has_stopped:
            return before
        self.is_in_call = True
        before = joined([before, self._text.flush()])
        self._call = self._text.successor()
        tokens = [first._replace(piece=first.piece[len(text) :]), *rest]
        opened = self._as_call(joined(self._call.add(*token) for token in tokens))
        whole = joined([before, opened])
        return whole._replace(tokens=whole.tokens - 1) if whole and text else whole

    def _as_call(self, delta: TextDelta | None) -> TextDelta | None:
        if delta is None:
            return None
        self._parse(delta.text)
        part, self._unreleased = self._unreleased, CallPart()
        return delta._replace(text="", call=part)

    def _parse(self, written: str) -> None:
        self.markup += written
        name, arguments = self._unreleased.name, self._unreleased.arguments
        head = None if self._is_named else self._head.search(self.markup)
        if head:
            name = self._names[(head.lastindex or 0) - 1]
            self._is_named = True
            self.markup = self.markup[head.end() :]
        if self._is_named:
            text = self.markup
            end = next(n for n in range(len(text) + 1) if self._format.closing.startswith(text[n:]))
            arguments += text[:end]
            self.markup = text[end:]
        self._unreleased = CallPart(name, arguments)
