"""One page's copy of a reply: how far through the events it is, and the swaps that move it on."""

from itertools import zip_longest

from markupsafe import Markup

from splitsecond.chat.conversation import Turn
from splitsecond.metrics.timeline import Timeline
from splitsecond.web import markdown
from splitsecond.web.templating import Templates, swap

_BLOCK = Markup('<div id="{}">{}</div>')


class ReplyView:
    def __init__(self, turn: Turn, templates: Templates, *, caught_up: bool) -> None:
        self.turn = turn
        self.shown = Timeline(turn.timeline.t0_ns, turn.timeline.events if caught_up else ())
        self._templates = templates
        self._stream = markdown.MarkdownStream()
        self._streamed = 0
        self._open_blocks: list[Markup] = []

    @property
    def is_behind(self) -> bool:
        return len(self.shown.events) < len(self.turn.timeline.events)

    @property
    def has_new_state(self) -> bool:
        return self.shown.state != self.turn.timeline.state

    @property
    def is_about_to_write(self) -> bool:
        """The prompt is read. A frame for that alone would delay the first text, which is next."""
        timeline = self.turn.timeline
        return timeline.is_waiting and timeline.computed_tokens == timeline.new_tokens

    def catch_up(self) -> None:
        """Take in new events, but pause at the first text: it goes out alone."""
        had_text = bool(self.shown.emissions)
        for event in self.turn.timeline.events[len(self.shown.events) :]:
            self.shown.add(event)
            if self.shown.emissions and not had_text:
                return

    def whole(self, now_ns: int) -> Markup:
        if self.shown.finished:
            blocks = markdown.render(self.shown.text)
        else:
            self._stream_new_text()
            blocks = self._stream.settled + self._open_blocks
        text = Markup().join(self._block(index, html) for index, html in enumerate(blocks))
        return self._render("reply", now_ns, text=text)

    def advance(self, now_ns: int) -> Markup:
        state = self.shown.state
        self.catch_up()
        if self.shown.state != state:
            return swap(f"reply-{self.turn.id}", self.whole(now_ns))
        text = Markup() if self.shown.finished else self._text_swaps()
        return text + swap(f"figures-{self.turn.id}", self._render("figures", now_ns))

    def _text_swaps(self) -> Markup:
        first, before = len(self._stream.settled), self._open_blocks
        self._stream_new_text()
        after = self._stream.settled[first:] + self._open_blocks
        swaps = Markup()
        for index, (old, new) in enumerate(zip_longest(before, after), first):
            if old is None:
                swaps += swap(f"text-{self.turn.id}", self._block(index, new), "beforeend")
            elif new is None:
                swaps += swap(self._block_id(index), Markup(), "delete")
            elif new != old:
                swaps += swap(self._block_id(index), self._block(index, new))
        return swaps

    def _stream_new_text(self) -> None:
        if new := self.shown.emissions[self._streamed :]:
            self._streamed += len(new)
            self._open_blocks = self._stream.extend("".join(emission.text for emission in new))

    def _block(self, index: int, html: Markup) -> Markup:
        return _BLOCK.format(self._block_id(index), html.strip())

    def _block_id(self, index: int) -> str:
        return f"text-{self.turn.id}-{index}"

    def _render(self, name: str, now_ns: int, **values: object) -> Markup:
        return self._templates.render(
            name, id=self.turn.id, reply=self.shown, now_ns=now_ns, **values
        )
