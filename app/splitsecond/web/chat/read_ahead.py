"""One page's draft, on its way to the engine before it is sent. None of it is stored or logged."""

from splitsecond.chat.conversation import Conversation
from splitsecond.chat.unsent_message import UnsentMessage
from splitsecond.store.records import Attachment
from splitsecond.web.chat.actions import ReadDraft
from splitsecond.web.services import Services


class ReadAheadSender:
    def __init__(self, conversation: Conversation, services: Services) -> None:
        self._conversation = conversation
        self._services = services
        self._attachments: tuple[Attachment, ...] = ()  # so that they cross the socket once
        self._has_offered = False

    def offer(self, action: ReadDraft) -> None:
        """Raises `PlainError` where sending it would."""
        services = self._services
        if not (reader := services.draft_reader):
            return
        if action.attachments is not None:
            self._attachments = action.attachments
        if services.lab_runner.progress:  # it would disturb the run's timings
            return
        draft = UnsentMessage(action.message, self._attachments, instead_of=action.instead_of)
        reader.read_ahead(services.replies.preview_request(self._conversation, draft))
        self._has_offered = True
        services.lab_runner.before_run.add(self._make_way)

    def drop(self) -> None:
        self._withdraw()
        self._attachments = ()

    async def _make_way(self) -> None:
        self._withdraw()

    def _withdraw(self) -> None:
        """A page that offered no draft leaves another tab's alone."""
        if self._has_offered and (reader := self._services.draft_reader):
            reader.drop_draft(self._conversation.id)
        self._has_offered = False
        self._services.lab_runner.before_run.discard(self._make_way)
