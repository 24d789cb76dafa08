"""Requests as a made-up engine would report them. A word is a token, and takes 10 ms to read."""

import json
import re
from datetime import UTC, datetime
from zlib import crc32

from splitsecond.protocol.cache import CacheCheck
from splitsecond.protocol.events import Generated, Prompted
from splitsecond.protocol.request import ApiCall, Message, Request, new_id
from splitsecond.request_log.log import RequestLog
from splitsecond.timeline.round import Round
from tests.support.events import at, emission, finished, prefilled, started


def words(stem, count):
    return " ".join(f"{stem}{n}" for n in range(count))


RULES = words("rule", 200)
QUESTION = Message("user", words("ask", 20))


def system(opening="Be brief."):
    return Message("system", f"{opening} {RULES}")


def tokens_of(text):
    return [crc32(word.encode()) >> 1 for word in re.findall(r"\S+", text)]


def rendered(request, keeps_reasoning=True):
    def turn(message):
        has_reasoning = message.reasoning and keeps_reasoning
        reasoning = f"<think> {message.reasoning} </think> " if has_reasoning else ""
        return f"<{message.role}> {reasoning}{message.content} <end>\n"

    first, *rest = map(turn, request.messages)
    tools = (json.dumps(tool.definition) + "\n" for tool in request.tools)
    return "".join([first, *tools, *rest, "<assistant> "])


def round_events(text, reused=0, reply="Yes.", outcome="shared"):
    tokens = tokens_of(text)
    new = len(tokens) - reused
    return [
        Prompted(at(0), text, tokens),
        started(0, len(tokens), reused, cache=CacheCheck(outcome)),
        prefilled(10 * new, new, 10 * new),
        emission(10 * new, reply),
        Generated(at(10 * new), reply, tokens_of(reply)),
        finished(10 * new),
    ]


class Logged:
    def __init__(self):
        self.log = RequestLog(lambda: datetime.now(UTC))

    def ask(self, *messages, reused=0, reply="Yes.", outcome="shared", render=rendered, **fields):
        fields = {"conversation": None, "api_call": ApiCall("/v1/messages")} | fields
        request = Request(new_id(), messages=messages, **fields)
        return self.play(request, round_events(render(request), reused, reply, outcome))

    def play(self, request, events):
        entry = self.log.begin(request, Round(at(0)))
        self.add(entry, events)
        return entry

    def add(self, entry, events):
        for event in events:
            self.log.add(entry, event)
