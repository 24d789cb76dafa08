"""Telling a reply's call from its text, token by token. Each request has a parser of its own.

Once a call has opened, a grammar holds it to its form, so only the opening needs looking for.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from splitsecond.metrics.reasoning import ReasoningSplit
from splitsecond.protocol.events import CallPart
from splitsecond.worker.calls.forms import Form
from splitsecond.worker.text import Release, TextAssembler, joined


class _Token(NamedTuple):
    piece: bytes
    made_ns: int
    is_drafted: bool


class CallParser:
    def __init__(
        self,
        form: Form,
        names: Sequence[str],
        text: TextAssembler,
        split: ReasoningSplit,
        may_open: Callable[[str], bool],
        *,
        opens_late: bool,
        is_forced: bool = False,
    ) -> None:
        """`may_open` is asked of what looks like a call. If `opens_late`, text may precede one."""
        self.is_in_call = is_forced
        self._form, self._text, self._split, self._may_open = form, text, split, may_open
        marker = form.marker.encode()
        self._first_openings = [marker, *(bare.encode() for bare in form.bare_openings(names))]
        self._later_openings = [marker] if opens_late else []
        self._held: list[_Token] = []  # they may be the start of an opening
        self._call = TextAssembler(())
        heads = ("|".join(map(re.escape, form.heads(name))) for name in names)
        self._head = re.compile("|".join(f"({head})" for head in heads))
        self._names = names
        self._is_named = False
        self._unsorted = ""  # of the call: its head so far, or what may be its closing

    @property
    def has_stopped(self) -> bool:
        return self._text.has_stopped

    def add(self, piece: bytes, now_ns: int, is_drafted: bool = False) -> Release | None:
        if self.is_in_call:
            return self._sorted(self._call.add(piece, now_ns, is_drafted))
        self._held.append(_Token(piece, now_ns, is_drafted))
        releases = []
        while self._held and not self.has_stopped:
            held = b"".join(token.piece for token in self._held)
            start, is_whole = self._opening_in(held)
            if start is None or start >= len(self._held[0].piece):
                releases.append(self._as_text(self._held.pop(0)))
            elif not is_whole:
                break
            elif self._may_open(held[start:].decode(errors="replace")):
                releases.append(self._open(start))
            else:
                releases.append(self._as_text(self._held.pop(0)))
        return joined(releases)

    def flush(self) -> Release | None:
        held, self._held = self._held, []
        releases = [self._as_text(token) for token in held if not self.has_stopped]
        return joined([*releases, self._text.flush()])

    def _opening_in(self, held: bytes) -> tuple[int | None, bool]:
        """Where one starts, or may be starting, and whether all of it is there."""
        if self._split.is_reasoning:
            return None, False
        first = -1 if self._split.answer else len(held) - len(held.lstrip())
        for start in range(len(held)):
            for opening in self._first_openings if start == first else self._later_openings:
                if opening.startswith(held[start : start + len(opening)]):
                    return start, held.startswith(opening, start)
        return None, False

    def _as_text(self, token: _Token) -> Release | None:
        self._split.add(token.piece.decode(errors="replace"))
        return self._text.add(*token)

    def _open(self, start: int) -> Release | None:
        """A token that holds both text and the opening counts once, with the call."""
        self.is_in_call = True
        (first, *rest), self._held = self._held, []
        before, self._call = self._text.flush(), self._text.successor()
        tokens = [first._replace(piece=first.piece[start:]), *rest]
        opened = self._sorted(joined(self._call.add(*token) for token in tokens))
        text = first.piece[:start].decode(errors="replace")
        return joined([before, opened and opened._replace(text=text)])

    def _sorted(self, release: Release | None) -> Release | None:
        if release is None:
            return None
        self._unsorted += release.text
        name = arguments = ""
        if not self._is_named and (head := self._head.search(self._unsorted)):
            name, self._is_named = self._names[(head.lastindex or 0) - 1], True
            self._unsorted = self._unsorted[head.end() :]
        if self._is_named:
            text, closing = self._unsorted, self._form.closing
            end = next(n for n in range(len(text) + 1) if closing.startswith(text[n:]))
            arguments, self._unsorted = text[:end], text[end:]
        return release._replace(text="", call=CallPart(name, arguments))
