"""All conversations, and the running of their turns. A turn outlives whoever started it."""

import asyncio
import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from splitsecond.chat.conversation import Conversation, Turn
from splitsecond.errors import PlainError
from splitsecond.metrics.figures import figures_of
from splitsecond.metrics.timeline import Timeline
from splitsecond.protocol import Clock, Engine, Finished, Message, Options, Painted, Request, Spent

MAX_MESSAGE_CHARACTERS = 1_000_000

_LOGGED = (
    *("finish", "ttft_ms", "decode_ms", "tokens", "tokens_per_second"),
    *("reused_tokens", "computed_tokens", "prefill_tokens_per_second"),
)

log = logging.getLogger(__name__)


def new_id() -> str:
    return secrets.token_hex(8)


class Chats:
    def __init__(self, engine: Engine, clock: Clock) -> None:
        self._engine = engine
        self._clock = clock
        self._conversations: dict[str, Conversation] = {}
        self._turns: dict[str, Turn] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def recent(self) -> list[Conversation]:
        begun = (c for c in self._conversations.values() if c.turns)
        return sorted(begun, key=lambda c: c.turns[-1].timeline.t0_ns, reverse=True)

    def conversation(self, conversation_id: str) -> Conversation | None:
        return self._conversations.get(conversation_id)

    def turn(self, reply_id: str) -> Turn | None:
        return self._turns.get(reply_id)

    @contextmanager
    def visit(self, conversation_id: str) -> Iterator[Conversation]:
        """The conversation, new if need be. One that is still empty goes with its last watcher."""
        new = Conversation(conversation_id)
        conversation = self._conversations.setdefault(conversation_id, new)
        try:
            yield conversation
        finally:
            self._drop_if_unused(conversation)

    def send(self, conversation: Conversation, text: str, options: Options, t0_ns: int) -> Turn:
        """`t0_ns` is when the server received the message."""
        _check(conversation, text)
        saving_ns = self._clock()
        messages = (*conversation.history(), Message("user", text))
        request = Request(new_id(), conversation.id, messages, options, is_drawn=True)
        turn = self._turns[request.id] = Turn(request, Timeline(t0_ns), datetime.now(UTC))
        conversation.turns.append(turn)
        saved_ns = self._clock()
        turn.timeline.add(Spent(saved_ns, "save", saved_ns - saving_ns))

        # Tasks run in order, so the engine has the request before any page is drawn.
        task = asyncio.create_task(self._run(conversation, turn))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        conversation.changes.announce()
        return turn

    def stop(self, reply_id: str) -> None:
        # In line behind the turn's task, which may not have reached the engine yet.
        asyncio.get_running_loop().call_soon(self._engine.cancel, reply_id)

    def painted(self, conversation: Conversation, reply_id: str, on_screen_ms: float) -> None:
        turn = self.turn(reply_id)
        if turn and turn.timeline.emissions and turn.timeline.on_screen_ms is None:
            turn.timeline.add(Painted(self._clock(), on_screen_ms))
            conversation.changes.announce()

    async def _run(self, conversation: Conversation, turn: Turn) -> None:
        async for event in self._engine.generate(turn.request):
            turn.timeline.add(event)
            if isinstance(event, Finished) and event.refused:
                conversation.turns.remove(self._turns.pop(turn.id))
            conversation.changes.announce()
        figures = figures_of(turn.timeline)
        pairs = (f"{key}={_loggable(getattr(figures, key))}" for key in _LOGGED)
        outcome = turn.timeline.state if turn.id in self._turns else "refused"
        log.info("reply %s %s %s", turn.id, outcome, " ".join(pairs))
        self._drop_if_unused(conversation)

    def _drop_if_unused(self, conversation: Conversation) -> None:
        if not conversation.turns and not conversation.changes.is_watched:
            self._conversations.pop(conversation.id, None)


def _check(conversation: Conversation, text: str) -> None:
    if conversation.running:
        raise PlainError("A reply is still being written. Wait for it, or stop it.")
    if not text.strip():
        raise PlainError("The message is empty.")
    if len(text) > MAX_MESSAGE_CHARACTERS:
        raise PlainError(
            f"This message is {len(text):,} characters, and the limit is "
            f"{MAX_MESSAGE_CHARACTERS:,}. Shorten it."
        )


def _loggable(value: object) -> object:
    if value is None:
        return "-"
    return round(value, 1) if isinstance(value, float) else value
