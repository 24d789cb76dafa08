"""The discovery of a remote server's model and software, from its /v1/models."""

from pathlib import PureWindowsPath
from typing import Literal

from pydantic import BaseModel, ValidationError

from splitsecond.engines.remote.connection import Connection, NoSuchRouteError
from splitsecond.errors import PlainError
from splitsecond.protocol.model import RemoteModel
from splitsecond.protocol.quantities import PositiveCount

MAX_NAMES_LISTED = 10

_SOFTWARE: dict[str | None, Literal["splitsecond", "llama-server", "vLLM", "SGLang"]] = {
    "splitsecond": "splitsecond",
    "llamacpp": "llama-server",
    "vllm": "vLLM",
    "sglang": "SGLang",
}


class _Meta(BaseModel):
    n_ctx: PositiveCount | None = None
    ftype: object = None


class _Entry(BaseModel):
    id: str
    owned_by: str | None = None
    max_model_len: PositiveCount | None = None
    meta: _Meta | None = None


class _Listing(BaseModel):
    data: list[_Entry] | None  # Ollama sends null when it has no models.


async def discover(connection: Connection, wanted: str | None) -> tuple[str, RemoteModel]:
    """Return the model's id and description. A model that is named need not be listed."""
    try:
        entries = await _entries(connection)
    except NoSuchRouteError:
        if not wanted:
            raise
        entries = []
    if wanted:
        unlisted = _Entry(id=wanted, owned_by=entries[0].owned_by if entries else None)
        entries = [next((entry for entry in entries if entry.id == wanted), unlisted)]
    if len(entries) != 1:
        names = connection.quoted(", ".join(entry.id for entry in entries[:MAX_NAMES_LISTED]))
        listed = f"{len(entries)} models: {names}" if entries else "no model"
        raise PlainError(f"{connection.server} lists {listed}. Name one with --model.")
    return entries[0].id, _describe(entries[0], connection.server)


def shown_name(model_id: str) -> str:
    # llama-server names a model by its path. A Windows path splits at both kinds of slash.
    return PureWindowsPath(model_id).stem if model_id.endswith(".gguf") else model_id


async def _entries(connection: Connection) -> list[_Entry]:
    try:
        return _Listing.model_validate_json(await connection.ask("models")).data or []
    except ValidationError as error:
        raise NoSuchRouteError(
            f"{connection.server} does not list models as an OpenAI-compatible server does."
        ) from error


def _describe(entry: _Entry, server: str) -> RemoteModel:
    meta = entry.meta or _Meta()
    quant = meta.ftype if isinstance(meta.ftype, str) else None
    context = meta.n_ctx or entry.max_model_len
    return RemoteModel(shown_name(entry.id), server, _SOFTWARE.get(entry.owned_by), quant, context)
