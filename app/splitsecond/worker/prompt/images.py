"""Images as placeholder tokens in a prompt.

Each cell of a tile is a negative number made from the image's digest, and only the first is odd.
The prefix cache can therefore compare, share and offload images exactly as it does text.
"""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from functools import lru_cache

from splitsecond.worker.backend import Projector, Tile

PICTURE = "[picture]"  # This stands for an image wherever a prompt is shown.
MAX_CACHED_IMAGES = 256


def digest_of(url: str) -> str:
    return hashlib.sha256(url.encode()).hexdigest()


def tiles_in(tokens: Sequence[int]) -> list[int]:
    """Return the index at which each tile starts."""
    return [index for index, token in enumerate(tokens) if token < 0 and token % 2]


class ImageCache:
    """The tokens of recent images, which spare a follow-up the time of tiling them again."""

    def __init__(self, projector: Projector) -> None:
        self.projector = projector
        self._known = lru_cache(MAX_CACHED_IMAGES)(lambda _digest: list[int]())

    def tokens_of(self, digest: str) -> list[int]:
        """Return an image's cached tokens, or an empty list for the caller to fill."""
        return self._known(digest)

    def forget(self) -> None:
        self._known.cache_clear()


class RequestImages:
    def __init__(self, image_cache: ImageCache, urls: Iterable[str]) -> None:
        self.projector = image_cache.projector
        self._urls = {digest_of(url): url for url in urls}
        self.tokens = {digest: image_cache.tokens_of(digest) for digest in self._urls}
        self._tiles: dict[int, Tile] = {}  # Tiles are large, so only one image's are kept.

    @property
    def has_new(self) -> bool:
        return not all(self.tokens.values())

    def cut_new(self) -> None:
        """Tile each uncached image. Raise `PlainError` if the projector cannot take one."""
        for digest, tokens in self.tokens.items():
            if not tokens:
                tokens[:] = self._cut(digest)  # Another thread may be filling the same list.

    def tile(self, token: int) -> Tile:
        if token not in self._tiles:
            self._cut(next(digest for digest, tokens in self.tokens.items() if token in tokens))
        return self._tiles[token]

    def _cut(self, digest: str) -> list[int]:
        self._tiles = {}
        tokens: list[int] = []
        picture = base64.b64decode(self._urls[digest].partition(",")[2])
        for index, part in enumerate(self.projector.cut(picture)):
            if isinstance(part, list):
                tokens += part
            else:
                token = -1 - 2 * (int(digest[:15], 16) + index)
                self._tiles[token] = part
                tokens += [token] + [token - 1] * (part.tokens - 1)
        return tokens
