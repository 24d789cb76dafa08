"""Building the prompts of messages that are still being typed, so that they can be read ahead."""

import threading
from collections.abc import Callable
from functools import partial

from splitsecond.child.wire import PrefillAhead
from splitsecond.worker.loop import DecodeLoop
from splitsecond.worker.prompt.preprocessor import Preprocessor


class UnsentPrompts:
    """A draft reaches the loop only if nothing has replaced or ended it while it was built."""

    def __init__(self, preparation: Preprocessor, loop: DecodeLoop) -> None:
        self._preparation = preparation
        self._loop = loop
        self._lock = threading.Lock()
        self._latest: dict[str, PrefillAhead] = {}  # by conversation, until it is built
        self._deletions = 0

    def expect(self, draft: PrefillAhead) -> None:
        with self._lock:
            self._latest[draft.conversation] = draft

    def note_sent(self, conversation: str) -> None:
        """A draft that is already built goes on being read, since its message can use that."""
        with self._lock:
            self._latest.pop(conversation, None)

    def forget(self, conversation: str) -> None:
        with self._lock:
            self._deletions += 1
            self._latest.pop(conversation, None)
            self._loop.waitlist.set_unsent(conversation, None)

    def build(self, draft: PrefillAhead, forget_texts: Callable[[], None]) -> None:
        conversation = draft.conversation
        waitlist = self._loop.waitlist
        deletions = self._deletions
        if self._latest.get(conversation) is not draft:
            return
        job = self._preparation.unsent_job(draft.request) if draft.request else None
        with self._lock:
            if self._latest.get(conversation) is draft:
                del self._latest[conversation]
                waitlist.set_unsent(conversation, job)
                if not job:
                    waitlist.add_chore(partial(self._loop.keeper.drop_unsent, conversation))
            elif self._deletions != deletions:
                # Building it may have remembered a deleted chat's pictures again.
                waitlist.add_chore(forget_texts)
