"""The folders of templates and static files, and a versioned URL that browsers may cache."""

from hashlib import blake2s
from pathlib import Path

from starlette.responses import Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import Scope


def asset_folder(name: str) -> Path:
    """Find a folder of assets. A wheel has it inside the package, and a checkout at its root."""
    package = Path(__file__).parents[1]
    return package / name if (package / name).is_dir() else package.parents[1] / name


def versioned_static_url() -> str:
    """Hash the static files into a URL. Revalidating each would double the time to open a chat."""
    digest = blake2s(digest_size=6)
    for path in sorted(asset_folder("static").rglob("*")):
        digest.update(path.read_bytes() if path.is_file() else b"")
    return f"/static/{digest.hexdigest()}"


def static_mounts(versioned_url: str) -> list[Mount]:
    folder = asset_folder("static")
    return [
        Mount(versioned_url, _ImmutableFiles(directory=folder)),
        Mount("/static", StaticFiles(directory=folder)),
    ]


class _ImmutableFiles(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "max-age=31536000, immutable"
        return response
