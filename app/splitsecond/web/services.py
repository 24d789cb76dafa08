"""What pages and sockets are given to work with."""

from dataclasses import dataclass, field

from splitsecond.booth.config import BoothConfig
from splitsecond.chat.conversation_manager import ConversationManager
from splitsecond.chat.deletion import Deleter
from splitsecond.chat.reply_manager import ReplyManager
from splitsecond.chat.settings_checker import SettingsChecker
from splitsecond.lab.runner import LabRunner
from splitsecond.limits import Capacity
from splitsecond.metrics.monitor import Monitor
from splitsecond.models.model_manager import ModelManager
from splitsecond.protocol.engine import Cache, Engine
from splitsecond.protocol.quantities import Clock
from splitsecond.recordings.library import Library
from splitsecond.store.sessions import SessionStore
from splitsecond.web.chat.throttle import Throttle
from splitsecond.web.templating import Templates


@dataclass(frozen=True)
class Services:
    engine: Engine
    chats: ConversationManager
    replies: ReplyManager
    deleter: Deleter
    templates: Templates
    clock: Clock
    library: Library
    booth_config: BoothConfig  # replays have a booth's view, also where there is no booth
    monitor: Monitor
    capacity: Capacity
    lab_runner: LabRunner
    sessions: SessionStore
    model_manager: ModelManager | None = None  # where the model runs here, and may be changed
    is_booth: bool = False
    throttle: Throttle = field(default_factory=Throttle)
    setup_checker: SettingsChecker = field(default_factory=SettingsChecker)

    @property
    def picked(self) -> dict[str, object]:
        """For templates, in place of what they were told at the start."""
        if not (model_manager := self.model_manager):
            return {}
        return {"model_manager": model_manager, "is_starter_model": model_manager.choice.is_starter}

    @property
    def draft_reader(self) -> Cache | None:
        """In a booth the cores are the visitors', also while the operator types."""
        cache = self.engine.cache
        return cache if cache and cache.reads_ahead and not self.is_booth else None
