"""The sessions of people who have signed in. Each is a random secret that expires."""

import hmac
import logging
import secrets
from datetime import timedelta

from splitsecond.changes import Changes, is_set_within
from splitsecond.protocol.quantities import Calendar
from splitsecond.store.failures import StorageError
from splitsecond.store.sessions import SessionStore

SESSION_LIFE = timedelta(days=7)
MAX_SESSIONS = 1000
EXPIRY_CHECK_S = 60

log = logging.getLogger(__name__)


class Sessions:
    def __init__(self, store: SessionStore, token: str, calendar: Calendar) -> None:
        self._store = store
        self._token = token.encode()
        self._calendar = calendar
        self._expiries = store.expiries()
        self._changes = Changes()

    def is_open(self, secret: str) -> bool:
        expires_at = self._expiries.get(self._digest(secret))
        return expires_at is not None and self._calendar() < expires_at

    async def begin(self) -> str:
        """Return the new session's secret. Past the limit, the oldest session ends."""
        secret = secrets.token_urlsafe(32)
        self._expiries[self._digest(secret)] = self._calendar() + SESSION_LIFE
        self._expiries = dict(list(self._expiries.items())[-MAX_SESSIONS:])
        try:
            await self._store.replace(self._expiries)
        except StorageError as error:  # The owner must still be able to sign in and export.
            log.warning("A sign-in will not outlast this run. %s", error)
        return secret

    async def end(self, secret: str) -> None:
        if self._expiries.pop(self._digest(secret), None):
            self._changes.announce()
            await self._store.replace(self._expiries)

    async def wait_until_ended(self, secret: str) -> None:
        with self._changes.watch() as changed:
            while self.is_open(secret):
                await is_set_within(changed, EXPIRY_CHECK_S)
                changed.clear()

    def _digest(self, secret: str) -> str:
        """Hash a secret, so that a copied history signs nobody in and a new token ends sessions."""
        return hmac.new(self._token, secret.encode(), "sha256").hexdigest()
