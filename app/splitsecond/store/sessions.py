"""Sign-in sessions on disk, so that they outlast a restart. Each is stored under a digest."""

from collections.abc import Awaitable, Mapping
from datetime import UTC, datetime
from sqlite3 import Connection

from splitsecond.store.database import Database


class SessionStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def expiries(self) -> dict[str, datetime]:
        query = "SELECT digest, expires_at FROM sessions"
        rows = self._database.read(lambda db: db.execute(query).fetchall())
        return {digest: datetime.fromisoformat(expires_at) for digest, expires_at in rows}

    def replace(self, expiries: Mapping[str, datetime]) -> Awaitable[None]:
        rows = [(digest, at.astimezone(UTC).isoformat()) for digest, at in expiries.items()]

        def change(db: Connection) -> None:
            db.execute("DELETE FROM sessions")
            db.executemany("INSERT INTO sessions VALUES (?, ?)", rows)

        return self._database.write(change, is_essential=True)
