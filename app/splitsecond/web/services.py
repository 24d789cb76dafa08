"""What pages and sockets are given to work with."""

from dataclasses import dataclass

from splitsecond.chat.chats import Chats
from splitsecond.hardware import Hardware
from splitsecond.protocol import Clock, Engine
from splitsecond.web.templating import Templates


@dataclass(frozen=True)
class Services:
    engine: Engine
    chats: Chats
    templates: Templates
    hardware: Hardware
    clock: Clock
