"""Views of a reply, with no server or browser around them. Only our own markup may appear."""

import re
from datetime import UTC, datetime
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder, tostring

from harness.fakes.clock import T0
from harness.fakes.scripted_engine import ScriptedEngine
from splitsecond.chat.conversation import Conversation
from splitsecond.chat.turn import Turn
from splitsecond.metrics.hardware import this_machine
from splitsecond.store.records import ChatSettings, ConversationRecord, TurnRecord, UserMessage
from splitsecond.web.chat.conversation_view import ConversationView
from splitsecond.web.chat.text_view import TextView
from splitsecond.web.templating import Templates

_PLAIN_TAGS = "br hr em strong s sup blockquote thead tbody"
_ATTRIBUTES = dict.fromkeys(_PLAIN_TAGS.split(), "") | {
    **dict.fromkeys(("p", "h1", "h2", "h3", "h4", "h5", "h6"), "dir"),
    "a": "href title target rel dir",
    "button": "type class data-copy",
    "code": "class dir",
    "div": "id class dir data-chrome",
    "hx-partial": "hx-target hx-swap",
    "li": "id dir value",
    "ol": "start class",
    "pre": "tabindex dir",
    "span": "id class tabindex",
    "table": "tabindex",
    "td": "class dir",
    "tex-formula": "class tabindex data-tex data-written",
    "th": "class dir",
    "tr": "id",
    "ul": "class",
}
_ACTIVE_ADDRESS = re.compile(r"(javascript|vbscript|file):|data:(?!image/)", re.IGNORECASE)


class _Reader(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tree, self.opened = TreeBuilder(), []

    def handle_starttag(self, tag, attrs):
        for name, value in attrs:
            assert name in _ATTRIBUTES[tag].split(), (tag, name)
            assert name != "href" or not _ACTIVE_ADDRESS.match(re.sub(r"[\0- ]", "", value)), value
        assert tag in _ATTRIBUTES, tag
        self.tree.start(tag, {name: value or "" for name, value in attrs})
        self.opened.append(tag)
        if tag in ("br", "hr"):
            self.handle_endtag(tag)

    def handle_endtag(self, tag):
        assert self.opened.pop() == tag
        self.tree.end(tag)

    def handle_data(self, data):
        self.tree.data(data)


def parsed(html):
    reader = _Reader()
    reader.feed(f'<div id="text">{html}</div>')
    assert not reader.opened
    return reader.tree.close()


def follow(pieces):
    """Assert that a page that applies each swap always equals one that is drawn whole."""
    view, page = TextView("text"), parsed("")
    for count in range(1, len(pieces) + 1):
        for swap in parsed(view.advance(pieces[:count])):
            _apply(swap, page)
        assert tostring(page) == tostring(parsed(view.so_far(pieces[:count])))


def _apply(swap, page):
    how, path = swap.get("hx-swap"), f"*[@id='{swap.get('hx-target').removeprefix('#')}']"
    if how == "beforeend":
        page.extend(swap)
        return
    [parent] = page.findall(f".//{path}/..")
    [target] = parent.findall(path)
    index = list(parent).index(target)
    parent[index + (how == "afterend") : index + 1] = list(swap)


TEMPLATES = Templates(is_starter_model=False)


class Watched:
    def __init__(self):
        now = datetime.now(UTC)
        question = UserMessage("r", None, now, "Hi", (), ChatSettings(), 0, this_machine())
        self.turn = Turn(TurnRecord(question), None, stored_events=list)
        self.turn.origin_ns = T0
        self.conversation = conversation = Conversation(
            ConversationRecord("c", "Hi", now, ChatSettings(), "r"), is_stored=True
        )
        conversation.add(self.turn)
        self.view = ConversationView(conversation, TEMPLATES, ScriptedEngine(None))
        self.view.snapshot(T0)

    def frames(self, *events, now_ns=None):
        """Record the events, and return the frames that are then due."""
        for event in events:
            self.turn.record(event)
        now_ns, frames = now_ns or events[-1].at_ns, []
        due_ns = self.view.due_ns()
        while due_ns is not None and due_ns <= now_ns:
            frames.append(self.view.frame(now_ns))
            due_ns = self.view.due_ns()
        return frames


LINES = [f"if a < {number}: b = '<i>'\n" for number in range(600)]
CODE = "".join(LINES)
