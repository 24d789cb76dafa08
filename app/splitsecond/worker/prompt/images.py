"""Pictures among a prompt's tokens.

Each cell of a tile is listed as a negative number, taken from the picture's digest, and only the
first is odd. So the cache compares, shares and parks pictures as it does text, knowing nothing of
them.
"""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from functools import lru_cache

from splitsecond.worker.backend import Projector, Tile

PICTURE = "[picture]"  # where a prompt is shown
REMEMBERED = 256


def digest_of(url: str) -> str:
    return hashlib.sha256(url.encode()).hexdigest()


def tiles_in(tokens: Sequence[int]) -> list[int]:
    """Where each starts."""
    return [index for index, token in enumerate(tokens) if token < 0 and token % 2]


class ImageCache:
    """Cutting a picture up takes a while, so a follow-up is spared it."""

    def __init__(self, projector: Projector) -> None:
        self.projector = projector
        self._known = lru_cache(REMEMBERED)(lambda _digest: list[int]())

    def tokens_of(self, digest: str) -> list[int]:
        """Empty, and to be filled, if it is not known."""
        return self._known(digest)

    def forget(self) -> None:
        self._known.cache_clear()


class RequestImages:
    """One request's pictures."""

    def __init__(self, image_cache: ImageCache, urls: Iterable[str]) -> None:
        self.projector = image_cache.projector
        self._urls = {digest_of(url): url for url in urls}
        self.tokens = {digest: image_cache.tokens_of(digest) for digest in self._urls}
        self._tiles: dict[int, Tile] = {}  # of one picture: they are large

    @property
    def has_new(self) -> bool:
        return not all(self.tokens.values())

    def cut_new(self) -> None:
        """Raises `PlainError` for one that the projector cannot take."""
        for digest, tokens in self.tokens.items():
            if not tokens:
                tokens[:] = self._cut(digest)  # another thread may be at the same picture

    def tile(self, token: int) -> Tile:
        if token not in self._tiles:
            self._cut(next(digest for digest, tokens in self.tokens.items() if token in tokens))
        return self._tiles[token]

    def _cut(self, digest: str) -> list[int]:
        self._tiles, tokens = {}, []
        picture = base64.b64decode(self._urls[digest].partition(",")[2])
        for index, part in enumerate(self.projector.cut(picture)):
            if isinstance(part, list):
                tokens += part
            else:
                token = -1 - 2 * (int(digest[:15], 16) + index)
                self._tiles[token] = part
                tokens += [token] + [token - 1] * (part.tokens - 1)
        return tokens
