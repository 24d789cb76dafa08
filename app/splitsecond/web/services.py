"""What pages and sockets are given to work with."""

from dataclasses import dataclass, field

from splitsecond.booth.config import BoothConfig
from splitsecond.capacity import Capacity
from splitsecond.chat.conversation_manager import Chats
from splitsecond.chat.deletion import Deleter
from splitsecond.chat.reply_manager import Replies
from splitsecond.chat.settings_checker import SetupChecker
from splitsecond.lab.runner import Laboratory
from splitsecond.metrics.monitor import Monitor
from splitsecond.models.model_manager import Picker
from splitsecond.protocol.engine import Cache, Engine
from splitsecond.protocol.quantities import Clock
from splitsecond.recordings.library import Library
from splitsecond.store.sessions import SessionStore
from splitsecond.web.chat.throttle import Traffic
from splitsecond.web.templating import Templates


@dataclass(frozen=True)
class Services:
    engine: Engine
    chats: Chats
    replies: Replies
    deleter: Deleter
    templates: Templates
    clock: Clock
    library: Library
    booth_config: BoothConfig  # replays have a booth's view, also where there is no booth
    monitor: Monitor
    capacity: Capacity
    laboratory: Laboratory
    sessions: SessionStore
    picker: Picker | None = None  # where the model runs here, and may be changed
    is_booth: bool = False
    traffic: Traffic = field(default_factory=Traffic)
    setup_checker: SetupChecker = field(default_factory=SetupChecker)

    @property
    def picked(self) -> dict[str, object]:
        """For templates, in place of what they were told at the start."""
        if not (picker := self.picker):
            return {}
        return {"picker": picker, "is_starter_model": picker.choice.is_starter}

    @property
    def draft_reader(self) -> Cache | None:
        """In a booth the cores are the visitors', also while the operator types."""
        cache = self.engine.cache
        return cache if cache and cache.reads_ahead and not self.is_booth else None
