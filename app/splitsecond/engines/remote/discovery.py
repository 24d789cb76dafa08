"""The discovery of a remote server's model and software, mainly from its /v1/models."""

from dataclasses import dataclass, replace
from pathlib import PureWindowsPath

from pydantic import BaseModel, ValidationError

from splitsecond.engines.remote import model_details
from splitsecond.engines.remote.connection import Connection, NoSuchRouteError
from splitsecond.engines.remote.model_details import ModelDetails
from splitsecond.errors import PlainError
from splitsecond.protocol.model import Abilities, RemoteModel, Software
from splitsecond.protocol.quantities import PositiveCount

MAX_NAMES_LISTED = 10

_SOFTWARE: dict[str | None, Software] = {
    "splitsecond": "splitsecond",
    "llamacpp": "llama-server",
    "vllm": "vLLM",
    "sglang": "SGLang",
}


class _Meta(BaseModel):
    n_ctx: PositiveCount | None = None
    ftype: object = None
    abilities: Abilities | None = None  # Only splitsecond lists these.


class _Entry(BaseModel):
    id: str
    display_name: str | None = None
    created: object = None  # Ollama changes this when the model is replaced.
    owned_by: str | None = None
    max_model_len: PositiveCount | None = None
    meta: _Meta | None = None


class _Listing(BaseModel):
    data: list[_Entry] | None  # Ollama sends null when it has no models.


@dataclass(frozen=True)
class ServedModel:
    id: str  # The server knows the model by this name.
    model: RemoteModel
    details: ModelDetails
    created: object = None


async def discover(
    connection: Connection, wanted: str | None, before: ServedModel | None
) -> ServedModel:
    """Describe the server's model. `before` saves asking again for what cannot have changed."""
    entry = await _entry(connection, wanted)
    meta = entry.meta or _Meta()
    software = _SOFTWARE.get(entry.owned_by)
    details: ModelDetails | None = ModelDetails(meta.abilities)
    if software == "llama-server":
        details = await model_details.llama_server_details(connection, entry.id)
    elif not software and await _is_ollama(connection, before):
        software = "Ollama"
        details = await _ollama_details(connection, entry, before)
    details = details or ModelDetails()
    quant = meta.ftype if isinstance(meta.ftype, str) else details.quant
    context = meta.n_ctx or entry.max_model_len or details.context
    is_own = software == "splitsecond"
    name = entry.display_name if is_own and entry.display_name else shown_name(entry.id)
    model = RemoteModel(name, connection.server, software, quant, context)
    # A name would make splitsecond load this model again after its owner has picked another.
    return ServedModel("" if is_own and not wanted else entry.id, model, details, entry.created)


async def _is_ollama(connection: Connection, before: ServedModel | None) -> bool:
    if before:
        return before.model.software == "Ollama"
    return await model_details.is_ollama(connection)


async def _ollama_details(
    connection: Connection, entry: _Entry, before: ServedModel | None
) -> ModelDetails | None:
    # Ollama reads the model's file to describe it, which is too much work for every poll.
    is_unchanged = before and (before.id, before.created) == (entry.id, entry.created)
    details = before.details if before and is_unchanged else None
    if not (details and details.abilities):
        details = await model_details.ollama_details(connection, entry.id)
    context = await model_details.ollama_context(connection, entry.id)
    return replace(details or ModelDetails(), context=context) if context else details


async def _entry(connection: Connection, wanted: str | None) -> _Entry:
    """Return the model's entry. A model that is named need not be listed."""
    try:
        entries = await _entries(connection)
    except NoSuchRouteError:
        if not wanted:
            raise
        entries = []
    if wanted:
        unlisted = _Entry(id=wanted, owned_by=entries[0].owned_by if entries else None)
        entries = [next((e for e in entries if wanted in (e.id, e.display_name)), unlisted)]
    elif entries and entries[0].owned_by == "splitsecond":  # It lists its loaded model first.
        entries = entries[:1]
    if len(entries) != 1:
        names = connection.quoted(", ".join(entry.id for entry in entries[:MAX_NAMES_LISTED]))
        listed = f"{len(entries)} models: {names}" if entries else "no model"
        raise PlainError(f"{connection.server} lists {listed}. Name one with --model.")
    return entries[0]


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
