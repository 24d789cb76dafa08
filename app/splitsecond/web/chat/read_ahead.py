"""The sender of a page's unsent message to the engine, for prefill. It stores and logs nothing."""

from splitsecond.chat.conversation import Conversation
from splitsecond.chat.requests import UnsentMessage
from splitsecond.store.records import Attachment
from splitsecond.web.chat.actions import ReadAheadAction
from splitsecond.web.services import Services


class ReadAheadSender:
    def __init__(self, conversation: Conversation, services: Services) -> None:
        self._conversation = conversation
        self._services = services
        self._attachments: tuple[Attachment, ...] = ()  # They cross the socket only once.
        self._has_offered = False

    def offer(self, action: ReadAheadAction) -> None:
        """Have the message prefilled. Raise `PlainError` if it could not be sent."""
        services = self._services
        if not (cache := services.read_ahead_cache):
            return
        if action.attachments is not None:
            self._attachments = action.attachments
        if services.lab_runner.progress:  # Reading ahead would disturb the lab's timings.
            return
        unsent = UnsentMessage(action.message, self._attachments, instead_of=action.instead_of)
        cache.read_ahead(services.replies.preview_request(self._conversation, unsent))
        self._has_offered = True
        services.lab_runner.before_run.add(self._before_lab_run)

    def drop(self) -> None:
        self._withdraw()
        self._attachments = ()

    async def _before_lab_run(self) -> None:
        self._withdraw()

    def _withdraw(self) -> None:
        """Withdraw this page's message. A page that offered none leaves another tab's alone."""
        cache = self._services.read_ahead_cache
        if cache and self._has_offered:
            cache.drop_read_ahead(self._conversation.id)
        self._has_offered = False
        self._services.lab_runner.before_run.discard(self._before_lab_run)
