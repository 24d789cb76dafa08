"""Telling a reply's call from its text, token by token. Each request has a parser of its own.

Once a call has opened, a grammar holds it to its form, so only the opening needs looking for.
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
        """`may_open` is asked of what looks like a call. If `opens_late`, text may precede one."""
        self.is_in_call = False
        self._format, self._text, self._split, self._may_open = call_format, text, split, may_open
        marker = call_format.marker.encode()
        self._first_openings = (
            marker,
            *(bare.encode() for bare in call_format.bare_openings(names)),
        )
        self._later_openings = (marker,) if opens_late else ()
        self._held: list[_Token] = []  # they may be the start of an opening
        self._plain = 0  # of their bytes, so many are known to be text
        self._call = IncrementalDetokenizer(())
        heads = ("|".join(map(re.escape, call_format.heads(name))) for name in names)
        self._head = re.compile("|".join(f"({head})" for head in heads))
        self._names = names
        self._is_named = False
        self._unsorted = ""  # of the call: its head so far, or what may be its closing
        self._untold = CallPart()  # sorted, but not yet released
        self._lead = b""  # an earlier round's last text, which may be the start of an opening

    @property
    def has_stopped(self) -> bool:
        return self._text.has_stopped

    @property
    def markup(self) -> str:
        """What has been written of the call, but is in no release."""
        return self._unsorted

    def resume_call(self, written: str) -> None:
        """The first release repeats the call so far, so each round's parts make up its call."""
        self.is_in_call = True
        self._sort(written)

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
            return self._sorted(self._call.add(piece, now_ns, is_drafted))
        self._held.append(_Token(piece, now_ns, is_drafted))
        held = b"".join(token.piece for token in self._held)
        if self._lead:
            whole = self._lead + held
            if any(
                opening.startswith(whole) and opening != whole for opening in self._first_openings
            ):
                return None
            lead, self._lead = self._lead, b""
            opens = whole.startswith(self._first_openings)
            if opens and self._may_open(whole.decode(errors="replace")):
                self._sort(lead.decode())
                return self.open()
        deltas = []
        # Byte by byte, since one token can end the reasoning and begin a call.
        while True:
            while self._held and len(self._held[0].piece) <= self._plain:
                token = self._held.pop(0)
                held, self._plain = held[len(token.piece) :], self._plain - len(token.piece)
                deltas.append(self._text.add(*token))
                if self.has_stopped:
                    return joined(deltas)
            rest, openings = held[self._plain :], self._openings()
            if rest.startswith(openings):
                if self._may_open(rest.decode(errors="replace")):
                    return joined([*deltas, self.open()])
            elif not rest or any(opening.startswith(rest) for opening in openings):
                return joined(deltas)
            self._split.add(rest[:1].decode(errors="replace"))
            self._plain += 1

    def flush(self) -> TextDelta | None:
        held, self._held = self._held, []
        deltas = [self._text.add(*token) for token in held if not self.has_stopped]
        return joined([*deltas, self._text.flush()])

    def _openings(self) -> tuple[bytes, ...]:
        """Those that may come next."""
        if self._split.is_reasoning:
            return ()
        has_text = self._split.answer or self._split.last_answer.strip()
        return self._later_openings if has_text else self._first_openings

    def open(self) -> TextDelta | None:
        """Take what is held as a call's start. A token that also holds text counts once."""
        if not self._held:
            return None
        (first, *rest), self._held = self._held, []
        text = first.piece[: self._plain]
        before = self._text.add(text, first.made_ns) if text else None
        if self.has_stopped:
            return before
        self.is_in_call = True
        before, self._call = joined([before, self._text.flush()]), self._text.successor()
        tokens = [first._replace(piece=first.piece[len(text) :]), *rest]
        opened = self._sorted(joined(self._call.add(*token) for token in tokens))
        whole = joined([before, opened])
        return whole and whole._replace(tokens=whole.tokens - bool(text))

    def _sorted(self, delta: TextDelta | None) -> TextDelta | None:
        if delta is None:
            return None
        self._sort(delta.text)
        part, self._untold = self._untold, CallPart()
        return delta._replace(text="", call=part)

    def _sort(self, written: str) -> None:
        self._unsorted += written
        name, arguments = self._untold.name, self._untold.arguments
        if not self._is_named and (head := self._head.search(self._unsorted)):
            name, self._is_named = self._names[(head.lastindex or 0) - 1], True
            self._unsorted = self._unsorted[head.end() :]
        if self._is_named:
            text, closing = self._unsorted, self._format.closing
            end = next(n for n in range(len(text) + 1) if closing.startswith(text[n:]))
            arguments += text[:end]
            self._unsorted = text[end:]
        self._untold = CallPart(name, arguments)
