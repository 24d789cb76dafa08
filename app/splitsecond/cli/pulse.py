"""What a kiosk knows of its server, and of the page on its screen, by this process's clock."""

import asyncio
import time

import httpx2

TIMEOUT_S = 2


class Pulse:
    def __init__(self, url: str) -> None:
        self.has_answered = False
        self.is_answering = asyncio.Event()
        self._url = f"{url}booth/pulse"
        self._stand_heard = self._server_missed = 0.0

    async def take(self) -> bool:
        """Whether the server answered."""
        try:
            async with httpx2.AsyncClient(trust_env=False, verify=False) as client:  # plain HTTP
                response = (await client.get(self._url, timeout=TIMEOUT_S)).raise_for_status()
        except httpx2.HTTPError:
            self.is_answering.clear()
            self._server_missed = time.monotonic()
            return False
        if (silent_s := response.json()["stand_silent_s"]) is not None:
            self._stand_heard = time.monotonic() - silent_s
        self.has_answered = True
        self.is_answering.set()
        return True

    def has_heard_stand(self, since: float) -> bool:
        return self._stand_heard > since

    def stand_silence_s(self, since: float) -> float:
        """Time without a server to hear it is not the page's fault."""
        return time.monotonic() - max(since, self._stand_heard, self._server_missed)
